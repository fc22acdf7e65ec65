import gzip
import json
import sys
from collections import Counter
from random import Random

import pytest

from tests.support import IN_A_TERMINAL, MPILOC, mpiexec, output_lines, read_counts, run

NAMES = ["k=v/a b", "a+b", "a%20b", "50%", "q?#", "größe"]


def write(folder, files):
    for name, data in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(data)


@pytest.mark.parametrize(
    ("files", "arguments", "expected"),
    [
        ({"a": b"\xef\xbb\xbffig fig\n", "b": b"\xef\xbb\xbffig fig\n"}, ["?", "--split-size=1"], {b"fig": 4}),
        ({"a": "ré ré\r\n".encode("utf-16")}, ["a", "--encoding=utf-16"], {"ré".encode(): 2}),
        ({"a.gz": gzip.compress(b"tick\n") * 400, "b": b"tick"}, ["a.gz", "b"], {b"tick": 401}),
        ({"in/a.gz": b"", "in/b.txt": b"", "in/c": b"one\n"}, ["in"], {b"one": 1}),
        ({"in/a.gz": b"", "in/b.txt": b""}, ["in"], {}),
        (
            {"_in/part-0": b"a", "_in/_SUCCESS": b"b", "_in/.part-0.crc": b"c", "_in/_temporary/x": b"d"},
            ["_in"],
            {b"a": 1},
        ),
        ({name: b"w%d" % n for n, name in enumerate(NAMES)}, NAMES, {b"w%d" % n: 1 for n in range(len(NAMES))}),
    ],
)
def test_input_as_users_bring_it(tmp_path, files, arguments, expected):
    write(tmp_path, files)
    run(MPILOC, "wordcount", *arguments, "-o", "out", "-n", 4, cwd=tmp_path)
    assert read_counts(tmp_path / "out") == expected


def test_thousands_of_small_files_with_few_descriptors(tmp_path):
    write(tmp_path, {f"in/{number}": b"w" for number in range(5000)})
    run("sh", "-c", 'ulimit -n 256; exec "$0" wordcount in -o out -n 2', MPILOC, cwd=tmp_path)
    assert read_counts(tmp_path / "out") == {b"w": 5000}


def test_more_distinct_words_than_the_budget_holds(tmp_path):
    words = [b"word-number-%d" % (number % 500_000) for number in range(600_000)]
    write(tmp_path, {"in": b" ".join(words)})
    run(MPILOC, "wordcount", "in", "-o", "out", "-n", 2, "--memory=2MiB", "--spill-dir=.", "--report=r", cwd=tmp_path)
    assert read_counts(tmp_path / "out") == Counter(words)
    assert json.loads((tmp_path / "r").read_text())["spill_bytes"] > 10 << 20


def test_protein_across_lines_and_splits_but_not_records(tmp_path):
    long = b">long a>b\n" + b"ACDEFGHIKL\n" * 30 + b">short\nMW\n"
    write(tmp_path, {"in/a": long, "in/b.gz": gzip.compress(b">p\nWGW\ngwGW\n>q\nGW\n"), "patterns": b"WGW\nKLAC\n"})
    run(
        MPILOC,
        "protein",
        "in",
        "--pattern=KLAC",
        "--patterns=patterns",
        "-o",
        "out",
        "-n",
        3,
        "--split-size=64",
        cwd=tmp_path,
    )
    assert sorted(output_lines(tmp_path / "out")) == sorted(
        [b"long\tKLAC\t%d\t%d\tKLAC" % (start, start + 3) for start in range(9, 290, 10)]
        + [b"p\tWGW\t1\t3\tWGW", b"p\tWGW\t3\t5\tWgw", b"p\tWGW\t5\t7\twGW"]
    )


@pytest.mark.parametrize(("pattern", "phrase"), [("N-{P", "'N-{P', at position 5"), ("RGD", "notes.txt is not FASTA")])
def test_protein_refuses_in_one_line(tmp_path, pattern, phrase):
    write(tmp_path, {"notes.txt": b"RGD\n"})
    done = run(MPILOC, "protein", "notes.txt", "--pattern", pattern, "-o", "out", "-n", 2, cwd=tmp_path, status=1)
    assert phrase in done.stderr
    assert len(done.stderr.splitlines()) == 1


@pytest.mark.parametrize(("ranks", "shuffle"), [(1, "mpi"), (2, "files"), (3, "indexed"), (7, "served")])
def test_teragen_terasort_and_teravalidate(tmp_path, ranks, shuffle):
    run(MPILOC, "teragen", 10_000, "-o", "in", "-n", ranks, cwd=tmp_path)
    run(MPILOC, "terasort", "in", "-o", "out", "-n", 3, "--shuffle", shuffle, "--memory=1MiB", cwd=tmp_path)
    assert "checksum 21555350172850 (0x139abefd74b2)" in run(MPILOC, "teravalidate", "out", cwd=tmp_path).stdout


def test_terasort_orders_unsigned_bytes_and_keeps_payloads(tmp_path):
    records = [Random(number).randbytes(50) + b"\n" * 50 for number in range(3000)]
    write(tmp_path, {"in": b"".join(records), "odd": bytes(150)})
    run(MPILOC, "terasort", "in", "-o", "out", "-n", 3, "--split-size=777", cwd=tmp_path)
    assert b"".join(part.read_bytes() for part in sorted(tmp_path.glob("out/part-*"))) == b"".join(sorted(records))
    assert "3000 records in order" in run(MPILOC, "teravalidate", "out", cwd=tmp_path).stdout
    assert "no multiple of the 100" in run(MPILOC, "terasort", "odd", "-o", "no", cwd=tmp_path, status=1).stderr


@pytest.fixture(scope="module")
def ordered(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tera")
    run(MPILOC, "teragen", 100, "-o", "in", cwd=folder)
    data = (folder / "in/part-00000").read_bytes()
    return sorted(data[at : at + 100] for at in range(0, len(data), 100))


@pytest.mark.parametrize(
    ("damage", "flags", "phrase"),
    [
        (lambda rows: [[rows[1], rows[0], *rows[2:]]], [], "part-0: the record at byte 100 is out of order"),
        (lambda rows: [rows[50:], [], rows[:50]], [], "part-2: the record at byte 0 is out of order"),
        (lambda rows: [rows[1:]], [], "lost or altered"),
        (lambda rows: [[rows[0][:60] + b"!" + rows[0][61:], *rows[1:]]], [], "lost or altered"),
        (lambda rows: [[]], [], "holds no record"),
        (lambda rows: [[]], ["--checksum=0x365ed3f3e1"], "is 233519182817"),
    ],
)
def test_teravalidate_rejects(tmp_path, ordered, damage, flags, phrase):
    write(tmp_path, {f"in/part-{number}": b"".join(rows) for number, rows in enumerate(damage(ordered))})
    assert phrase in run(MPILOC, "teravalidate", "in", "-n", 2, *flags, cwd=tmp_path, status=1).stderr


def test_dfsio_on_lustre_paths_says_once_that_striping_is_off_and_verifies(tmp_path):
    def dfsio(action, status=0):
        flags = ("--files=3", "--size=2500001", "--striping-factor=4", "-n", 2)
        return run(
            MPILOC, "dfsio", action, "lustre:///d", *flags, env={"MPILOC_LUSTRE_ROOT": str(tmp_path)}, status=status
        )

    for done in (dfsio("write"), dfsio("read")):
        figures = {
            name.strip(): float(value) for name, value in (row.split(":") for row in done.stdout.splitlines()[1:])
        }
        assert (figures["Number of files"], figures["Total MBytes processed"]) == (3, 7.153)
        assert 0 < figures["Throughput mb/sec"] <= figures["Average IO rate mb/sec"]
        assert done.stderr.count("striping is off") == 1
    assert "--overwrite" in dfsio("write", 1).stderr
    with (tmp_path / "d/io_data/test_io_2").open("r+b") as file:
        file.seek(2_500_000)
        file.write(b"!")
    assert "test_io_2 does not hold what dfsio wrote" in dfsio("read", 1).stderr


def test_copy_takes_a_trailing_slash_for_a_directory(tmp_path):
    write(tmp_path, {"a": b"bytes"})
    run(MPILOC, "copy", "a", "new/", cwd=tmp_path)
    assert (tmp_path / "new/a").read_bytes() == b"bytes"


def test_file_opens_lustre_paths(tmp_path):
    program = """
import mpiloc
from mpi4py import MPI
info = MPI.Info.Create({"striping_factor": "2", "striping_unit": "1048576"})
fh = mpiloc.File.Open(MPI.COMM_WORLD, "lustre:///f", MPI.MODE_WRONLY | MPI.MODE_CREATE | MPI.MODE_EXCL, info)
fh.Write_ordered(b"ab")
assert fh.Get_blocksize() < 0
fh.Close()
"""
    done = run(*mpiexec(2), "-c", program, env={"MPILOC_LUSTRE_ROOT": str(tmp_path)})
    assert ((tmp_path / "f").read_bytes(), done.stderr.count("MpilocWarning: this mount")) == (b"abab", 1)
    assert "exists" in run(*mpiexec(2), "-c", program, env={"MPILOC_LUSTRE_ROOT": str(tmp_path)}, status=None).stderr


def test_a_planner_of_ones_own_and_the_trace_of_its_job(tmp_path):
    planner = b"def all_to_last(blocks, hosts):\n    return [[]] * (len(hosts) - 1) + [blocks]\n"
    write(tmp_path, {"book": b"to be or not to be", "mine.py": planner})
    job = [MPILOC, "wordcount", "book", "-o", "out", "-n", 2, "--placement=mine:all_to_last", "--split-size=10"]
    assert "would replace" in run(*job, "--trace=book", cwd=tmp_path, status=1).stderr
    assert "cannot both be" in run(*job, "--trace=r", "--report=./r", cwd=tmp_path, status=1).stderr
    run(*job, "--trace=trace", "--report=report", cwd=tmp_path)
    assert read_counts(tmp_path / "out") == {b"to": 2, b"be": 2, b"or": 1, b"not": 1}
    report, trace = (json.loads((tmp_path / name).read_text()) for name in ("report", "trace"))
    assert (report["placement"], [rank["input_bytes"] for rank in report["ranks"]]) == ("mine:all_to_last", [0, 18])
    for rank, own in enumerate(report["ranks"]):
        title, *spans = [event for event in trace["traceEvents"] if event["pid"] == rank + 1]
        phases = {span["name"]: span for span in spans if span["cat"] == "phase"}
        assert title["args"]["name"] == f"rank {rank} on {own['host']}"
        assert [*phases, "total"] == list(own["seconds"]) == ["plan", "map", "shuffle", "reduce", "commit", "total"]
        assert all(abs(span["dur"] - 1e6 * own["seconds"][name]) <= 1 for name, span in phases.items())
    splits, began = [span for span in spans if span["cat"] == "split"], phases["map"]["ts"]
    assert [(span["name"], span["args"]["offset"], span["args"]["local_bytes"]) for span in splits] == [
        ("local split", 0, 10),
        ("local split", 10, 8),
    ]
    assert all(began <= span["ts"] <= span["ts"] + span["dur"] <= began + phases["map"]["dur"] for span in splits)


@pytest.mark.parametrize(
    ("inherited", "launcher"),
    [
        ({"PMI_SIZE": "1", "PMI_RANK": "0", "PMI_FD": "9"}, []),
        ({"PMI_SIZE": "16", "PMI_RANK": "0", "PMI_FD": "9", "SLURM_PTY_PORT": "1"}, []),
        ({"SLURM_PTY_PORT": "1"}, mpiexec(3)[:-1]),
    ],
)
def test_a_shell_that_srun_has_started_is_no_rank_but_may_start_some(tmp_path, inherited, launcher):
    command = [*IN_A_TERMINAL, *launcher, MPILOC, "teragen", 9, "-o", "out", "-n", 3]
    run(sys.executable, *command, cwd=tmp_path, env=inherited)
    assert len(list(tmp_path.glob("out/part-*"))) == 3


def test_only_a_users_planner_makes_a_command_import_pandas(tmp_path):
    (tmp_path / "planner.py").write_text("import pandas\ndef first(blocks, hosts):\n    return [blocks]\n")
    run(MPILOC, "teragen", 10, "-o", "rows", cwd=tmp_path)
    run(MPILOC, "terasort", "rows", "-o", "sorted", "--placement=planner:first", cwd=tmp_path)
    imports = run(MPILOC, "teravalidate", "sorted", cwd=tmp_path, env={"PYTHONPROFILEIMPORTTIME": "1"}).stderr
    assert ("pyarrow.lib" in imports, "pandas.core" in imports) == (True, False)
