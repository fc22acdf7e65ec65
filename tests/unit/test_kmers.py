import re
from collections import Counter, defaultdict
from random import Random

import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from mpiloc.kernels import kmers
from mpiloc.kernels.kmers import KmerCounter, binned_kmers

pytestmark = pytest.mark.usefixtures("each_path")
COMPLEMENT = bytes.maketrans(b"ACGT", b"TGCA")


def plain_count(sequences, k, canonical=True):
    as_dna = [sequence.upper().replace(b"U", b"T") for sequence in sequences]
    stretches = [stretch for sequence in as_dna for stretch in re.findall(b"[ACGT]+", sequence)]
    found = (stretch[at : at + k] for stretch in stretches for at in range(len(stretch) - k + 1))
    return Counter(min(kmer, kmer.translate(COMPLEMENT)[::-1]) if canonical else kmer for kmer in found)


def count(sequences, k, canonical=True, table_bytes=1 << 26, bin_of=lambda number: number):
    bins = defaultdict(list)
    for batch in binned_kmers(pa.array([b"ACGT" * 20, *sequences], pa.binary())[1:], k):
        for row, number in enumerate(batch["bin"].to_pylist()):
            bins[bin_of(number)].append(batch["kmers"][row : row + 1])
    counter = KmerCounter(k, canonical=canonical, table_bytes=table_bytes)
    rows = [
        row for each in bins.values() for entries in counter.count(each) for row in counter.rows(entries).to_pylist()
    ]
    counts = {row["kmer"]: row["count"] for row in rows}
    assert len(counts) == len(rows)
    return counts


@st.composite
def reads(draw):
    """Pieces of one genome, from both strands, so that long k-mers repeat."""
    random = Random(draw(st.integers(0, 1000)))
    genome = bytes(random.choices(draw(st.sampled_from([b"ACGT", b"A", b"AT", b"ACGT" * 30 + b"acgtNU-"])), k=2500))
    pieces = [genome[at : at + size] for at, size in draw(st.lists(st.tuples(*[st.integers(0, 2500)] * 2), max_size=5))]
    return [piece.translate(COMPLEMENT)[::-1] if random.random() < 0.5 else piece for piece in pieces]


@given(reads(), st.integers(1, 63) | st.sampled_from([31, 32, 33, 63]), st.booleans(), st.sampled_from([97, 1 << 20]))
def test_counts_are_those_of_plain_python(sequences, k, canonical, step):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(kmers, "BASES_A_BATCH", step)
        assert count(sequences, k, canonical) == plain_count(sequences, k, canonical)


@pytest.mark.parametrize("k", [11, 32, 63])
def test_a_bin_that_overflows_its_table_is_divided(k):
    genome = bytes(Random(k).choices(b"ACGT", k=30_000))
    sequences = [genome, genome[:9000], b"A" * 500]
    assert count(sequences, k, table_bytes=1, bin_of=lambda _: 0) == plain_count(sequences, k)


def test_rna_counts_as_its_dna():
    assert count([b"AUGuuuU"], 3, canonical=False) == {b"ATG": 1, b"TGT": 1, b"GTT": 1, b"TTT": 2}


@pytest.mark.parametrize("k", [5, 21, 31, 41])
def test_deep_coverage_counts_every_read(k):
    """One bin has more distinct super-k-mers than are remembered at a time, and most of them repeat."""
    random = Random(k)
    genome = bytes(random.choices(b"ACGT", k=12_000))
    starts = [random.randrange(len(genome) - 100) for _ in range(2_500)]
    sequences = [genome[at : at + 100] for at in starts] + [bytes(random.choices(b"ACGT", k=100_000))]
    counter = KmerCounter(k, canonical=True, table_bytes=1 << 26)
    (batch,) = binned_kmers(pa.array(sequences, pa.binary()), k)
    rows = pa.Table.from_batches(map(counter.rows, counter.count([batch["kmers"]]))).to_pydict()
    assert dict(zip(rows["kmer"], rows["count"], strict=True)) == plain_count(sequences, k)
