import io
from contextlib import suppress

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st

from mpiloc.kernels.thrift import encode_structs, read_list, read_struct

ROWS, ROW_GROUPS = 3, 4


def footer_of(groups):
    pq.write_table(pa.table({"n": range(groups), "list": [[0.5]] * groups}), file := io.BytesIO(), row_group_size=1)
    data = file.getvalue()
    return data[-8 - int.from_bytes(data[-8:-4], "little") : -8]


FOOTER = footer_of(2)


@pytest.mark.parametrize("groups", [1, 14, 15, 200])
def test_a_footers_row_groups_are_cut_and_joined(groups):
    footer = footer_of(groups)
    fields, end = read_struct(footer)
    assert (end, fields[ROWS].value) == (len(footer), groups)
    listed = fields[ROW_GROUPS]
    assert encode_structs(read_list(footer, listed.start)) == footer[listed.start : listed.end]


@given(st.integers(0, len(FOOTER) - 1), st.binary(max_size=12))
def test_damage_is_refused_or_stays_within_the_bytes(at, noise):
    with pytest.raises(ValueError):
        read_struct(FOOTER[:at])
    damaged = FOOTER[:at] + noise + FOOTER[at + len(noise) :]
    with suppress(ValueError):
        fields, end = read_struct(damaged)
        assert all(0 <= field.start <= field.end <= end <= len(damaged) for field in fields.values())


def test_deep_nesting_is_refused():
    with pytest.raises(ValueError):
        read_struct(b"\x1c" * 1_000_000)
