import sys

import pyarrow as pa
import pyarrow.parquet as pq

from tests.support import run

# The long interval keeps the GIL from Arrow's threads, which makes their race with the exit likely.
PROGRAM = """
import sys, mpiloc, pyarrow.parquet as pq
sys.setswitchinterval(5)
rows = pq.read_table(sys.argv[1], filesystem=mpiloc.filesystem("file:///")).num_rows
sys.exit(rows)
"""


def test_a_program_may_end_just_after_a_scan(tmp_path):
    pq.write_table(pa.table({"n": range(10)}), tmp_path / "t.parquet")
    for _ in range(10):
        run(sys.executable, "-c", PROGRAM, tmp_path / "t.parquet", status=10)
