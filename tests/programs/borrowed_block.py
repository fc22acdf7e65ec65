"""borrowed_block.py save|try URL: the owner notes a block's id, less its token, and another user tries to read it."""

import json
import sys
from functools import partial
from pathlib import Path

import mpiloc
from mpiloc.storage import HostNames, Location
from mpiloc.storage.hdfs.config import HadoopConfig
from mpiloc.storage.hdfs.replica import open_in_folders
from mpiloc.storage.hdfs.short_circuit import ShortCircuit
from mpiloc.storage.protocol import BlockId


def first_block(url):
    at = Location.parse(url)
    return at.fs.locate(at.fs.stat(at.path), HostNames([])).block_ids[0]


action, url = sys.argv[1:]
datanode, at = ShortCircuit(HadoopConfig().datanode_socket()), Location.parse(url)
if action == "save":
    block = first_block(url)
    assert b"secret" in datanode.open(block, None)[0].read()
    Path("block.json").write_text(json.dumps(block[:3]))
else:
    with mpiloc.open("hdfs:///guests-own", "wb") as file:
        file.write(b"mine")
    block, token = BlockId(*json.loads(Path("block.json").read_text())), first_block("hdfs:///guests-own").token
    for name, read in {
        "direct": partial(open_in_folders, [Path("/data/blocks")], block),
        "no token": partial(datanode.open, block, lambda: None),
        "another file's token": partial(datanode.open, block._replace(token=token), lambda: token),
        "WebHDFS": partial(at.fs._web.read, at.path, 0, 10),
    }.items():
        try:
            print(f"{name}: {read()}")
        except PermissionError:
            print(f"{name}: denied")
