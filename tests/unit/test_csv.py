import csv as python_csv
import gzip
import io
import re
from datetime import UTC, date, datetime, time
from decimal import Decimal
from unittest.mock import patch

import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from mpiloc import MpilocError, MpilocWarning, csv
from mpiloc.engine.options import Options
from mpiloc.engine.scheduling.tasks import locate_inputs, plan_job, survey_inputs
from mpiloc.formats.split_file import ReadTally
from mpiloc.kernels.csv import read_numbers
from tests.unit.reading import batches_of, records_of
from tests.unit.test_codecs import bgzf

# Fields that look like rows, and like the ends of fields.
FIELDS = st.lists(
    st.sampled_from(["\n", "\r\n", "\r", '"', ",", ";", "\\", "a", "é", "1,2\n", "x" * 40]), max_size=4
).map("".join)
ROWS = st.integers(1, 3).flatmap(
    lambda width: st.lists(st.lists(FIELDS, min_size=width, max_size=width), min_size=1, max_size=12)
)
SPLIT_SIZES = st.integers(1, 60)


def as_texts(read, data, split_size, names, /, **options):
    schema = dict.fromkeys(names, "string")
    return [[value or "" for value in row.values()] for row in read(csv, data, split_size, schema=schema, **options)]


@given(
    ROWS,
    SPLIT_SIZES,
    st.sampled_from([",", ";", "\t"]),
    st.sampled_from(["\n", "\r\n", "\r"]),
    st.booleans(),
    st.booleans(),
    st.booleans(),
)
def test_every_split_size_gives_the_rows_that_python_wrote(
    read, rows, split_size, separator, ending, quotes_all, has_header, is_alone
):
    names, text = [f"c\n{number}" for number in range(len(rows[0]))], io.StringIO()
    for row in [names] * has_header + rows:
        python_csv.writer(line := io.StringIO(), delimiter=separator, quoting=int(quotes_all)).writerow(row)
        text.write(line.getvalue()[:-2] + ending)
    data, options = (
        text.getvalue().encode()[: -len(ending) if split_size % 2 else None],
        {} if has_header else {"header": False, "names": names},
    )
    # A rank that is alone with a split knows nothing of the one before.
    with (
        patch("mpiloc.formats.tables.csv.records.FIRST_LOOK", 2),
        patch("mpiloc.formats.split_file._last_notes", Forgetful() if is_alone else {}),
    ):
        assert as_texts(read, data, split_size, names, separator=separator, **options) == rows


class Forgetful(dict):
    def get(self, file, default):
        return default


@pytest.fixture
def alone():
    with patch("mpiloc.formats.split_file._last_notes", Forgetful()):
        yield


@given(ROWS, SPLIT_SIZES, st.sampled_from(["||", "§", ", ", ","]), st.sampled_from(['"', "'"]))
def test_any_separator_quote_and_sparks_escape(read, rows, split_size, separator, quote):
    def written(field):
        is_bare = field and not re.search(f"[\r\n{quote},]", field)
        return field if is_bare else quote + field.replace("\\", "\\\\").replace(quote, "\\" + quote) + quote

    names = [f"c{number}" for number in range(len(rows[0]))]
    data = "".join(separator.join(map(written, row)) + "\n" for row in [names, *rows]).encode()
    with patch("mpiloc.formats.split_file._last_notes", Forgetful()):
        assert as_texts(read, data, split_size, names, separator=separator, quote=quote, escape="\\") == rows


@pytest.mark.parametrize("split_size", [1000, 4096, 70_000])
def test_a_field_that_holds_a_whole_table_is_one_field(read, alone, split_size):
    inner = "".join(f"{number},x\n" for number in range(20_000))
    data = f'id,text\n1,plain\n2,"{inner}"\n{inner}'.encode()
    expected = [{"id": 1, "text": "plain"}, {"id": 2, "text": inner}, *({"id": n, "text": "x"} for n in range(20_000))]
    assert read(csv, data, split_size) == read(csv, gzip.compress(data), split_size) == expected
    assert read(csv, bgzf(data, 3000), split_size) == expected


def test_a_file_without_quotes_is_read_about_once(tmp_path):
    (tmp_path / "in").write_bytes(b"a,b\n" + b"1234,5678\n" * 1_000_000)
    assert sum(map(len, batches_of(csv(tmp_path / "in"), 1 << 18, tally := ReadTally()))) == 1_000_000
    assert tally.local_bytes + tally.overlap_bytes < 1.01 * 10**7


@pytest.mark.parametrize(
    ("texts", "values"),
    [
        ("1|-20||9223372036854775807", [1, -20, None, 2**63 - 1]),
        (' 1 |""|"3"', [1, None, 3]),
        ("1|2.50|1e3|-inf", [1.0, 2.5, 1000.0, float("-inf")]),
        ("007|12", ["007", "12"]),
        ("+4917|12", ["+4917", "12"]),
        ("0x1F|12", ["0x1F", "12"]),
        ("9223372036854775808|1", ["9223372036854775808", "1"]),
        ("9007199254740993|0.5", ["9007199254740993", "0.5"]),
        ("90071992547409.93|0.5", ["90071992547409.93", "0.5"]),
        ("0.10000000000000001|0.30000000000000004|1.500000000000000000", [0.1, 0.1 + 0.2, 1.5]),
        ("0.1234567890123456789|0.5", ["0.1234567890123456789", "0.5"]),
        ("true|FALSE|", [True, False, None]),
        ("true|1", ["true", "1"]),
        ('2031-12-24|""', [date(2031, 12, 24), None]),
        ("2031-02-30|2031-12-24", ["2031-02-30", "2031-12-24"]),
        ("2031-12-24 18:00:00.5|2031-12-25", [datetime(2031, 12, 24, 18, 0, 0, 500_000), datetime(2031, 12, 25)]),
        ("2031-12-24T18:00:00.000+01:00", [datetime(2031, 12, 24, 17, tzinfo=UTC)]),
        ("18:30:00", [time(18, 30)]),
        ('NA|""||5" disk', ["NA", "", None, '5" disk']),
        ("|", [None, None]),
    ],
)
def test_a_type_is_inferred_only_if_it_loses_nothing(read, texts, values):
    data = "n,v\n" + "".join(f"0,{text}\n" for text in texts.split("|"))
    found = [row["v"] for row in read(csv, data.encode(), 5)]
    assert (found, list(map(type, found))) == (values, list(map(type, values)))


def test_types_nulls_and_marks_can_be_given(read):
    data = b"zip;price;n\n007;0,10;NA\n8;2;1,5\n"
    options = {"schema": {"zip": "int16", "price": pa.decimal128(5, 2)}, "null": "NA", "decimal": ","}
    assert read(csv, data, **options) == [
        {"zip": 7, "price": Decimal("0.10"), "n": None},
        {"zip": 8, "price": 2, "n": 1.5},
    ]
    schema = pa.schema({"a": pa.string(), "b": pa.float32()})
    assert read(csv, b"1,2\n", header=False, schema=schema) == [{"a": "1", "b": 2.0}]
    assert read(csv, b"1,2\n", header=False, columns=["column1"]) == [{"column1": 2}]
    assert read(csv, b'a,b\n"1,2"\n', quote=None) == [{"a": '"1', "b": '2"'}]


@pytest.mark.parametrize(
    ("data", "options"),
    [
        (b"\xef\xbb\xbfname,n\r\n\r\nRen\xc3\xa9,1\r\n\r\n", {}),
        (b'"name";"n"\n"Ren\xc3\xa9";"1"', {}),
        (b"\n\nname \t n\nRen\xc3\xa9\t1\n", {}),
        (b"  \nname, n\n \nRen\xc3\xa9,   1 \n  ", {}),
        (b'"name" ; "n"\r\n "Ren\xc3\xa9" ; 1\r\n', {}),
        (b"name,n\n   \nRen\xc3\xa9,1\n\t\n ", {}),
        (b"Ren\xc3\xa9 ,1\n", {"names": ["name", "n"], "trim": True}),
        (b"sep=:\r\nname:n\r\nRen\xc3\xa9:1\r\n", {}),
        (b'The 5" report, "all\n\nname,n\nRen\xc3\xa9,1\n', {"skip": 1}),
        (b"name|n\nRen\xe9|1\n", {"encoding": "cp1252"}),
        ("name\tn\nRené\t1\n".encode("utf-16"), {"encoding": "utf-16"}),
        (b"x,y\nRen\xc3\xa9,1\n", {"names": ["name", "n"], "header": True}),
    ],
)
@pytest.mark.parametrize("split_size", [1, 3, 100])
def test_files_as_people_save_them(read, alone, data, options, split_size):
    assert read(csv, data, split_size, **options) == [{"name": "René", "n": 1}]


@pytest.mark.parametrize(
    ("row", "phrase"),
    [
        (b"007,x", "'007' in the column 'id' does not fit int64"),
        (b"1.5,x", "'1.5' in the column 'id' does not fit int64"),
        (b"99999999999999999999,x", "in the column 'id' does not fit int64"),
        (b"1,\xe9", "in the column 'text' is not UTF-8"),
        (b"1", "it has 1 fields, and the file has 2 columns"),
        (b"1,x,y", "it has 3 fields"),
        (b'1,"say \\"hi\\""', "goes on after its closing quote"),
        (b'1,"never', "a quote is never closed"),
    ],
)
@pytest.mark.parametrize("split_size", [100_000, 1 << 30])
def test_a_fault_is_named_by_its_file_row_and_column(read, row, phrase, split_size):
    data = b'id,text\n1,"two\nlines"\n\n' + b"2,x\n" * 100_000 + row + b"\n" + b"3,y\n" * 900_000
    with pytest.raises(MpilocError, match=rf"input, row 100002 \(line 100005\): .*{re.escape(phrase)}"):
        read(csv, data, split_size)


@pytest.mark.parametrize(
    ("data", "options", "phrase"),
    [
        (b"Sales report\na,b\n1,2\n", {}, "skip="),
        (b"Sales report,,\na,b,c\n1,2,3\n", {}, "skip="),
        (b"a,b,a\n1,2,3\n", {}, "2 columns named 'a'"),
        (b"1,5;2,5\n3,5;4,5\n", {"header": False}, "name one with separator="),
        (b"a|b,c\n1|2,3\n", {}, "name one with separator="),
        (b"a,b\n1,2\n", {"schema": {"c": "int8"}}, "has only ['a', 'b']"),
        (b"a,b\n1,2\n", {"names": ["a"]}, "has 2 columns, and 1 are named"),
        (b"A,b\n1,2\n", {"names": ["a", "b"]}, "begins with the given names; say header=True"),
        (b"a,b\n1, x\n2, y\n", {}, "trim=True drops the spaces"),
        (b"a,b\n300,2\n", {"schema": {"a": "int8"}}, "row 1 (line 2): '300' in the column 'a' does not fit int8"),
        (b"a,b\n", {"schema": {"a": "whole"}}, "schema= takes"),
        (b"a,b\n", {"separator": '"'}, "cannot be the separator"),
        (b"PAR1\x15\x04", {}, "is Parquet"),
        (b'a\n"' + b"x\n" * 100 + b'"\n', {"max_record": 50}, "is longer than 50"),
    ],
)
def test_what_is_ambiguous_or_wrong_is_refused(read, data, options, phrase):
    with pytest.raises(MpilocError, match=re.escape(phrase)):
        read(csv, data, 16, **options)


@pytest.mark.parametrize(
    ("texts", "phrase"),
    [
        ("1;2;NA", "'NA' is no plain number"),
        ("1,5;2", "'1,5' is no plain"),
        ("24.12.2031", "dates"),
        (";" * 600_000, "the sample has no value"),
    ],
    ids=["marker", "comma", "date", "empty"],
)
def test_text_that_looks_like_numbers_or_dates_is_pointed_out(tmp_path, texts, phrase):
    (tmp_path / "in").write_text("zip|v\n" + "".join(f"007|{text}\n" for text in texts.split(";")))
    source = {0: csv(tmp_path / "in")}
    table = survey_inputs(source, locate_inputs(source, ["here"]))[1][0]
    with pytest.warns(MpilocWarning, match=f"the column 'v' .* {phrase}") as warned:
        table.warn_of_text_fallbacks()
    assert len(warned) == 1


def test_the_files_of_a_table_are_matched_by_name(tmp_path):
    files = {"day=1/a": "x,y\n1,2\n", "day=2/a": "y;x;z\n3;4.5;new\n", "day=2/empty": "", "day=2/header": "x,y"}
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(text)
    rows = [{"x": 1.0, "y": 2, "z": None, "day": 1}, {"x": 4.5, "y": 3, "z": "new", "day": 2}]
    assert records_of(csv(tmp_path), 3) == rows
    assert records_of(csv(tmp_path, columns=["z"])) == [{"z": None}, {"z": "new"}]
    assert records_of(csv(tmp_path, columns=["day"], schema={"day": "string"}, filter=[("y", ">", 2)])) == [
        {"day": "2"}
    ]
    (tmp_path / "day=2/a").write_text("5,6\n7,8\n")
    with pytest.raises(MpilocError, match="header=False"):
        records_of(csv(tmp_path))


@pytest.mark.parametrize("codec", ["bz2", "gzip", "lz4", "zstd"])
def test_a_compressed_file_is_read_for_its_head_its_sample_and_its_rows(read, codec):
    with pa.CompressedOutputStream(sink := pa.BufferOutputStream(), codec) as stream:
        stream.write(b"a,b\n1,x\n")
    assert read(csv, sink.getvalue().to_pybytes()) == [{"a": 1, "b": "x"}]


@given(
    st.lists(st.lists(FIELDS, min_size=4, max_size=4), min_size=1, max_size=12),
    st.lists(st.sampled_from("abcd"), min_size=1, max_size=2, unique=True),
    st.sampled_from(["\n", "\r\n", "\r", "\n\n"]),
    st.booleans(),
)
def test_some_columns_are_those_of_the_whole_table(read, rows, columns, ending, is_trimmed):
    def written(field):
        return '"' + field.replace('"', '""') + '"' if field[:1] == '"' or set(field) & set(",\r\n") else field

    text = ending.join(",".join(map(written, row)) for row in ["abcd", *rows]) + ending * (not is_trimmed)
    expected = [[row["abcd".index(name)] for name in columns] for row in rows]
    assert as_texts(read, text.encode(), 50, "abcd", columns=columns, separator=",") == expected


@pytest.mark.parametrize("row", ["1,2,3", "1,2,3,4,5"])
def test_the_fields_of_columns_that_are_left_out_are_counted(read, row):
    with pytest.raises(MpilocError, match=r"row 2 .* fields, and the file has 4 columns"):
        read(csv, f"a,b,c,d\n1,2,3,4\n{row}\n".encode(), columns=["a"], schema=dict.fromkeys("abcd", "int64"))


@given(
    st.lists(st.from_regex(r"-?(0|[1-9][0-9]{0,6})(\.[0-9]{1,8})?", fullmatch=True), min_size=1), st.sampled_from(".,")
)
def test_decimals_round_as_in_python(texts, point):
    column = read_numbers(pa.array([text.replace(".", point) for text in texts]), pa.float64(), point)
    assert list(map(float.hex, column.to_pylist())) == [float(text).hex() for text in texts]


@pytest.mark.parametrize("text", ["-", ".", "1.2.3", "1..", "1-2", "01.5", "1,5", "1.5x"])
def test_what_only_resembles_a_decimal_is_no_number(text):
    assert read_numbers(pa.array(["1.5", text]), pa.float64()) == 1


def test_parts_without_a_header_keep_their_first_rows_under_given_names(tmp_path):
    (tmp_path / "part-m-00000").write_text("1,ash\n2,elm\n")
    (tmp_path / "part-m-00001").write_text("3,oak\n")
    rows = [{"id": 1, "tree": "ash"}, {"id": 2, "tree": "elm"}, {"id": 3, "tree": "oak"}]
    assert records_of(csv(tmp_path, names=["id", "tree"]), 3) == rows


@pytest.mark.parametrize("options", [{}, {"separator": "\x01"}, {"quote": None}])
@pytest.mark.parametrize("split_size", [5, 1000])
def test_text_with_ctrl_a_is_read_as_hive_reads_it(read, alone, options, split_size):
    data = b'1|"wide, a|2031-02-14\n\\N|\\N|\n3||\\N\n|12", b|2031-02-15\n'.replace(b"|", b"\x01")
    rows = read(csv, data, split_size, names=["id", "size", "day"], **options)
    assert [tuple(row.values()) for row in rows] == [
        (1, '"wide, a', date(2031, 2, 14)),
        (None, None, None),
        (3, "", None),
        (None, '12", b', date(2031, 2, 15)),
    ]


def test_text_with_ctrl_a_has_quotes_if_they_are_asked_for(read):
    assert read(csv, b'a\x01b\n"x\ny"\x01\\N\n', quote='"') == [{"a": "x\ny", "b": "\\N"}]


@given(ROWS, SPLIT_SIZES, st.integers(1, 3), st.integers(0, 1))
def test_spaces_around_fields_give_the_clean_files_rows(read, rows, split_size, after, before):
    def written(field):
        return '"' + field.replace('"', '""') + '"' if set(field) & set('",\r\n') else field

    rows = [["x", *row] for row in rows]
    names = [f"c{number}" for number in range(len(rows[0]))]
    data = "".join(f"{' ' * before},{' ' * after}".join(map(written, row)) + "\n" for row in [names, *rows]).encode()
    with patch("mpiloc.formats.split_file._last_notes", Forgetful()):
        assert as_texts(read, data, split_size, names, separator=",") == rows


def test_spaces_after_commas_leave_keys_and_dates_clean(read):
    rows = [{"n": 1, "key": "a b", "day": date(2031, 2, 14)}, {"n": 2, "key": " c, d", "day": None}]
    data = b'1, a b, 2031-02-14\n2, " c, d", \n'
    assert read(csv, b"n, key, day\n" + data) == read(csv, data, names=["n", "key", "day"]) == rows


def test_spaces_that_belong_to_the_values_stay(read):
    assert read(csv, b'a,b\n1, x\n2,y \n  \n3,"\n \n"\n') == [
        {"a": 1, "b": " x"},
        {"a": 2, "b": "y "},
        {"a": 3, "b": "\n \n"},
    ]
    assert read(csv, b"a, b\n1, x\n", trim=False) == [{"a": 1, "b": " x"}]
    assert read(csv, b"a,b\n1, 2\n3, 4\n") == [{"a": 1, "b": 2}, {"a": 3, "b": 4}]


def test_columns_of_one_name_do_no_harm_unless_they_are_read(read):
    assert read(csv, b"a,b,a\n1,2,3\n", columns=["b"]) == [{"b": 2}]
    assert read(csv, b"a,b,a\n1,2,3\n", columns=[]) == [{}]


def test_more_columns_make_longer_splits_and_not_more(tmp_path):
    def splits(columns):
        row = ",".join(map(str, range(columns))) + "\n"
        (tmp_path / "in").write_text(row * 400)
        source = {0: csv(tmp_path / "in")}
        files, _ = survey_inputs(source, locate_inputs(source, ["here"]))
        return len(plan_job(source, files, ["here"], Options())[0].tasks)

    assert splits(100) == splits(1000) == 2
