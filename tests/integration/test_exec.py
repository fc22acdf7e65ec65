"""`mpiloc exec` over several hosts."""

import json
import shlex
from itertools import permutations

from tests.integration.cluster import new_name

MIB = 1 << 20
HOSTS = ["node1", "node2", "node3", "node4"]
SLAB_READER = """
import sys
from mpi4py import MPI
fh = MPI.File.Open(MPI.COMM_WORLD, sys.argv[1])
slab = fh.Get_size() // MPI.COMM_WORLD.size
for half in range(2):
    fh.Read_at(MPI.COMM_WORLD.rank * slab + half * slab // 2, bytearray(slab // 2))
fh.Close()
"""


def test_near_is_as_local_as_the_best_order_and_the_report_says_so(cluster):
    name = new_name()
    url = cluster.stage(bytes(5 * MIB), replication=1)
    holders = [block["hosts"] for block in cluster.blocks(url)]
    # Against the order in which the blocks were written, and with a host that has two ranks.
    slots = [*reversed(HOSTS), "node1"]
    (cluster.work / name).write_text("\n".join(slots))
    flags = f"--hostfile {name} --near {url} --report {name}.json"
    cluster.sh(f"mpiloc exec {flags} python -c {shlex.quote(SLAB_READER)} {url}")
    report = json.loads((cluster.work / f"{name}.json").read_text())

    def local_bytes(order):
        return [MIB * (host in hosts) for host, hosts in zip(order, holders, strict=True)]

    order = [rank["host"] for rank in report["ranks"]]
    assert sorted(order) == sorted(slots)
    assert (
        report["local_bytes"] == max(sum(local_bytes(each)) for each in permutations(slots)) > sum(local_bytes(slots))
    )
    assert [(rank["local_bytes"], rank["remote_bytes"], rank["calls"]) for rank in report["ranks"]] == [
        (local, MIB - local, 2) for local in local_bytes(order)
    ]
    assert all(rank["seconds"] > 0 for rank in report["ranks"])


def test_signals_reach_all_hosts_and_a_checkpoint_of_20_seconds_is_waited_for(cluster):
    name = new_name()
    script = f"""
mkdir {name}
await() {{ until [ $(ls {name} | grep -c $1) = 3 ]; do sleep 0.2; done; }}
mpiloc exec -n 3 programs/signalled.py $PWD/{name} 20 &
await ready
kill -USR1 $!; await SIGUSR1
kill -USR2 $!; await SIGUSR2
kill -TERM $!; wait $!; echo $?
for rank in 0 1 2; do ssh node$((rank + 1)) "cat /proc/$(cat {name}/daemon.$rank.*)/cmdline" 2>/dev/null; done
ls {name} | grep -c saved
"""
    assert cluster.sh(script).stdout.split() == ["143", "3"]
