"""What a job writes or hands to Python has the values that it read."""

import pyarrow as pa
import pyarrow.parquet as pq

from tests.support import mpiexec, run

CSV = """
import sys
from mpiloc import Job, MpilocError, Result, csv, to_csv

rows = [{"a": a, "b": b} for a, b in [('"wide', " x"), ('12"', " y "), ("", " z"), (None, " ")]]
for number, separator in enumerate(",\\x01"):
    Job().run(Result.of(rows), to_csv(f"{number}", separator=separator), progress=False)
    print(Job().run(csv(f"{number}")).gather() == rows)
try:
    Job().run(Result.of([{"a": "two\\nlines", "b": 1}]), to_csv("refused", separator="\\x01"))
except MpilocError as error:
    print(error)
"""

NANOSECONDS = """
from mpiloc.runtime.imports import hidden

with hidden("pandas"):
    from mpiloc import Job, join, jsonl, parquet

    table = parquet("t")
    print(Job().run(table).gather()[0]["at"])
    print(*Job(map=lambda row: [str(row["at"])]).run(join(table, table, on="n")).gather())
    print(Job(by="n", reduce=lambda key, rows: [{"at": str(row["at"])} for row in rows].pop()).run(table).count())
    Job().run(table, jsonl("out"), progress=False)
    print(open("out/part-00000").read(), end="")
"""


def test_csv_with_spaces_and_hives_text(tmp_path):
    assert run(*mpiexec(1), "-c", CSV, cwd=tmp_path).stdout.splitlines() == [
        "True",
        "True",
        "refused cannot be written as text: a field holds the separator or a line break",
    ]


def test_nanoseconds_without_pandas(tmp_path):
    pq.write_table(
        pa.table({"n": [1], "at": pa.array([1_928_830_830_123_456_789], pa.timestamp("ns"))}), tmp_path / "t"
    )
    at = "2031-02-14 10:20:30.123456789"
    assert run(*mpiexec(1), "-c", NANOSECONDS, cwd=tmp_path).stdout == f'{at}\n{at}\n1\n{{"n": 1, "at": "{at}"}}\n'
