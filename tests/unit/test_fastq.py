import gzip

import pytest
from hypothesis import given
from hypothesis import strategies as st

from mpiloc import MpilocError, fasta, fastq, sequences
from tests.unit.test_codecs import bgzf

READS = st.lists(
    st.tuples(
        st.sampled_from(["r", "@", "+", ""]),
        st.sampled_from(["", "1:N:0 +"]),
        st.one_of(st.text("ACGTNa", max_size=6), st.integers(0, 1500).map("A".__mul__)),
        st.text("@+I", min_size=1, max_size=3),
    ).map(lambda read: (read[0], read[1] * bool(read[0]), read[2], (read[3] * len(read[2]))[: len(read[2])])),
    max_size=8,
)


def as_fastq(reads, ending="\n", repeats_id=False, between=""):
    lines = (
        line
        for name, description, bases, qualities in reads
        for line in (f"@{name} {description}".strip(), bases, "+" + name * repeats_id, qualities + between)
    )
    return "".join(line + "\n" for line in lines).replace("\n", ending).encode()


@given(READS, st.integers(1, 2000), st.sampled_from(["\n", "\r\n", "\r"]), st.booleans(), st.booleans(), st.booleans())
def test_every_split_size_gives_the_reads(read, reads, split_size, ending, repeats_id, is_spaced, is_trimmed):
    data = as_fastq(reads, ending, repeats_id, "\n" * is_spaced)
    data = data.rstrip() if is_trimmed else data
    split_size = max(split_size % 50 + 1, len(data) // 200) if split_size % 2 else split_size
    assert read(fastq, data, split_size) == reads
    assert read(fastq, bgzf(data, 97), split_size) == reads


def test_a_read_may_be_longer_than_many_splits(read):
    reads = [(f"r{size}", "", "ACGT" * size, "@+II" * size) for size in (1, 3_000_000, 0, 2)]
    assert read(fastq, as_fastq(reads), 1 << 20) == reads
    with pytest.raises(MpilocError, match="the read at byte 16 is longer than 1"):
        read(fastq, as_fastq(reads), 1 << 20, max_record="1MiB")


@given(st.integers(1, 16), st.integers(1, 70), st.booleans())
def test_a_truncated_read_names_its_file_and_offset(read, kept, split_size, is_last):
    whole = as_fastq([("read", "", "ACGTA", "@IIII")])
    rest = b"" if is_last else b"\n" + whole * 2
    with pytest.raises(MpilocError, match=f"reads.fq: the read '@.*' at byte {3 * len(whole)} "):
        read(fastq, whole * 3 + whole[:kept] + rest, split_size, name="reads.fq")


@pytest.mark.parametrize(
    ("kind", "data", "phrase"),
    [
        (fastq, b">a\nACGT\n", "does not begin with '@'"),
        (fastq, b"@a\nAC\nGT\n+\nII\nII\n", "join wrapped lines"),
        (fastq, b"@a\nAC\n+\nIII\n", "more qualities than bases"),
        (fastq, b"@a\nAC\n+\nII\nAC\n", "'AC' at byte 11 does not begin with '@'"),
        (fastq, gzip.compress(b"@a\nAC\n+\nII\n@b\nAC\n"), "byte 11 of the decompressed text is cut short"),
        (fasta, b"@a\nAC\n+\nII\n", "but as FASTQ does"),
        (fasta, b"# notes\nand more\n", "does not begin with '>'"),
        (sequences, b"ACGT\n", "neither FASTA nor FASTQ"),
    ],
)
def test_refusals(read, kind, data, phrase):
    with pytest.raises(MpilocError, match=phrase):
        read(kind, data)


@pytest.mark.parametrize("split_size", [1, 7, 1000])
def test_sequences_are_told_by_their_content(read, split_size):
    for data in (b"\n@a b\nACGT\n+\n@III\n", b"\xef\xbb\xbf# made by hand\n\n>a b\nAC\nGT\n"):
        for form in (data, gzip.compress(data), bgzf(data, 5)):
            assert read(sequences, form, split_size) == [("a", "b", "ACGT")]
