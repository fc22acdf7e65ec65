import gzip
import json
import shlex
from collections import Counter
from random import Random

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from tests.integration.cluster import new_name
from tests.mpi.test_commands import NAMES, write
from tests.unit.test_codecs import bgzf
from tests.unit.test_kmers import plain_count

TEXT = b" ".join(b"w%d" % (number * 7919 % 50_021) for number in range(300_000))


def test_row_groups_that_cross_the_blocks_edges_are_read_where_both_blocks_lie(cluster):
    numbers, file = np.random.default_rng(1).integers(0, 2**40, 2_000_000), pa.BufferOutputStream()
    pq.write_table(pa.table({"n": numbers}), file, row_group_size=55_000, use_dictionary=False, compression="none")
    # Of eight nodes, some hold any two blocks that have five replicas.
    program = f"""
from mpiloc import SUM, Job, parquet
result = Job(reduce=SUM("n")).run(parquet("{cluster.stage(file.getvalue(), replication=5)}"), steal=False)
for row in result.head():
    print(row["sum_n"], result.report.remote_bytes)
"""
    total, remote_bytes = map(int, cluster.sh(f"mpiexec python -c {shlex.quote(program)}").stdout.split())
    assert total == numbers.sum()
    assert remote_bytes < numbers.nbytes / 100


def test_odd_names_and_compressed_files_on_hdfs(cluster):
    name = new_name()
    files = {each: b"w%d" % number for number, each in enumerate(NAMES)}
    write(cluster.work / name, files | {"a.gz": gzip.compress(TEXT), "_hidden": b"no"})
    cluster.sh(f"mpiloc copy {name} hdfs:///{name} --block-size 128KiB")
    counts, _, _ = cluster.wordcount(shlex.join(f"hdfs:///{name}/{each}" for each in [*NAMES, "*.gz"]))
    assert counts == Counter([*TEXT.split(), *files.values()])


@pytest.mark.parametrize("storage", ["hdfs://", "lustre://"])
def test_all_shuffles_give_one_result(cluster, storage):
    base = f"{storage}/{(name := new_name())}"
    (cluster.work / name).write_bytes(TEXT)
    cluster.sh(f"mpiloc copy -n 1 {name} {base}/text && mpiloc teragen 10000 -o {base}/rows")
    for shuffle in ("mpi", "files", "indexed", "served"):
        flags = f"-n 3 --shuffle {shuffle} --shuffle-dir /shared/{name}-shuffle --overwrite"
        assert cluster.wordcount(f"{base}/text", flags)[0] == Counter(TEXT.split())
        done = cluster.sh(
            f"mpiloc terasort {base}/rows -o {base}/sorted {flags} && mpiloc teravalidate {base}/sorted -n 1"
        )
        assert "checksum 21555350172850" in done.stdout
    assert cluster.sh(f"ls -A /shared/{name}-shuffle").stdout == ""


@pytest.mark.parametrize("flags", ["-o hdfs:///unseen/out --shuffle files --shuffle-dir /tmp", "-o /tmp/out"])
def test_a_directory_that_some_rank_does_not_see_is_refused(cluster, flags):
    (message,) = cluster.sh(f"mpiloc teragen 10 {flags}", status=1).stderr.splitlines()
    assert "node2 does not see" in message
    assert cluster.on("node1", "ls -Ad /tmp/.*-* 2>/dev/null || true") == ""


def test_ranks_that_share_a_node_exchange_large_messages(cluster):
    (cluster.work / "twice").write_text("node1:2\n")
    assert cluster.wordcount(cluster.stage(TEXT), "--hostfile twice")[0] == Counter(TEXT.split())


def test_dfsio_on_hdfs(cluster):
    for action in ("write", "read"):
        done = cluster.sh(f"mpiloc dfsio {action} hdfs:///dfsio --files 8 --size 3MiB --overwrite")
        assert "Total MBytes processed: 24.0" in done.stdout


def test_protein_on_hdfs(cluster):
    url = cluster.stage(b">long a>b\n" + b"ACDEFGHIKL\n" * 3000 + b">short\nMW\n" * 999, block="4096")
    cluster.sh(f"mpiloc protein {url} --pattern KLAC --pattern '<M-x>' -o {url}.hits")
    rows = Counter(tuple(row.split(b"\t")[:2]) for row in cluster.cat(f"{url}.hits").splitlines())
    assert rows == {(b"long", b"KLAC"): 2999, (b"short", b"<M-x>"): 999}


def test_kmers_of_one_bgzf_file_are_counted_where_it_lies(cluster):
    random = Random(1)
    genome = bytes(random.choices(b"ACGT", k=5000))
    reads = [genome[at : at + 40] for at in random.choices(range(4960), k=5000)]
    # Names that do not shrink make the file large enough to be split.
    text = b"".join(b"@%s\n%s\n+\n%s\n" % (random.randbytes(1700).hex().encode(), read, b"@" * 40) for read in reads)
    url = cluster.stage(bgzf(text, 60_000))
    cluster.sh(f"mpiloc kmers {url} -k 33 -o {url}.kmers --histogram {url}.bins --report kmers.json")
    assert cluster.counts(f"{url}.kmers") == (expected := plain_count(reads, 33))
    assert cluster.counts(f"{url}.bins") == Counter(b"%d" % count for count in expected.values())
    report = json.loads((cluster.work / "kmers.json").read_text())
    assert all(rank["input_bytes"] for rank in report["ranks"])
    assert report["local_bytes"] > 0.8 * report["input_bytes"]
