"""timed.py COMMAND...: prints the seconds that the whole process takes, and its output only if it fails."""

import subprocess
import sys
import time

began = time.perf_counter()
done = subprocess.run(sys.argv[1:], stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
seconds = time.perf_counter() - began
if done.returncode:
    sys.exit(done.stdout.decode(errors="replace")[-4000:] or f"{sys.argv[1]} has failed")
print(seconds)
