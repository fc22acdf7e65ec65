"""The commands for reads and proteins."""

import json
from collections import Counter
from random import Random

import pytest

from tests.support import MPILOC, output_lines, read_counts, run
from tests.unit.test_codecs import bgzf
from tests.unit.test_kmers import plain_count


def write_reads(folder):
    random = Random(1)
    genome = bytes(random.choices(b"ACGT" * 50 + b"acgtN", k=30_000))
    reads = [genome[at : at + 150] for at in random.choices(range(len(genome)), k=3000)]
    (folder / "in").mkdir()
    (folder / "in/genome").write_bytes(b">chr\n" + b"\n".join(genome[at : at + 60] for at in range(0, len(genome), 60)))
    (folder / "in/reads").write_bytes(
        bgzf(b"".join(b"@r\n%s\n+\n%s\n" % (read, b"@" * len(read)) for read in reads), 9000)
    )
    return [genome, *reads]


@pytest.mark.parametrize(
    ("k", "flags"), [(21, ["-n", 3, "--memory", "1MiB"]), (63, ["-n", 2, "--forward", "--checkpoint", "kept"]), (2, [])]
)
def test_kmers_of_fasta_and_fastq(tmp_path, k, flags):
    expected = plain_count(write_reads(tmp_path), k, "--forward" not in flags)
    run(MPILOC, "kmers", "in", "-k", k, "-o", "out", "--min-count", 9, "--histogram", "new/bins", *flags, cwd=tmp_path)
    assert read_counts(tmp_path / "out") == {kmer: count for kmer, count in expected.items() if count >= 9}
    bins = [tuple(map(int, line.split("\t"))) for line in (tmp_path / "new/bins").read_text().splitlines()]
    assert bins == sorted(Counter(expected.values()).items())


@pytest.mark.parametrize(
    ("flags", "phrase"),
    [
        (["--histogram", "in/reads", "--overwrite"], "would replace the input"),
        (["--histogram", "notes"], "notes exists"),
        (["--histogram", "out/bins"], "cannot lie inside the output"),
        (["notes"], "notes is neither FASTA nor FASTQ"),
        (["-k", 64], "up to 63"),
    ],
)
def test_kmers_refuses_before_it_starts(tmp_path, flags, phrase):
    write_reads(tmp_path)
    (tmp_path / "notes").write_text("mine")
    done = run(MPILOC, "kmers", "-k", 5, "-o", "out", "-n", 2, *flags, "in", cwd=tmp_path, status=None)
    assert done.stderr.count(phrase) == 1
    assert (sorted(path.name for path in tmp_path.iterdir()), (tmp_path / "notes").read_text()) == (
        ["in", "notes"],
        "mine",
    )


def test_prosite_as_scanprosite_reads_it(tmp_path):
    (tmp_path / "in").write_text("# two proteins\n>one\nMAAKCM*\n>two\nMARGBK\n")
    (tmp_path / "prosite.dat").write_text(
        "CC   A notice.\n//\nID   GAPPED; PATTERN.\nAC   PS90001;\nPA   A-x(1,3)-\nPA   C.\n//\n"
        "ID   SOME; MATRIX.\nAC   PS50001;\nMA   /GENERAL_SPEC: LENGTH=3;\n//\n"
    )
    command = [
        MPILOC,
        "protein",
        "in",
        "--patterns",
        "prosite.dat",
        "--pattern",
        "R-G-D",
        "-n",
        2,
        "--report",
        "report",
    ]
    assert run(*command, "-o", "ours", cwd=tmp_path).stderr.count("skipped 1 entry") == 1
    assert output_lines(tmp_path / "ours") == [b"one\tPS90001\t2\t5\tAAKC", b"one\tPS90001\t3\t5\tAKC"]
    run(*command, "-o", "theirs", "--scanprosite", cwd=tmp_path)
    assert output_lines(tmp_path / "theirs") == [b"one\tPS90001\t2\t5\tAAKC", b"two\tR-G-D\t3\t5\tRGB"]
    assert json.loads((tmp_path / "report").read_text())["input_bytes"] == (tmp_path / "in").stat().st_size


def test_kmers_of_a_chromosome_on_one_line(tmp_path):
    (tmp_path / "in").write_bytes(b">chr1\n" + b"N" * 70_000_000 + b"ACGTA\n")
    run(MPILOC, "kmers", "in", "-k", 5, "-o", "out", "-n", 2, cwd=tmp_path)
    assert read_counts(tmp_path / "out") == {b"ACGTA": 1}
