import json
import os
import shutil
import tempfile
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import numpy as np
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, rule, run_state_machine_as_test

from tests.support import CHECKOUT, MPILOC, PROGRAMS, SCRIPTS, mpiexec, read_counts, resident, run

MIB = 1 << 20
SIZES = {"a": 1000, "b": 2 * MIB, "c": 3 * MIB + 5}
ROOM = int(4.2 * MIB)


def test_no_history_shows_an_old_byte(tmp_path):
    """Each byte of a file is the number of its version."""
    names = st.sampled_from(list(SIZES))
    ways = st.sampled_from(["job", "file"])
    seen = Counter()

    class History(RuleBasedStateMachine):
        def __init__(self):
            super().__init__()
            self.top = Path(tempfile.mkdtemp(dir=tmp_path))
            self.versions = dict.fromkeys(SIZES, 0)
            for name in SIZES:
                self.rewrite(name, "renamed")

        def read(self, ask, way, name):
            return ask([way, str(self.top / name), str(self.top / "cache"), ROOM])

        def cache_files(self):
            return sorted(path for path in (self.top / "cache").rglob("*") if path.is_file())

        @rule(name=names, how=st.sampled_from(["in place", "renamed"]))
        def rewrite(self, name, how):
            self.versions[name] += 1
            path = self.top / (name if how == "in place" else "new")
            with path.open("r+b" if how == "in place" else "wb") as file:
                file.write(bytes([self.versions[name]]) * SIZES[name])
            os.utime(path, (1000, 1000))
            path.replace(self.top / name)

        @rule(first=names, second=names, way=ways, other_way=ways)
        def read_twice_at_once(self, first, second, way, other_way):
            seen["warm"] += bool(self.cache_files())
            other = pool.submit(self.read, two_ranks, other_way, second)
            assert self.read(one_rank, way, first) == [self.versions[first]]
            assert other.result() == [self.versions[second]]

        @rule(name=names, way=ways)
        def rewrite_while_reading(self, name, way):
            reading = pool.submit(self.read, one_rank, way, name)
            self.rewrite(name, "in place")
            found = reading.result()
            assert "rewritten" in found or set(found) <= {self.versions[name] - 1, self.versions[name]}
            assert self.read(two_ranks, way, name) == [self.versions[name]]

        @rule(name=names, other=names)
        def kill_a_reader_beside_a_job(self, name, other):
            reading = pool.submit(self.read, two_ranks, "job", other)
            self.read(one_rank, "killed_reader", name)
            assert reading.result() == [self.versions[other]]

        @rule(place=st.integers(0, 99), how=st.sampled_from(["flip", "cut", "swap", "remove", "remove all"]))
        def damage(self, place, how):
            if files := self.cache_files():
                seen[how] += 1
                victim, neighbour = files[place % len(files)], files[(place + 1) % len(files)]
                data = victim.read_bytes()
                if how == "flip":
                    victim.write_bytes(data[:-9] + b"\xff" + data[-8:])
                elif how == "cut":
                    victim.write_bytes(data[: len(data) // 2])
                elif how == "swap":
                    victim.write_bytes(neighbour.read_bytes())
                    neighbour.write_bytes(data)
                elif how == "remove":
                    victim.unlink()
                else:
                    shutil.rmtree(victim.parent)

        @invariant()
        def stays_within_its_size(self):
            assert sum(path.stat().st_size for path in self.cache_files()) <= ROOM

        def teardown(self):
            with suppress(FileNotFoundError):
                shutil.rmtree(self.top)

    worker = PROGRAMS / "cache_worker.py"
    with (
        resident([*mpiexec(1), worker]) as one_rank,
        resident([*mpiexec(2), worker]) as two_ranks,
        ThreadPoolExecutor(1) as pool,
    ):
        run_state_machine_as_test(History, settings=settings(max_examples=25, stateful_step_count=20))
    assert seen["warm"] > 10 and len(seen) > 4


def test_the_commands(tmp_path):
    for name, words in (("in/a", 300_000), ("in/b", 10), ("other", 10)):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text("word two\n" * words)

    def mpiloc(*words, **options):
        return run(MPILOC, *words, cwd=tmp_path, env={"MPILOC_CACHE": "cache"}, **options)

    assert (
        mpiloc("cache", "load", "in", "other", "-n", 2).stdout
        == "1 hosts hold 2.6 MiB, of which they had 0 B already\n"
    )
    listed = mpiloc("cache", "list").stdout.splitlines()
    assert [line.split()[-1] for line in listed[:-1]] == [f"{tmp_path}/{name}" for name in ("in/a", "in/b", "other")]
    assert listed[0].startswith("   2.6 MiB on 1 of 1 hosts")
    assert "2.6 MiB cached (100.0%)" in mpiloc("wordcount", "in", "-o", "out", "-n", 2, "--trace=trace").stderr
    assert read_counts(tmp_path / "out") == {b"word": 300_010, b"two": 300_010}
    assert "cached split" in (tmp_path / "trace").read_text()
    (file,) = json.loads(mpiloc("locate", "--json", "in/a").stdout)["files"]
    assert file["blocks"] == [{"offset": 0, "length": 2_700_000, "hosts": [os.uname().nodename]}]
    shutil.rmtree(tmp_path / "in")
    assert mpiloc("cache", "drop", "in", "othe").stdout == "dropped 2.6 MiB from 1 hosts\n"
    assert mpiloc("cache", "drop").stdout == "dropped 90 B from 1 hosts\n"
    assert "no room for 90 B" in mpiloc("cache", "load", "other", "--cache-size=1000").stderr
    assert "needs as many hosts" in mpiloc("cache", "load", "other", "--replication=2", status=1).stderr
    assert "name the cache" in run(MPILOC, "cache", "list", status=1).stderr


def test_an_unmodified_c_program_reads_through_it(tmp_path):
    np.arange(400_000).tofile(tmp_path / "counters")
    run(SCRIPTS / "mpicc", CHECKOUT / "deploy/bench/programs/slab_reader.c", "-o", tmp_path / "reader")
    reports = []
    for _ in range(2):
        run(MPILOC, "exec", "-n", 2, "--cache=cache", "--report=report", "./reader", "counters", cwd=tmp_path)
        reports.append(json.loads((tmp_path / "report").read_text()))
    assert reports[0]["local_bytes"] > 2 * MIB
    assert (reports[1]["local_bytes"], reports[1]["cache_bytes"]) == (0, 3_200_000)
