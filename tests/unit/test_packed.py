import math
from contextlib import suppress
from datetime import UTC, date, datetime, timedelta, timezone
from decimal import Decimal
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays

from mpiloc.kernels.delimited import format_lines
from mpiloc.kernels.packed import PACKED, Shape, decode, pack, pack_batches, to_python
from tests.strategies import BYTES, INTEGERS, VALUES

NUMBERS = INTEGERS | st.floats(allow_nan=False)


ZONES = st.sampled_from([UTC, timezone(timedelta(hours=-3, minutes=-30)), ZoneInfo("Europe/Paris")])
# Neither the ends of the calendar, nor the hours that a zone has twice or not at all.
INSTANTS = st.builds(
    datetime.astimezone, st.datetimes(datetime(1970, 1, 2), datetime(2400, 1, 1), timezones=st.just(UTC)), ZONES
)
OBJECTS = [st.dates(), st.datetimes(), INSTANTS, st.times(), st.timedeltas(), st.decimals(allow_nan=False)]


@given(st.lists(st.one_of(OBJECTS) | st.dictionaries(st.text(max_size=3) | st.integers(0, 3), st.one_of(OBJECTS))))
def test_dates_decimals_and_dicts_come_back(values):
    assert to_python(pack(values)) == values
    assert list(map(type, to_python(pack(values)))) == list(map(type, values))


@given(arrays.arrays(arrays.scalar_dtypes() | arrays.array_dtypes(), arrays.array_shapes(min_side=0)))
def test_numpy_arrays_come_back_and_can_be_written_to(array):
    ((found,),) = to_python(pack([[array.T]]))
    assert (found.dtype, found.shape, found.tobytes()) == (array.dtype, array.T.shape, array.T.tobytes())
    assert found.flags.writeable


@given(st.lists(VALUES))
def test_values_come_back_with_their_types(values):
    assert repr(to_python(pack(values))) == repr(values)


@given(
    st.lists(NUMBERS)
    | st.lists(BYTES)
    | st.one_of(map(st.lists, OBJECTS))
    | st.lists(st.text())
    | st.lists(st.tuples(BYTES, INTEGERS))
    | st.lists(st.lists(BYTES, max_size=3).map(tuple))
)
def test_packed_keys_sort_as_python_does(keys):
    ordered = sorted(zip(pack(keys, as_keys=True).storage.to_pylist(), range(len(keys)), strict=True))
    assert [keys[row] for _, row in ordered] == sorted(keys)


def test_which_keys_are_one():
    def distinct(*keys):
        return len(set(pack(keys, as_keys=True).storage.to_pylist()))

    assert distinct(0.0, -0.0, np.float32(0)) == distinct(math.nan, -math.nan) == distinct(7, np.int8(7)) == 1
    assert distinct(b"a", bytearray(b"a"), np.bytes_(b"a")) == distinct(True, np.True_) == 1
    assert distinct(Decimal("0.1"), Decimal("0.100")) == distinct(Decimal("1E+2"), Decimal(100)) == 1
    noon = datetime(2031, 1, 1, 12, tzinfo=UTC)
    assert distinct(noon, noon.astimezone(ZoneInfo("Asia/Tokyo"))) == 1
    assert distinct(1, 1.0, True, "1", b"1", (1,), [1], (1, None)) == 8


@given(st.binary())
def test_text_keeps_bytes_that_are_not_utf_8(data):
    assert pack(decode(pa.array([data]))).storage[0].as_py()[1:] == data


@pytest.mark.parametrize(
    ("item", "shape", "phrase"),
    [
        ("ab", Shape.PAIRS, "pairs, and 'ab' is not one"),
        (({1}, 1), Shape.PAIRS, "cannot be a key or a value"),
        ((np.zeros(2), 1), Shape.PAIRS, "cannot be a key: make a tuple"),
        (({"a": 1}, 1), Shape.PAIRS, "cannot be a key: make a tuple"),
        ((1, np.array([{1}])), Shape.PAIRS, "cannot be a key or a value"),
        ((1, pd.Timestamp(1)), Shape.PAIRS, "has nanoseconds"),
        ((2**64, 1), Shape.PAIRS, "does not fit in 64 bits"),
    ],
)
def test_what_cannot_be_packed_is_named(item, shape, phrase):
    with pytest.raises((TypeError, OverflowError), match=phrase):
        list(pack_batches(iter([item]), shape, 100))


def test_a_list_that_holds_itself_is_refused():
    endless = []
    endless.append(endless)
    with pytest.raises(ValueError, match="nested"):
        pack([endless])


def test_batches_stay_small_and_integers_give_way_to_floats():
    batches = list(pack_batches(((n, n if n < 990 else 0.5) for n in range(1000)), Shape.PAIRS_WITH_NUMBERS, 2400))
    assert [len(batch) for batch in batches] == [100] * 10
    assert batches[-1]["value"].to_pylist() == [*range(900, 990), *[0.5] * 10]
    assert (batches[0]["value"].type, batches[-1]["value"].type) == (pa.int64(), pa.float64())


def test_an_aggregates_values_are_kept_whole_from_the_first_that_is_no_number():
    values = [1, np.int8(2), None, Decimal("0.10"), 2**63, 0.5]
    (batch,) = pack_batches(((0, value) for value in values), Shape.PAIRS_WITH_NUMBERS, 2400)
    assert repr(to_python(batch["value"])) == repr([1, 2, *values[2:]])


def test_tsv_of_objects():
    row = {"day": date(2031, 12, 24), "price": Decimal("0.10"), "point": np.array([[1, 2]]), "pause": timedelta(0, 90)}
    assert format_lines([pack([row])]) == b"2031-12-24\t0.10\t1\t2\t90.0\n"


@given(st.lists(st.floats() | INTEGERS, min_size=1))
def test_tsv_writes_numbers_as_python_does(numbers):
    assert bytes(format_lines([pack([numbers])])).decode() == "\t".join(map(repr, numbers)) + "\n"


def test_tsv_of_other_columns():
    columns = [[1, None], [True, False], [{"a": 1.5, "b": ["x", "y"]}, {"a": None, "b": []}]]
    arrays = [*map(pa.array, columns), pa.array([2**64 - 1, 0], pa.uint64()), pa.array(["p", "q"]).dictionary_encode()]
    assert format_lines(arrays) == b"1\ttrue\t1.5\tx\ty\t18446744073709551615\tp\n\tfalse\t\t\t0\tq\n"


@given(st.lists(st.sampled_from([bytes([tag]) for tag in range(11)]) | st.binary(max_size=12)).map(b"".join))
def test_damaged_bytes_give_an_error_or_a_value_that_survives_packing(data):
    column = pa.ExtensionArray.from_storage(PACKED, pa.array([data]))
    with suppress(RuntimeError, ValueError, TypeError):
        assert format_lines([column])[-1:] == b"\n"
    with suppress(RuntimeError, TypeError):
        assert repr(to_python(pack(to_python(column)))) == repr(to_python(column))
