import gzip
import json
import math
import re
from datetime import date
from decimal import Decimal

import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from mpiloc import MpilocError, MpilocWarning, json_lines
from mpiloc.engine.scheduling.tasks import locate_inputs, survey_inputs
from tests.unit.reading import batches_of, records_of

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
    with pytest.raises(MpilocError, match=r"row 2 \(line 2\): .*x.* in the column 'b' does not fit int64.*columns="):
        read(json_lines, data)


@pytest.mark.parametrize(
    ("row", "phrase"),
    [
        (b'{"id": "x"}', "the column 'id' does not fit int64"),
        (b'{"id": 1.5}', "the column 'id' does not fit int64"),
        (b'{"share": 9007199254740993}', "9007199254740993 in the column 'share' would lose digits"),
        (b'{"new": 1}', "the column 'new' was not in the sample"),
        (b'{"text": "\xe9"}', "it is not UTF-8"),
        (b'{"text": "\\ud83d"}', "the column 'text' has '\\ud83d', which is half of a surrogate pair"),
        (b'{"id": NaN}', "'NaN' in the column 'id' does not fit int64"),
        (b'{"id": 99999999999999999999}', "the column 'id' does not fit int64"),
        (b'{"share": 1e999}', "too large for a float"),
        (b'{"id": 1, "id": 2}', "the column 'id' twice"),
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
    with pytest.raises(MpilocError, match=r"row 12001 .* the key 'y' in the column 'point' was not in the sample"):
        read(json_lines, data, columns=["point"])


def table_in(source):
    return survey_inputs({0: source}, locate_inputs({0: source}, ["here"]))[1][0]


@given(st.lists(ROWS, min_size=1, max_size=8), st.integers(1, 999))
def test_an_odd_value_beside_them_leaves_the_objects_as_they_are(read, rows, split_size):
    data = "\n".join(json.dumps(row | {"odd": math.nan}) for row in rows).encode()
    assert read(json_lines, data, split_size, columns=list(rows[0])) == rows


def test_a_given_type_may_be_a_partitions(tmp_path):
    for year in (2020, 2021):
        (tmp_path / f"year={year}").mkdir()
        (tmp_path / f"year={year}/a").write_text('{"n": 1}\n')
    source = json_lines(tmp_path, schema={"year": "string", "note": "string"}, filter=[("year", "=", "2020")])
    assert records_of(source) == [{"note": None, "n": 1, "year": "2020"}]
    (tmp_path / "year=2021/a").write_text('{"n": 2, "year": 2021}\n')
    assert records_of(json_lines(tmp_path)) == [{"n": 1, "year": 2020}, {"n": 2, "year": 2021}]


@pytest.mark.parametrize("value", [b"NaN", b"-Infinity", b"1e999", b'"\\ud83d"', b'"\xe9"', b'"\t"', b'{"\\ud83d": 1}'])
def test_no_value_of_a_column_that_is_not_read_is_a_fault(read, value):
    data = b'{"a": 1, "b": true}\n{"b": %s, "a": 2}\n' % value
    assert read(json_lines, data, columns=["a"]) == [{"a": 1}, {"a": 2}]


def test_floats_may_be_written_as_python_writes_them(read):
    rows = read(json_lines, b'{"a": 1}\n{"a": NaN}\n{"a": -Infinity}\n{"a": null}\n')
    assert [str(row["a"]) for row in rows] == ["1.0", "nan", "-inf", "None"]


def test_a_column_that_is_given_as_text_takes_any_value(read):
    values = ["7", '"7b"', "1.50", "true", '{"x":[1e3,"é"]}', "null"]
    data = "".join(f'{{"k": {value}, "day": "2031-02-14", "price": 0.10}}\n' for value in values).encode()
    rows = read(json_lines, data, schema={"k": "string", "day": "date32", "price": pa.decimal128(5, 2)})
    assert [row.pop("k") for row in rows] == ["7", "7b", "1.50", "true", '{"x":[1e3,"é"]}', None]
    assert rows == [{"day": date(2031, 2, 14), "price": Decimal("0.10")}] * 6


def test_dates_that_would_sort_wrongly_are_pointed_out(tmp_path):
    (tmp_path / "in").write_text('{"day": "14 Feb 2031", "iso": "2031-02-14", "zip": "10115"}\n')
    with pytest.warns(MpilocWarning, match="the column 'day' .* dates") as warned:
        table_in(json_lines(tmp_path / "in")).warn_of_text_fallbacks()
    assert len(warned) == 1


def test_an_object_that_is_keyed_by_ids_is_a_map(read):
    data = "".join(json.dumps({"seen": {f"u{n}": n}}) + "\n" for n in range(300)).encode()
    assert read(json_lines, data) == [{"seen": [(f"u{n}", n)]} for n in range(300)]


def test_sparse_structs_come_in_short_batches(tmp_path):
    (tmp_path / "in").write_text("".join(json.dumps({"o": {f"k{n}": n % 2 or "x"}}) + "\n" for n in range(2000)))
    batches = list(batches_of(json_lines(tmp_path / "in")))
    assert sum(map(len, batches)) == 2000
    assert max(batch.nbytes for batch in batches) < 10 << 20


def test_numbers_in_quotes_are_pointed_out_and_can_be_given_a_type(tmp_path):
    (tmp_path / "in").write_text('{"n": "9", "price": "12.5"}\n{"n": "10", "price": "7"}\n')
    with pytest.warns(MpilocWarning, match="its numbers are in quotes") as warned:
        table_in(json_lines(tmp_path / "in")).warn_of_text_fallbacks()
    assert len(warned) == 2
    typed = json_lines(tmp_path / "in", schema={"n": "int64", "price": "float64"})
    assert records_of(typed) == [{"n": 9, "price": 12.5}, {"n": 10, "price": 7.0}]
    with pytest.raises(MpilocError, match=r"row 1 .* the column 'price' does not fit int64"):
        records_of(json_lines(tmp_path / "in", schema={"price": "int64"}))


def test_the_odd_value_is_blamed_even_if_it_comes_first(read):
    with pytest.raises(MpilocError, match=r"row 1 .*n/a.* in the column 'n' does not fit int64"):
        read(json_lines, b'{"n": "n/a"}\n{"n": 1}\n{"n": 2}\n')
