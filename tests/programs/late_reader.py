"""late_reader.py URL GATE: locates a file, and reads it when GATE.go is there. It prints how."""

import json
import socket
import sys
import time
from pathlib import Path
from unittest.mock import patch

from mpiloc.storage import HostNames, Location
from mpiloc.storage.hdfs import blocks

at, gate, host = Location.parse(sys.argv[1]), sys.argv[2], socket.gethostname()
file = at.fs.locate(at.fs.stat(at.path), HostNames([host]))
reader, buffer = at.fs.open(file, host=host), memoryview(bytearray(file.size))
# The native client gets its tokens with the first remote read.
reader.read_into(next(block.offset for block in file.blocks if host not in block.hosts), buffer[:1])
Path(f"{gate}.reached").touch()
while not Path(f"{gate}.go").exists():
    time.sleep(0.5)
with patch.object(blocks, "new_token", wraps=blocks.new_token) as renew:
    count = reader.read_into(0, buffer)
print(json.dumps({"renewals": renew.call_count, "short_circuit": count.short_circuit, "remote": count.remote}))
