import hashlib

import pyarrow as pa

from tests.released import BOOK

COUNTS = {b"to": 2000, b"be": 2000, b"or": 1000, b"not": 1000}


def test_all_that_the_release_stored_opens_whole(cluster):
    assert cluster.counts("hdfs:///released/counts") == cluster.wordcount("hdfs:///released/book.txt")[0] == COUNTS
    cluster.sh("mpiloc copy -n 1 hdfs:///released /work/released")
    assert (cluster.work / "released/book.txt").read_text() == BOOK
    grid = pa.array(range(480 * 360)).cast(pa.float64()).buffers()[1]
    assert hashlib.sha1((cluster.work / "released/grid").read_bytes()).digest() == hashlib.sha1(grid).digest()
    sort = "mpiloc terasort lustre:///released/rows -o sorted --overwrite -n 1 && mpiloc teravalidate sorted -n 1"
    assert cluster.sh(sort).stdout.startswith("100 records")


def test_its_output_is_replaced_as_a_jobs(cluster):
    done = cluster.sh("mpiloc wordcount hdfs:///released/book.txt -o hdfs:///released/counts --overwrite --no-progress")
    assert (done.stderr, cluster.counts("hdfs:///released/counts")) == ("", COUNTS)
    assert cluster.names_in("hdfs:///released") == ["book.txt", "counts", "grid"]
