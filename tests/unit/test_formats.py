import bz2
import codecs
import gzip
import io
import re
from unittest.mock import patch

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from mpiloc import MpilocError, fasta, fixed_width, lines, parquet
from mpiloc.kernels.fasta import NotFasta, split_fasta
from tests.strategies import TEXTS

SPLIT_SIZES = st.integers(1, 40) | st.integers(1, 5000)


@given(TEXTS, SPLIT_SIZES)
def test_splits_of_lines_make_the_whole(read, text, split_size):
    assert read(lines, text, split_size) == [line.decode(errors="surrogateescape") for line in text.splitlines()]


@given(
    st.lists(st.tuples(st.text("ab|>", max_size=4), st.sampled_from(["", "x > y"]), st.text("ACgt*", max_size=90))),
    st.sampled_from(["\n", "\r\n", "\r", "\n\n", " \n"]),
    st.integers(1, 70),
    st.booleans(),
    SPLIT_SIZES,
)
def test_splits_of_fasta_make_the_whole(read, records, newline, width, ends_line, split_size):
    records = [(f"p{name}", about, sequence) for name, about, sequence in records]
    rows = [row for name, about, text in records for row in (f">{name} {about}", *re.findall(f".{{1,{width}}}", text))]
    assert read(fasta, (newline.join(rows) + newline * ends_line).encode(), split_size) == records


@given(st.integers(1, 30).flatmap(lambda n: st.lists(st.binary(min_size=n, max_size=n), min_size=1)), SPLIT_SIZES)
def test_splits_of_fixed_width_make_the_whole(read, records, split_size):
    assert read(fixed_width, b"".join(records), split_size, width=len(records[0])) == records


@settings(max_examples=30)
@given(st.lists(st.none() | st.text(max_size=50), max_size=60), st.integers(1, 20), st.integers(20, 3000))
def test_splits_of_parquet_make_the_whole(read, texts, group_rows, split_size):
    table, file = pa.table({"n": range(len(texts)), "text": pa.array(texts, pa.string())}), pa.BufferOutputStream()
    pq.write_table(table, file, row_group_size=group_rows)
    assert read(parquet, file.getvalue(), split_size) == table.to_pylist()


@pytest.mark.parametrize("wrap", [lambda text: text, lambda text: [{"text": text}] * 2])
def test_parquet_batches_are_sized_by_what_they_decode_to(read, wrap):
    class BatchSizes(parquet):
        def records(self, batch):
            return [(len(batch), batch.nbytes)]

    # The long strings come late, and are a small part of the file.
    table, file = pa.table({"value": [wrap(text) for text in ["", *["a" * 10_000, "b" * 10_000] * 2000]]}), io.BytesIO()
    pq.write_table(table, file, compression="zstd")
    rows, sizes = zip(*read(BatchSizes, file.getvalue()), strict=True)
    assert sum(rows) == 4001
    assert max(sizes) < 9 << 20


@pytest.mark.parametrize("split_size", range(1, 14))
def test_crlf_and_boms_at_every_split(read, split_size):
    assert read(lines, b"ox\r\nelk\r\nyak", split_size) == ["ox", "elk", "yak"]
    assert read(lines, "\ufefffig\n\ufefffig\n".encode(), split_size) == ["fig", "\ufefffig"]


@pytest.mark.parametrize("encoding", ["utf-16", "utf-16-le", "utf-32", "cp1252", "utf-8-sig", "gb18030", "cp037"])
def test_encodings_give_the_clean_result(read, encoding):
    assert read(lines, "größe\r\nré\n".encode(encoding), 3, encoding=encoding) == ["größe", "ré"]


@pytest.mark.parametrize(
    ("suffix", "compress"),
    [("gz", gzip.compress), ("bz2", bz2.compress), ("zst", lambda data: pa.compress(data, "zstd", True))],
)
def test_compressed_members_follow_each_other(read, suffix, compress):
    data = compress(b"tick\n") * 400
    assert read(lines, data, 7, f"a.{suffix}") == ["tick"] * 400
    assert read(fixed_width, data, 7, f"a.{suffix}", width=2000) == [b"tick\n" * 400]
    assert read(lines, compress("tick\n".encode("utf-16")), 7, f"a.{suffix}", encoding="utf-16") == ["tick"]
    for damaged in (data[:-5], b"plain text, and long enough"):
        with pytest.raises(MpilocError, match=rf"a\.{suffix} is damaged"):
            read(lines, damaged, 7, f"a.{suffix}")
    assert read(lines, data, 7, "download") == ["tick"] * 400


@pytest.mark.parametrize(
    ("kind", "data", "options", "phrase"),
    [
        (lines, "text".encode("utf-16"), {}, "input is UTF-16; add --encoding utf-16"),
        (lines, "no mark at the start".encode("utf-16-le"), {}, "looks like UTF-16"),
        (lines, b"r\xe9\n", {"encoding": "utf-8"}, "input is not utf-8"),
        (lines, codecs.BOM_UTF16_LE + b"abc", {"encoding": "utf-16"}, "input is not utf-16"),
        (lines, b"a", {"encoding": "rot13"}, "not an encoding"),
        (lines, b"ok\n" + b"x" * 101, {"max_record": 100}, "line at byte 3 is longer than 100 B; raise the limit"),
        (fasta, b"@read\nACGT\n+\nIIII\n", {}, "input is not FASTA"),
        (fasta, b">a\nAC>b\nGT\n", {}, "b'>b.*at byte 5"),
        (fixed_width, bytes(250), {"width": 100}, "250 bytes, which is no multiple"),
        (parquet, b"a,b\n1,2\n", {}, "input cannot be read as Parquet"),
    ],
)
def test_bad_input_is_refused_with_its_cause(read, kind, data, options, phrase):
    with pytest.raises(MpilocError, match=phrase):
        read(kind, data, **options)


def test_a_record_longer_than_many_splits(read):
    assert read(lines, b"a\n" + b"x" * 3_000_000 + b"\nb", 100_000) == ["a", "x" * 3_000_000, "b"]


def test_fasta_as_pasted(read):
    assert read(fasta, b"\xef\xbb\xbf\n; note\n> a\tb c \n  1 mk lv\n 61 W*\n>\n") == [
        ("a", "b c", "mklvW*"),
        ("", "", ""),
    ]


@given(st.lists(st.sampled_from([b">", b"\n", b"\r", b";", b" ", b"AC"]) | st.binary(max_size=2)).map(b"".join))
def test_any_bytes_are_records_or_a_fault(data):
    try:
        columns = split_fasta(data)
    except NotFasta as fault:
        assert 0 <= fault.offset < len(data)
    else:
        assert {len(column) for column in columns} == {sum(line.startswith(b">") for line in data.splitlines())}


@given(
    st.lists(
        st.tuples(
            st.sampled_from(["", "", "", ">id", "*", "1 "]),
            st.builds(str.__mul__, st.text("AZaz", max_size=3), st.integers(0, 70)),
            st.sampled_from(["\n", "\r\n", "\r", "*\n"]),
        ).map("".join)
    ).map("".join),
    st.sampled_from(["", "@", "[", "`", "{", "\xc1"]),
)
def test_fasta_lines_of_any_length(each_path, body, stray):
    """The strays are the bytes next to the letters."""
    text = ">first\n" + body
    sequences = [re.sub(r"[\s\d]", "", record) for record in re.split(r">[^\r\n]*", text)[1:]]
    if stray:
        with pytest.raises(NotFasta) as caught:
            split_fasta((text + "AC" + stray + "A" * 80).encode("latin-1"))
        assert caught.value.offset == len(text) + 2
    else:
        assert split_fasta(text.encode())[2].to_pylist() == [sequence.encode() for sequence in sequences]


@pytest.mark.parametrize("width", [1, 60, 63, 64, 80])
def test_an_odd_byte_anywhere_among_even_lines(each_path, width):
    body = (b"A" * width + b"\n") * (400 // width)
    for at in range(len(body)):
        for odd in (b"\n", b" ", b"*", b"C"):
            changed = body[:at] + odd + body[at + 1 :]
            assert split_fasta(b">id\n" + changed)[2].to_pylist() == [b"".join(changed.split())]


@given(
    st.lists(st.sampled_from([b"a", b"b", b"\n", b"ab", b"x" * 600]), max_size=30).map(b"".join),
    st.sampled_from([b"a", b"aa", b"ab", b"aba", b"\n\n", b"abab", b"aabaa"]),
    st.integers(1, 40),
    st.integers(1, 9),
)
def test_any_delimiter_cuts_as_split_does_even_where_it_overlaps_itself(read, data, delimiter, split_size, chunk):
    *records, last = data.decode().split(delimiter.decode())
    with patch.object(lines, "chunk_bytes", chunk):
        assert read(lines, data, split_size, delimiter=delimiter) == records + [last] * bool(last)


def test_a_delimiter_is_not_found_within_a_character(read):
    assert read(lines, "ポ|a".encode("cp932"), 1, delimiter="|", encoding="cp932") == ["ポ", "a"]


@given(st.integers(0, 9), st.integers(1, 5), st.integers(1, 20), st.booleans())
def test_fixed_width_skips_a_header(read, header, width, split_size, is_compressed):
    records = [bytes([number]) * width for number in range(7)]
    data, name = b"h" * header + b"".join(records), "input.gz" if is_compressed else "input"
    options = {"name": name, "width": width, "header": header}
    assert read(fixed_width, gzip.compress(data) if is_compressed else data, split_size, **options) == records
    with pytest.raises(MpilocError, match="fewer than the 99 of its header"):
        read(fixed_width, gzip.compress(data) if is_compressed else data, **options | {"header": 99})
