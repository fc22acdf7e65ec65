"""cat.py INPUT: prints the files with the bare client, which starts soon and is not the code under test."""

import sys

import hdfs_native

client = hdfs_native.Client()
for path in sorted(status.path for status in client.list_status(sys.argv[1].removeprefix("hdfs://"))):
    sys.stdout.buffer.write(client.read(path).read())
