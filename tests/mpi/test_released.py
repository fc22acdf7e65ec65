"""What a release offered still stands, and what it wrote still opens. Its examples run in integration/test_docs.py."""

import json
import sys
import tarfile

import pytest

from tests.released import BOOK, RELEASES, make_targets
from tests.support import CHECKOUT, MPILOC, PROGRAMS, mpiexec, read_counts, run

COUNTS = {b"to": 2000, b"be": 2000, b"or": 1000, b"not": 1000}
READ_ALL = """
import json
from mpiloc import *
for source, pair in (
    (lines("output/Tsv"), lambda line: (line.split()[0], int(line.split()[1]))),
    (lines("output/JsonLines"), lambda line: (json.loads(line)["key"], json.loads(line)["value"])),
    (parquet("output/ParquetSink"), lambda row: (row["key"], row["value"])),
):
    print(sorted(Job(map=lambda record: [pair(record)]).run(source).gather()))
"""


@pytest.fixture(params=RELEASES, ids=lambda release: release.name)
def release(request):
    return request.param


def test_names_arguments_flags_and_targets_stay(release):
    now = json.loads(run(sys.executable, PROGRAMS / "interface.py").stdout) | make_targets(CHECKOUT)
    for name, words in json.loads((release / "interface.json").read_text()).items():
        assert {word.removesuffix(" required") for word in words} <= {
            word.removesuffix(" required") for word in now[name]
        }
        assert {word for word in now[name] if word.endswith(" required")} <= set(words), name


def fields(value, path=""):
    if isinstance(value, dict):
        return {field for name, inner in value.items() for field in fields(inner, f"{path}.{name}")} | {path}
    if isinstance(value, list):
        return {field for inner in value for field in fields(inner, f"{path}[]")}
    return {(path, type(value))}


def test_the_report_keeps_its_fields(release, tmp_path):
    (tmp_path / "book").write_text(BOOK)
    run(MPILOC, "wordcount", "book", "-o", "out", "-n", 2, "--report", "report.json", cwd=tmp_path)
    old, new = (json.loads((folder / "report.json").read_text()) for folder in (release, tmp_path))
    assert fields(old) <= fields(new)
    assert (new["format_version"], new["input_bytes"]) == (old["format_version"], old["input_bytes"])


def test_its_output_is_read_and_is_replaced_as_a_jobs(release, tmp_path):
    with tarfile.open(release / "output.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    rows = [("be", 2000), ("not", 1000), ("or", 1000), ("to", 2000)]
    assert run(*mpiexec(1), "-c", READ_ALL, cwd=tmp_path).stdout == f"{rows}\n" * 3
    (tmp_path / "book").write_text(BOOK)
    done = run(MPILOC, "wordcount", "book", "-o", "output/ParquetSink", "--overwrite", "--no-progress", cwd=tmp_path)
    assert (done.stderr, len(list(tmp_path.glob("output/*")))) == ("", 3)
    assert read_counts(tmp_path / "output/ParquetSink") == COUNTS
