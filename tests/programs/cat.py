"""cat.py INPUT [names]: prints with the bare client, which starts soon and is not the code under test."""

import sys
from pathlib import Path

import hdfs_native

# It does not follow the settings' include.
kerberos = {"hadoop.security.authentication": "kerberos", "dfs.data.transfer.protection": "authentication"}
client = hdfs_native.Client(config=kerberos if Path("/etc/hadoop/security.xml").exists() else {})
if sys.argv[2:]:
    print(*(status.path for status in client.list_status(sys.argv[1].removeprefix("hdfs://"))))
    sys.exit()
for path in sorted(status.path for status in client.list_status(sys.argv[1].removeprefix("hdfs://"))):
    sys.stdout.buffer.write(client.read(path).read())
