import zlib

import pytest
from hypothesis import given
from hypothesis import strategies as st

from mpiloc.kernels.columns import leading_bytes
from mpiloc.kernels.tera import tera_checksum, tera_records


@pytest.mark.parametrize(("rows", "checksum"), [(100, 233519182817), (10_000, 21555350172850)])
def test_hadoops_published_checksums(rows, checksum):
    assert tera_checksum(tera_records(0, rows)) == (checksum, rows)


@given(st.integers(0, 2**63), st.integers(1, 40))
def test_jumping_ahead_gives_what_stepping_gives(first, count):
    records = tera_records(first, count)
    assert records.to_pylist() == [tera_records(first + step, 1)[0].as_py() for step in range(count)]
    assert records[0].as_py()[12:44] == b"%032X" % first
    assert tera_checksum(records)[0] == sum(map(zlib.crc32, records.to_pylist()))
    assert leading_bytes(records[1:], 10).to_pylist() == [record[:10] for record in records.to_pylist()[1:]]
