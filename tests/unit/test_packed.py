import math
from contextlib import suppress

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from mpiloc.kernels.packed import PACKED, Shape, decode, pack, pack_batches, to_python
from mpiloc.kernels.tsv import format_tsv
from tests.strategies import BYTES, INTEGERS, VALUES

NUMBERS = INTEGERS | st.floats(allow_nan=False)


@given(st.lists(VALUES))
def test_values_come_back_with_their_types(values):
    assert repr(to_python(pack(values))) == repr(values)


@given(
    st.lists(NUMBERS)
    | st.lists(BYTES)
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
    assert distinct(1, 1.0, True, "1", b"1", (1,), [1], (1, None)) == 8


@given(st.binary())
def test_text_keeps_bytes_that_are_not_utf_8(data):
    assert pack(decode(pa.array([data]))).storage[0].as_py()[1:] == data


@pytest.mark.parametrize(
    ("item", "shape", "phrase"),
    [
        ("ab", Shape.PAIRS, "pairs, and 'ab' is not one"),
        (({1}, 1), Shape.PAIRS, "cannot be a key or a value"),
        ((np.zeros(2), 1), Shape.PAIRS, "cannot be a key or a value"),
        ((2**64, 1), Shape.PAIRS, "does not fit in 64 bits"),
        (("a", "1"), Shape.PAIRS_WITH_NUMBERS, "takes numbers, not '1'"),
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


@given(st.lists(st.floats() | INTEGERS, min_size=1))
def test_tsv_writes_numbers_as_python_does(numbers):
    assert bytes(format_tsv([pack([numbers])])).decode() == "\t".join(map(repr, numbers)) + "\n"


def test_tsv_of_other_columns():
    columns = [[1, None], [True, False], [{"a": 1.5, "b": ["x", "y"]}, {"a": None, "b": []}]]
    arrays = [*map(pa.array, columns), pa.array([2**64 - 1, 0], pa.uint64()), pa.array(["p", "q"]).dictionary_encode()]
    assert format_tsv(arrays) == b"1\ttrue\t1.5\tx\ty\t18446744073709551615\tp\n\tfalse\t\t\t0\tq\n"


@given(st.lists(st.sampled_from([bytes([tag]) for tag in range(10)]) | st.binary(max_size=12)).map(b"".join))
def test_damaged_bytes_give_an_error_or_a_value_that_survives_packing(data):
    column = pa.ExtensionArray.from_storage(PACKED, pa.array([data]))
    with suppress(RuntimeError, ValueError):
        assert format_tsv([column])[-1:] == b"\n"
    with suppress(RuntimeError):
        assert repr(to_python(pack(to_python(column)))) == repr(to_python(column))
