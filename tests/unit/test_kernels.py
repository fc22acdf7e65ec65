from collections import Counter
from random import Random

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from mpiloc.kernels.delimited import format_lines
from mpiloc.kernels.extents import Extents
from mpiloc.kernels.packed import pack
from mpiloc.kernels.partition import divide, hash_partitions
from mpiloc.kernels.rows import RowCodec
from mpiloc.kernels.take import taker
from mpiloc.kernels.text import join_lines, split_lines, split_words
from tests.strategies import TEXTS, WORDS

pytestmark = pytest.mark.usefixtures("each_path")
KEYS = WORDS | st.binary(max_size=30)


@given(st.lists(TEXTS | st.binary(max_size=200), max_size=4), st.sampled_from([pa.binary(), pa.binary_view()]))
def test_words_are_those_of_bytes_split(rows, kind):
    words = split_words(pa.array([b"cut off", *rows], kind)[1:])
    words.validate(full=True)
    assert words.to_pylist() == [word for row in rows for word in row.split()]


@pytest.mark.parametrize("size", [63, 64, 65, 4095, 4096, 4097, 8192, 20_000])
def test_words_at_the_edges_of_blocks_and_strides(size):
    for text in (b"x" * size, (b"x " * size)[:size], (b" x" * size)[:size], Random(size).randbytes(size)):
        assert split_words(pa.array([text])).to_pylist() == text.split()


@given(TEXTS)
def test_lines_lose_their_endings(text):
    assert split_lines(text).to_pylist() == text.splitlines()
    assert join_lines(split_lines(text)) == b"".join(line + b"\n" for line in text.splitlines())


@given(st.lists(KEYS, min_size=1), st.integers(1, 9))
def test_equal_keys_meet_in_one_partition(keys, partitions):
    batch = pa.record_batch({"key": pa.array(keys, pa.binary())})
    chosen = hash_partitions(batch["key"], partitions)
    assert chosen.equals(hash_partitions(batch["key"].cast(pa.binary_view()), partitions))
    parts = [rows["key"].to_pylist() for _, rows in divide([batch], [chosen], partitions)]
    assert sorted(key for part in parts for key in part) == sorted(keys)
    assert sum(len(set(part)) for part in parts) == len(set(keys))


COLUMNS = st.one_of(
    st.lists(values, min_size=1).map(make)
    for values, make in [
        (KEYS, pa.array),
        (st.text(), pa.array),
        (st.text() | st.integers(0, 9), pack),
        (st.integers(-(2**63), 2**63 - 1), pa.array),
        (st.floats(allow_nan=False) | st.none(), lambda values: pa.array(values, pa.float64())),
        (st.binary(min_size=3, max_size=3), lambda values: pa.array(values, pa.binary(3))),
        (st.booleans(), pa.array),
    ]
)


@given(COLUMNS, st.data())
def test_taking_from_parts_is_taking_from_the_whole(column, data):
    cut = data.draw(st.integers(0, len(column)))
    rows = pa.array(data.draw(st.lists(st.integers(0, len(column) - 1), min_size=1)), pa.int32())
    for parts in ([column], [column[:cut], column[cut:]]):
        assert taker(*parts)(rows).equals(column.take(rows))
    with pytest.raises(IndexError):
        taker(column)(pa.array([len(column)], pa.int32()))


@pytest.mark.parametrize("keys", [pa.array(range(0, 800_000, 8)), pa.array([f"user-{n}" for n in range(100_000)])])
def test_regular_keys_spread_evenly(keys):
    assert max(Counter(hash_partitions(keys, 8).to_pylist()).values()) < 1.05 * len(keys) / 8


def test_tsv_keeps_bytes_and_refuses_separators():
    assert (
        format_lines([pa.array([b"r\xe9\\", b""]), pa.array([-(2**63), 7])]) == b"r\xe9\\\t-9223372036854775808\n\t7\n"
    )
    with pytest.raises(ValueError, match="tab"):
        format_lines([pa.array(["a\tb"])])


@given(st.lists(st.tuples(st.integers(0, 300), st.integers(1, 150)), min_size=1, max_size=5), st.integers(1, 200))
def test_extents_are_gathered_and_cut_without_losing_a_byte(ranges, step):
    extents, spread = Extents.of(*zip(*ranges, strict=True)), Random(1).randbytes(450)
    extents.gather(spread, packed := memoryview(bytearray(extents.total)))
    assert packed == b"".join(spread[offset : offset + length] for offset, length in ranges)
    for rows in (extents.by_interval(step, packed), extents.by_bounds(np.arange(0, 700, step), packed)):
        cut = [(number, *each) for number, row, data in rows for each in row.each(data)]
        assert b"".join(data for *_, data in cut) == packed
        for number, offset, data in cut:
            assert (offset // step, (offset + len(data) - 1) // step, data) == (
                number,
                number,
                spread[offset:][: len(data)],
            )


@pytest.mark.parametrize(("offset", "length"), [(-1, 1), (9, 2), (0, -1), (0, 5)])
def test_gather_stays_within_its_buffers(offset, length):
    with pytest.raises(IndexError):
        Extents.of([offset], [length]).gather(bytes(10), bytearray(4))


ROW_TYPES = {
    pa.int8(): st.integers(-128, 127),
    pa.uint64(): st.integers(0, 2**64 - 1),
    pa.int64(): st.integers(-(2**63), 2**63 - 1),
    pa.float32(): st.floats(allow_nan=False, width=32).map(lambda number: number + 0.0),
    pa.float64(): st.floats(allow_nan=False).map(lambda number: number + 0.0),
    pa.decimal128(20, 2): st.decimals(-(10**17), 10**17, places=2),
    pa.date32(): st.dates(),
    pa.bool_(): st.booleans(),
    pa.null(): st.none(),
    pa.binary(): st.lists(st.sampled_from([b"\0", b"\xff", b"a" * 17])).map(b"".join),
    pa.binary(2): st.binary(min_size=2, max_size=2),
    pa.large_string(): st.text(max_size=3),
}


@given(st.lists(st.sampled_from(list(ROW_TYPES)), min_size=1, max_size=4), st.booleans(), st.data())
def test_encoded_rows_come_back_and_sort_as_the_rows_do(types, descending, data):
    rows = data.draw(st.lists(st.tuples(*(st.none() | ROW_TYPES[kind] for kind in types)), min_size=2, max_size=9)) * 40
    table = pa.table({str(at): pa.array([row[at] for row in rows], kind) for at, kind in enumerate(types)})[1:]
    codec = RowCodec(types, descending=descending)
    encoded = codec.encode([column.chunk(0) for column in table.columns])
    assert pa.table(codec.decode(encoded), table.column_names) == table
    order = [(name, "descending" if descending else "ascending") for name in table.column_names]
    assert pa.table(codec.decode(pa.array(sorted(encoded.to_pylist()))), table.column_names) == table.sort_by(order)


@pytest.mark.parametrize(
    "kind", [pa.list_(pa.float32()), pa.list_(pa.int16(), 2), pa.list_(pa.field("n", pa.int8(), False))]
)
@pytest.mark.parametrize("last", [[7, 8], [7], None, [7, None]])
def test_lists_are_taken_whether_or_not_they_are_vectors(kind, last):
    last = [7, 7] if last == [7] and pa.types.is_fixed_size_list(kind) else last
    column = pa.array([[0, 0], [1, 2], [3, 4], [5, 6], last], kind)
    rows = pa.array([3, 0, 2, 2, 1], pa.int32())
    taken = taker(column[1:3], column[3:3], column[3:])(rows)
    assert (taken.type, taken.to_pylist()) == (kind, column[1:].take(rows).to_pylist())
