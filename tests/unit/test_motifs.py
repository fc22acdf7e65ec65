import re
from random import Random

import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from mpiloc import MpilocError, MpilocWarning
from mpiloc.apps.pattern_files import Pattern, read_patterns
from mpiloc.apps.prosite import parse_motif
from mpiloc.apps.protein import Matcher
from mpiloc.apps.proteingen import protein_fasta
from mpiloc.kernels.fasta import split_fasta

pytestmark = pytest.mark.usefixtures("each_path")

# Each part in PROSITE's syntax, and as a regular expression.
ATOMS = st.sampled_from([("A", "A"), ("c", "C"), ("x", "."), ("[AG]", "[AG]"), ("{AC}", "[^AC]"), ("J", "J")])
REPEATS = st.sampled_from([("", ""), ("", ""), ("(2)", "{2}"), ("(0,2)", "{0,2}"), ("(1,3)", "{1,3}")])
STARS = st.sampled_from([(("x", "."), ("*", "*")), (("{C}", "[^C]"), ("*", "*"))])
STARTS = st.sampled_from([("", ""), ("", ""), ("<", "^"), ("[<G]-", "(?:G|^)")])
ENDS = st.sampled_from([("", ""), (".", ""), (">", "$"), ("-[G>]", "(?:G|$)")])


@st.composite
def motifs(draw):
    elements = draw(st.lists(st.tuples(ATOMS, REPEATS), max_size=4))
    elements.insert(draw(st.integers(0, len(elements))), (draw(ATOMS), ("", "")))
    elements[-1:-1] = draw(st.lists(STARS, max_size=1))
    start, end = draw(STARTS), draw(ENDS)
    return tuple(
        start[side] + glue.join(atom[side] + repeat[side] for atom, repeat in elements) + end[side]
        for side, glue in enumerate(["-", ""])
    )


def hits(patterns, sequences, scanprosite=False):
    ids = [b"%d" % number for number in range(-1, len(sequences))]
    records = pa.record_batch({"id": ids, "sequence": [text.encode() for text in ["ACG", *sequences]]})[1:]
    batches = Matcher(list(map(Pattern, patterns, patterns)), scanprosite=scanprosite)(records)
    return sorted(tuple(row.values()) for batch in batches for row in batch.to_pylist())


def hits_of_re(patterns, sequences):
    return sorted(
        (b"%d" % number, pattern.encode(), match.start() + 1, match.end(1), match[1].encode())
        for pattern, expression in patterns
        for number, sequence in enumerate(sequences)
        for match in re.finditer(f"(?=({expression}))", sequence.rstrip("*"), re.IGNORECASE)
    )


@given(st.lists(motifs(), min_size=1, max_size=3, unique=True), st.lists(st.text("ACGWag*-", max_size=15), min_size=1))
def test_hits_are_those_of_re_under_a_look_ahead(patterns, sequences):
    texts, expected = [pattern for pattern, _ in patterns], hits_of_re(patterns, sequences)
    assert hits(texts, sequences) == expected
    outermost = [
        hit for hit in expected if not any(at[:2] == hit[:2] and at[2] < hit[2] <= hit[3] <= at[3] for at in expected)
    ]
    assert hits(texts, sequences, scanprosite=True) == outermost


def test_long_sequences_and_wide_motifs():
    random = Random(1)
    sequences = ["".join(random.choices("AACCGGW", k=size)) for size in (8190, 0, 5, 30_000, 8192)]
    patterns = ["W-x(300)-W-W", "W-W-x(250,260)-[AW](3)", "A-x(0,2)-C", "<x(2,900)-W-W", "W-x(70)-W-x(70)-W-x(0,9)-G"]
    # Enough of them for the index of words.
    patterns += [f"G-x(1,2)-{'-'.join(random.choices('ACGW', k=6))}-x-[CG]" for _ in range(220)]
    expressions = {pattern: pattern.translate(str.maketrans("x()<", ".{}^", "-")) for pattern in patterns}
    assert hits(list(expressions), sequences) == hits_of_re(expressions.items(), sequences)


@pytest.mark.parametrize(
    ("pattern", "sequence", "ours", "theirs"),
    [
        ("S-K-L>", "MAASKL*", [(4, 6)], [(4, 6)]),
        ("N-{P}-[ST]-{P}", "MANAS*", [], []),
        ("KL*", "MAASKL*", [(5, 7)], [(5, 7)]),
        ("S-K-[LM]*", "MSKASKL*", [(5, 8)], [(5, 8)]),
        ("<{C}*>", "MAK", [(1, 3)], [(1, 3)]),
        ("<{C}*>", "MCK", [], []),
        ("<{C}*>", "*", [], []),
        ("A-x(1,3)-C", "MAAKCM", [(2, 5), (3, 5)], [(2, 5)]),
        ("R-G-D", "MARGBK", [], [(3, 5)]),
        ("Z-{N}", "EBZN", [], [(1, 2)]),
        ("A-{B}", "ADAK", [(1, 2), (3, 4)], [(3, 4)]),
        ("M" + "-x(0,100)" * 5 + "-W", "M" + "A" * 5 + "W" + "A" * 1000, [(1, 7)], [(1, 7)]),
        ("M" + "-x(0,1000)" * 50 + "-W", "MW" + "A" * 30_000, [(1, 2)], [(1, 2)]),
    ],
    ids=lambda value: str(value)[:20],
)
def test_stops_stars_and_scanprosites_rules(pattern, sequence, ours, theirs):
    for scanprosite, expected in ((False, ours), (True, theirs)):
        assert [hit[2:4] for hit in hits([pattern], [sequence], scanprosite)] == expected


def test_thousands_of_peptides_in_one_pass():
    sequences = [text.decode() for text in split_fasta(b"".join(protein_fasta(100_000, seed=1)))[2].to_pylist()]
    peptides = sorted({text[at : at + 6] for text in sequences for at in range(0, len(text) - 6, 30)})
    assert len(peptides) > 2000
    wanted = set(peptides)
    assert len(hits(peptides, sequences)) == sum(
        text[at : at + 6] in wanted for text in sequences for at in range(len(text))
    )
    (ambiguous,) = (hit[1] for hit in hits([*peptides, "WWNQWW"], ["WWBZWW", "WWDQWW"], scanprosite=True))
    assert ambiguous == b"WWNQWW"


@pytest.mark.parametrize(
    ("pattern", "position"),
    [("", 1), ("N-{P-[ST]", 5), ("A--G", 3), ("A-", 3), ("x(4,2)", 3), ("A(2", 4), ("[]", 2), ("A-<G", 3), ("R.D", 2),
     ("[G>]-A", 1), ("x(0,3)", 1), ("A-x(99999)", 5), ("Ä", 1), ("RG\udce9", 3)],
)  # fmt: skip
def test_a_bad_pattern_is_refused_with_the_position_of_its_fault(pattern, position):
    with pytest.raises(MpilocError, match=f"at position {position}:"):
        parse_motif(pattern)


ENTRY = "ID   ASN_GLYCOSYLATION; PATTERN.\nAC   PS00001;\nDE   A site # or so.\nPA   N-{P}-\nPA   [ST]-{P}.\nCC\n//\n"
PROFILE = "ID   A_DOMAIN; MATRIX.\nAC   PS50001;\nMA   /GENERAL_SPEC: LENGTH=3;\n//\n"


def test_a_file_of_patterns(tmp_path):
    text = "\ufeffRGD \n\n# sites\nCC\nA-x(2, 4)-C # zinc\nPS00016\tR-G-D\nP_2  KDEL>\n"
    text += f"{PROFILE}{ENTRY}{PROFILE}a b\tW\t# c"
    (file := tmp_path / "patterns").write_text(text, newline="\r\n")
    with pytest.warns(MpilocWarning, match="skipped 2 entries"):
        assert read_patterns(str(file)) == [
            ("RGD", "RGD"),
            ("CC", "CC"),
            ("A-x(2, 4)-C", "A-x(2, 4)-C"),
            ("PS00016", "R-G-D"),
            ("P_2", "KDEL>"),
            ("PS00001", "N-{P}-[ST]-{P}."),
            ("a b", "W"),
        ]


@pytest.mark.parametrize(
    ("data", "phrase"),
    [
        (b"RGD\nA-[\n", "line 2: bad pattern"),
        ("RGD".encode("utf-16"), "UTF-16"),
        (b"RGD KDEL", "a name goes first"),
        (b"C-x(2)-C\tzinc", "a name goes first"),
        (ENTRY[: ENTRY.index("-{P}.")].encode(), "line 1: the entry PS00001 is cut short"),
        ((ENTRY[:-3] + ENTRY).encode(), "has no //"),
        (ENTRY[:-3].encode() + b"KDEL\n", "has no // before 'KDEL'"),
    ],
)
def test_a_bad_file_of_patterns(tmp_path, data, phrase):
    (file := tmp_path / "patterns").write_bytes(data)
    with pytest.raises(MpilocError, match=phrase):
        read_patterns(str(file))


def test_the_generator_is_seeded():
    first, again, other = (b"".join(protein_fasta(50_000, seed=seed)) for seed in (1, 1, 2))
    assert first == again != other
    assert 50_000 <= len(first) < 60_000
