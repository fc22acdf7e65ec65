import gzip
import json
import re
from datetime import date
from decimal import Decimal

import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from mpiloc import MpilocError, json_lines

ROWS = st.fixed_dictionaries(
    {
        "id": st.integers(-(2**63), 2**63 - 1),
        "text": st.none() | st.text(max_size=9) | st.sampled_from(["2031-12-24", "007"]),
        "tags": st.lists(
            st.fixed_dictionaries({"when": st.just("2031-12-24 18:00:00"), "share": st.floats(0, 1)}), max_size=2
        ),
    }
)


@given(st.lists(ROWS, max_size=8), st.integers(1, 99), st.sampled_from(["\n", "\r\n", "\n \n"]))
def test_every_split_size_gives_the_objects(read, rows, split_size, ending):
    data = ending.join(json.dumps(row, ensure_ascii=False) for row in rows).encode()
    assert (
        read(json_lines, data, split_size)
        == read(json_lines, gzip.compress(b"\xef\xbb\xbf" + data), split_size)
        == rows
    )


def test_keys_may_come_and_go_and_types_may_be_given(read):
    data = b'{"a": 1, "day": "2031-12-24"}\n{"price": 0.10, "a": 2.5, "big": 18446744073709551615}\n{}\n'
    schema = {"day": "date32", "price": pa.decimal128(5, 2), "big": "uint64"}
    nothing = dict.fromkeys(["a", *schema])
    assert read(json_lines, data, 7, schema=schema) == [
        nothing | {"a": 1.0, "day": date(2031, 12, 24)},
        nothing | {"a": 2.5, "price": Decimal("0.10"), "big": 2**64 - 1},
        nothing,
    ]


def test_a_column_of_mixed_types_can_be_left_out(read):
    data = b'{"a": 1, "b": 1}\n{"a": 2, "b": "x"}\n'
    assert read(json_lines, data, columns=["a"]) == [{"a": 1}, {"a": 2}]
    with pytest.raises(MpilocError, match=r"row 2 \(line 2\): Column\(/b\) changed from number to string.*columns="):
        read(json_lines, data)


@pytest.mark.parametrize(
    ("row", "phrase"),
    [
        (b'{"id": "x"}', "the column 'id' does not fit int64"),
        (b'{"id": 1.5}', "the column 'id' does not fit int64"),
        (b'{"share": 9007199254740993}', "9007199254740993 in the column 'share' would lose digits"),
        (b'{"new": 1}', "the column 'new' was not in the sample"),
        (b'{"text": "\xe9"}', "it is not UTF-8"),
        (b'{"id": 1', "one whole object on each line"),
        (b"[1]", "not a JSON object"),
        (b"null", "not a JSON object"),
    ],
)
def test_a_fault_is_named_by_its_file_row_and_column(read, row, phrase):
    usual = b'{"id": 1, "share": 0.5, "text": "x"}\n'
    with pytest.raises(MpilocError, match=rf"input, row 12001 \(line 12002\): .*{re.escape(phrase)}"):
        read(json_lines, b"\n" + usual * 12_000 + row + b"\n" + usual * 100_000, 100_000)


@pytest.mark.parametrize("data", [b'[{"a": 1}]', b'{\n  "a": 1\n}\n'])
def test_other_json_is_refused_at_every_split_size(read, data):
    for split_size in (2, 100):
        with pytest.raises(MpilocError, match="on each line"):
            read(json_lines, data, split_size)


def test_a_new_key_within_a_chosen_column_is_not_dropped(read):
    usual = b'{"id": 1, "point": {"x": 1}}\n'
    data = usual * 12_000 + b'{"point": {"x": 1, "y": 2}, "new": 1}\n' + usual * 100_000
    assert len(read(json_lines, data, columns=["id"])) == 112_001
    with pytest.raises(MpilocError, match="row 12001"):
        read(json_lines, data, columns=["point"])
