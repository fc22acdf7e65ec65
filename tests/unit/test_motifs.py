import re

import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from mpiloc import MpilocError
from mpiloc.apps.prosite import parse_motif
from mpiloc.apps.protein import Matcher, read_patterns
from mpiloc.apps.proteingen import protein_fasta
from mpiloc.kernels.fasta import split_fasta

# Each part in PROSITE's syntax, and as a regular expression.
ATOMS = st.sampled_from([("A", "A"), ("c", "C"), ("x", "."), ("[AG]", "[AG]"), ("{AC}", "[^AC]")])
REPEATS = st.sampled_from([("", ""), ("", ""), ("(2)", "{2}"), ("(0,2)", "{0,2}"), ("(1,3)", "{1,3}")])
STARTS = st.sampled_from([("", ""), ("", ""), ("<", "^"), ("[<G]-", "(?:G|^)")])
ENDS = st.sampled_from([("", ""), (".", ""), (">", "$"), ("-[G>]", "(?:G|$)")])


@st.composite
def motifs(draw):
    elements = draw(st.lists(st.tuples(ATOMS, REPEATS), max_size=3))
    elements.insert(draw(st.integers(0, len(elements))), (draw(ATOMS), ("", "")))
    start, end = draw(STARTS), draw(ENDS)
    return tuple(
        start[side] + glue.join(atom[side] + repeat[side] for atom, repeat in elements) + end[side]
        for side, glue in enumerate(["-", ""])
    )


def hits(patterns, sequences):
    columns = {"id": [b"%d" % n for n in range(len(sequences))], "sequence": [text.encode() for text in sequences]}
    batches = Matcher([parse_motif(pattern) for pattern in patterns])(pa.record_batch(columns))
    return sorted(tuple(row.values()) for batch in batches for row in batch.to_pylist())


@given(st.lists(motifs(), min_size=1, max_size=3, unique=True), st.lists(st.text("ACGWag", max_size=15), min_size=1))
def test_hits_are_those_of_re_under_a_look_ahead(patterns, sequences):
    assert hits([pattern for pattern, _ in patterns], sequences) == sorted(
        (b"%d" % number, pattern.encode(), match.start() + 1, match.end(1), match[1].encode())
        for pattern, expression in patterns
        for number, sequence in enumerate(sequences)
        for match in re.finditer(f"(?=({expression}))", sequence, re.IGNORECASE)
    )


def test_thousands_of_peptides_in_one_pass():
    sequences = [text.decode() for text in split_fasta(b"".join(protein_fasta(100_000, seed=1)))[2].to_pylist()]
    peptides = sorted({text[at : at + 6] for text in sequences for at in range(0, len(text) - 6, 30)})
    assert len(peptides) > 2000
    wanted = set(peptides)
    assert len(hits(peptides, sequences)) == sum(
        text[at : at + 6] in wanted for text in sequences for at in range(len(text))
    )


@pytest.mark.parametrize(
    ("pattern", "position"),
    [("", 1), ("N-{P-[ST]", 5), ("A--G", 3), ("A-", 3), ("x(4,2)", 3), ("A(2", 4), ("[]", 2), ("A-<G", 3), ("R.D", 2),
     ("[G>]-A", 1), ("x(0,3)", 1), ("A-x(99999)", 5), ("Ä", 1)],
)  # fmt: skip
def test_a_bad_pattern_is_refused_with_the_position_of_its_fault(pattern, position):
    with pytest.raises(MpilocError, match=f"at position {position}:"):
        parse_motif(pattern)


def test_a_file_of_patterns(tmp_path):
    (file := tmp_path / "patterns").write_bytes(b"\xef\xbb\xbfRGD \r\n\r\n# sites\r\nN-{P}-[ST]-{P}.")
    assert read_patterns(str(file)) == ["RGD", "N-{P}-[ST]-{P}."]
    file.write_text("RGD\nA-[\n")
    with pytest.raises(MpilocError, match="line 2: bad pattern"):
        read_patterns(str(file))
    file.write_text("RGD", "utf-16")
    with pytest.raises(MpilocError, match="UTF-16"):
        read_patterns(str(file))


def test_the_generator_is_seeded():
    first, again, other = (b"".join(protein_fasta(50_000, seed=seed)) for seed in (1, 1, 2))
    assert first == again != other
    assert 50_000 <= len(first) < 60_000
