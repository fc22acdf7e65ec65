"""timed.py OUTPUT KIND REPORT COMMAND...: removes the old output, times the whole process, and digests the new one."""

import json
import os
import subprocess
import sys
import time
from pathlib import Path

import digest

from mpiloc.storage import Location

output, kind, report, *command = sys.argv[1:]
if output:
    Location.parse(output).fs.remove(Location.parse(output).path)
Path(report).unlink(missing_ok=True)
command = [word.replace("{report}", report) for word in command]
# What the run before has left for the disk would slow this one.
os.sync()

began = time.perf_counter()
done = subprocess.run(command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
result: dict[str, object] = {"seconds": time.perf_counter() - began}

if done.returncode:
    sys.exit(done.stdout.decode(errors="replace")[-4000:] or f"{command[0]} has failed")
if kind:
    result["digest"] = digest.of_output(output, kind)
if Path(report).exists():
    result["report"] = json.loads(Path(report).read_text())
print(json.dumps(result))
