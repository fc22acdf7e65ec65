import sys
from datetime import time

import pyarrow as pa
import pyarrow.parquet as pq

from mpiloc import parquet
from tests.support import CHECKOUT, run
from tests.unit.reading import records_of

WITHOUT_PANDAS = """
import sys
from mpiloc.runtime.imports import hidden

with hidden("pandas"):
    from mpiloc import parquet
    from tests.unit.reading import records_of

    row, nulls = records_of(parquet(sys.argv[1]))
    at, (span,) = row["at"], row["spans"]
    print(at.isoformat(), at.nanosecond, span, span.nanoseconds, nulls)
"""


def test_records_keep_their_nanoseconds_without_pandas(tmp_path):
    at = pa.array([1_928_830_830_123_456_789, None], pa.timestamp("ns", "+01:00"))
    pq.write_table(pa.table({"at": at, "spans": pa.array([[2001], None], pa.list_(pa.duration("ns")))}), tmp_path / "t")
    printed = run(sys.executable, "-c", WITHOUT_PANDAS, tmp_path / "t", cwd=CHECKOUT).stdout
    assert printed == "2031-02-14T11:20:30.123456+01:00 789 0:00:00.000002001 1 {'at': None, 'spans': None}\n"


def test_a_time_of_day_keeps_its_nanoseconds(tmp_path):
    pq.write_table(pa.table({"at": pa.array([2001], pa.time64("ns"))}), tmp_path / "t")
    (row,) = records_of(parquet(tmp_path / "t"))
    assert (row["at"], row["at"].nanosecond) == (time(0, 0, 0, 2), 1)
