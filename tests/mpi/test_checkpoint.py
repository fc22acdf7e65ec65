"""Jobs that are killed, and taken up again."""

import gzip
import json
import shutil
from collections import defaultdict
from pathlib import Path
from random import Random
from statistics import fmean
from tempfile import TemporaryDirectory

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support import MPILOC, PROGRAMS, mpiexec, output_lines, run

# The one float comes early, so a later run may learn of it only from the checkpoint.
PAIRS = [("half", 0.5), *((f"key{Random(number).randrange(300)}", number) for number in range(2999))]
SMALL = {"split_size": 700, "memory": "1MiB"}


def write_input(folder):
    text = [f"{key} {value}\n".encode() for key, value in PAIRS]
    (folder / "in").mkdir()
    (folder / "in/a").write_bytes(b"".join(text[:2900]))
    (folder / "in/b.gz").write_bytes(gzip.compress(b"".join(text[2900:])))
    shutil.copy(PROGRAMS / "killed_job.py", folder)


def attempt(folder, kind, ranks, *words, kill=None, pause=0.1, **options):
    env = {"OPTIONS": json.dumps(SMALL | options), "KILL": kill or "", "PAUSE": str(pause)}
    command = [*mpiexec(ranks), "killed_job.py", kind, "in", "out", *words]
    return run(*command, cwd=folder, env=env, status=None if kill else 0)


def expected(kind, pairs=PAIRS):
    groups = defaultdict(list)
    for key, value in [*pairs, ("extra", 1)]:
        groups[key].append(value)
    if kind in ("map", "sort", "routed"):
        return sorted((key, value) for key, values in groups.items() for value in values)
    reduce = {"mean": fmean, "sum": lambda values: float(sum(values)), "function": sum}[kind]
    return sorted((key, reduce(values)) for key, values in groups.items())


def finished(folder, kind, pairs=PAIRS):
    """Check the output, and give the share of the input that the checkpoint has spared."""
    rows = [(key, json.loads(value)) for key, value in (line.decode().split() for line in output_lines(folder / "out"))]
    assert repr(sorted(rows)) == repr(expected(kind, pairs))
    assert kind not in ("sort", "mean") or [key for key, _ in rows] == sorted(key for key, _ in rows)
    report, size = json.loads((folder / "report.json").read_text()), sum(f.stat().st_size for f in folder.glob("in/*"))
    assert report["counters"] == dict.fromkeys(["lines", "routed"][: 1 + (kind == "routed")], len(pairs) + 1)
    assert report["input_bytes"] + report["restored_bytes"] == size
    assert list((folder / "kept").iterdir()) == []
    return report["restored_bytes"] / size


KILLS = st.tuples(st.integers(1, 4), st.integers(0, 3), st.floats(0, 1), st.sampled_from([0, 0.05]))


@settings(max_examples=15)
@given(
    st.sampled_from(["map", "sort", "mean", "sum", "function"]),
    st.lists(KILLS, min_size=1, max_size=3),
    st.integers(1, 4),
    st.sampled_from([{}, {"shuffle": "indexed", "compress": "lz4"}, {"placement": "blind", "split_size": 333}]),
)
def test_a_job_that_is_killed_anywhere_and_resumed_on_any_ranks_is_exact(kind, kills, last_ranks, last_options):
    with TemporaryDirectory() as name:
        write_input(folder := Path(name))
        for ranks, victim, share, pause in kills:
            env = {"KILL": f"{victim % ranks},{int(share * 2000 / ranks)}", "PAUSE": str(pause)}
            command = [*mpiexec(ranks), "killed_job.py", kind, "in", "out"]
            # What is left may be too little to reach the point of the kill.
            if not run(*command, cwd=folder, env=env | {"OPTIONS": json.dumps(SMALL)}, status=...).returncode:
                break
        else:
            attempt(folder, kind, last_ranks, **last_options)
        finished(folder, kind)


@pytest.fixture
def killed(tmp_path):
    """After a run that had mapped nine tenths."""
    write_input(tmp_path)
    attempt(tmp_path, "sum", 1, kill="0,2700")
    return tmp_path


def test_only_the_rest_is_mapped_again(killed):
    (state,) = killed.glob("kept/*/*.state")
    assert state.parent.stat().st_mode & 0o777 == 0o700
    (killed / "planner.py").write_text("def last(blocks, hosts):\n    return [[], [], blocks]\n")
    assert "the checkpoint spared" in attempt(killed, "sum", 3, placement="planner:last", memory="2MiB").stderr
    assert finished(killed, "sum") > 2 / 3


def test_what_a_partitioner_counts_is_not_counted_twice(tmp_path):
    write_input(tmp_path)
    attempt(tmp_path, "routed", 1, kill="0,2700")
    attempt(tmp_path, "routed", 2)
    assert finished(tmp_path, "routed") > 2 / 3


def test_a_changed_input_is_noticed(killed):
    text = (killed / "in/a").read_bytes()
    (killed / "in/a").write_bytes(text.replace(b"half", b"HALF"))
    assert "the input has changed" in attempt(killed, "sum", 2).stderr
    assert finished(killed, "sum", [("HALF", 0.5), *PAIRS[1:]]) == 0


def test_a_changed_script_is_noticed(killed):
    with (killed / "killed_job.py").open("a") as script:
        script.write("print()\n")
    assert "the program, or its arguments, has changed" in attempt(killed, "sum", 2).stderr
    assert finished(killed, "sum") == 0


def test_a_changed_argument_is_noticed(killed):
    assert "the program, or its arguments, has changed" in attempt(killed, "sum", 2, "!").stderr
    assert all(b"!" in line for line in output_lines(killed / "out"))


@pytest.mark.parametrize("damage", ["flip", "truncate", "remove"])
def test_a_damaged_checkpoint_costs_only_its_work(tmp_path, damage):
    write_input(tmp_path)
    attempt(tmp_path, "sort", 1, kill="0,2700")
    file = min(tmp_path.glob("kept/*/*.rows"))
    data = file.read_bytes()
    file.unlink()
    if damage != "remove":
        file.write_bytes(data[:-1] if damage == "truncate" else data[:999] + bytes([data[999] ^ 1]) + data[1000:])
    attempt(tmp_path, "sort", 2)
    assert finished(tmp_path, "sort") == 0


def test_a_command_is_taken_up_with_other_settings_but_not_with_other_patterns(tmp_path):
    (tmp_path / "in").write_text("".join(f">s{number}\nARGDK\n" for number in range(2000)) + ">bad\nA!\n")
    command = [MPILOC, "protein", "in", "-o", "out", "--checkpoint", "kept", "--split-size", 1000, "--trace", "trace"]

    def failed_states(*flags):
        done = run(*command, *flags, cwd=tmp_path, status=None)
        assert "is not FASTA" in done.stderr
        return {file.name for file in tmp_path.glob("kept/*/*.state")}, done.stderr

    first, _ = failed_states("--pattern", "RGD")
    second, messages = failed_states("--pattern", "RGD", "--memory", "64MiB", "-n", 2)
    assert first & second
    assert "changed" not in messages
    third, messages = failed_states("--pattern", "RGE")
    assert third.isdisjoint(second)
    assert "changed" in messages


def test_a_checkpoint_inside_the_output_is_refused(tmp_path):
    (tmp_path / "in").write_text("a\n")
    done = run(MPILOC, "wordcount", "in", "-o", "out", "--checkpoint", "out/kept", cwd=tmp_path, status=1)
    assert "cannot lie inside the output" in done.stderr
    assert [path.name for path in tmp_path.iterdir()] == ["in"]


JOINED = """
import os, time
from mpiloc import SUM, Job, csv, join, tsv
def rows(batch):
    if batch["n"][-1].as_py() > 2700 and os.path.exists("kill"):
        time.sleep(0.1)
        os.kill(os.getpid(), 9)
    return batch
sales = join(csv("sales.csv"), csv("shops.csv"), "shop", how="left")
job = Job(map_batch=rows, by="town", reduce=SUM("n"), code_version="1")
job.run(sales, tsv("out"), checkpoint="kept", split_size=700, overwrite=True)
"""


@pytest.mark.parametrize("town", ["Ely", "York"])
def test_a_broadcast_join_is_taken_up_unless_its_small_side_has_changed(tmp_path, town):
    (tmp_path / "sales.csv").write_text("shop,n\n" + "".join(f"{n % 2},{n}\n" for n in range(3000)))
    (tmp_path / "shops.csv").write_text("shop,town\n1,Ely\n")
    (tmp_path / "kill").touch()
    run(*mpiexec(1), "-c", JOINED, cwd=tmp_path, status=None)
    (tmp_path / "kill").unlink()
    if town != "Ely":
        (tmp_path / "shops.csv").write_text(f"shop,town\n1,{town}\n")
    assert ("the checkpoint spared" in run(*mpiexec(3), "-c", JOINED, cwd=tmp_path).stderr) == (town == "Ely")
    totals = [f"\t{sum(range(0, 3000, 2))}", f"{town}\t{sum(range(1, 3000, 2))}"]
    assert sorted(line.decode().rstrip() for line in output_lines(tmp_path / "out")) == totals
