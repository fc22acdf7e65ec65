"""Checks of the POSIX calls on `hdfs:` names, for any file system that has such names.

A subclass has a fixture `site`, which gives a `Site`, and the differential test's `SEEDS` and `CALLS` in each round.
"""

import shlex
import uuid
from collections.abc import Callable
from typing import NamedTuple

import pytest


class Site(NamedTuple):
    # Runs a command line in a working directory that all the ranks see, and that has `programs`.
    sh: Callable
    # A directory's URL.
    top: str

    def run(self, line, *, ranks=1, status=0):
        """Run a line of bash in each rank."""
        return self.sh(f"mpiloc exec -n {ranks} bash -ec {shlex.quote(line)}", status=status)

    def python(self, code, *arguments, ranks=1, status=0):
        return self.sh(f"mpiloc exec -n {ranks} python -c {shlex.join([code, *arguments])}", status=status)

    def content(self, url):
        """Read a file without libmpiloc."""
        return self.sh(f"mpiloc cat {url}").stdout


SCRIPT = """
mkdir -p $1/a/b
echo one >$1/a/f
(echo two; /bin/echo three) >>$1/a/f
cat <$1/a/f >$1/a/g
seq 300000 >$1/large
cp -r $1/a $1/c
mv $1/c/g $1/c/b/h
sed -i s/one/1/ $1/c/f
touch $1/empty
touch -d @1000000000 $1/a/f
cp -p $1/a/f $1/c/old
stat -c %Y $1/c/old
cd $1
find . -type f -printf '%p %s %m\\n' | sort
cat c/f c/*/h
tail -n 1 large
wc -l <large
rm -r a c/b
ls -A . c
"""

WRITERS = """
import os, sys
from mpi4py import MPI
world, top = MPI.COMM_WORLD, sys.argv[1]
shared = os.open(f"{top}/shared", os.O_WRONLY | os.O_CREAT)
log = open(f"{top}/log", "a")
world.Barrier()
for offset in (world.rank, world.rank + 3, 2_000_000 + world.rank):
    os.pwrite(shared, b"%d" % world.rank, offset)
print(world.rank, file=log)
os.close(shared)
log.close()
wins = [0, 0]
for kind, claim in enumerate([lambda: os.mkdir(f"{top}/lock"), lambda: open(f"{top}/first", "x")]):
    world.Barrier()
    try:
        claim()
        wins[kind] = 1
    except FileExistsError:
        pass
print(*[world.allreduce(each) for each in wins])
"""

KILLED = """
import os, signal, sys
from pathlib import Path
file = os.open(sys.argv[1], os.O_WRONLY | os.O_CREAT)
os.write(file, b"synced")
os.fsync(file)
os.write(file, b" written")
if sys.argv[2] == "host":
    session = os.environ["_MPILOC_SESSION"].encode()
    for words in Path("/proc").glob("[0-9]*/cmdline"):
        try:
            if session in words.read_bytes().split(b"\\0"):
                os.kill(int(words.parent.name), signal.SIGKILL)
        except OSError:
            pass
os.kill(os.getpid(), signal.SIGKILL)
"""

LIMITED = """
import errno, mmap, os, sys
with open(sys.argv[1], "r+b") as file:
    print(file.read(3), file.seek(-8, os.SEEK_END), file.read())
    for call in (lambda: mmap.mmap(file.fileno(), 0), lambda: os.pwrite(file.fileno(), b"x", 0)):
        try:
            call()
        except OSError as error:
            print(errno.errorcode[error.errno])
"""

MEMMAP = """
import sys
import numpy as np
np.save(sys.argv[1], np.arange(300_000))
values = np.load(sys.argv[1], mmap_mode="r+")
values[::1000] = -1
"""


class PosixChecks:
    @pytest.fixture
    def flags(self):
        return "-O2 -D_FORTIFY_SOURCE=2 -D_FILE_OFFSET_BITS=64"

    @pytest.fixture
    def local(self, site):
        """A new directory's name in the working directory. No `hdfs:` name may have come to lie there."""
        name = f"t{uuid.uuid4().hex[:8]}"
        yield name
        assert site.sh("find . -maxdepth 2 -name 'hdfs:*' -o -name 'viewfs:*' -prune").stdout == ""

    @pytest.fixture
    def folder(self, site, local):
        site.sh(f"mkdir {local} && mpiloc mkdir -p {site.top}/{local}")
        return f"{site.top}/{local}"

    def test_calls_from_c_give_what_they_give_on_a_posix_path(self, site, folder, local, flags):
        program = f"./{local}.out"
        site.sh(f"gcc -Wall -Werror {flags} programs/pmpi/posix_calls.c -o {program}")
        ours = site.sh(f"mpiloc exec -n 1 {program} {folder}")
        assert (ours.stdout, ours.stderr) == (site.sh(f"{program} {local}").stdout, "")
        assert "'one two three'" in ours.stdout
        site.run(f"diff -r {folder} {local}")
        assert [site.content(f"{folder}/{name}") for name in ("mapped", "unclosed")] == ["mapped", "buffered"]

    def test_a_shell_script_leaves_what_it_leaves_on_a_posix_path(self, site, local):
        ours = site.run(f"set -- {site.top}/{local}; {SCRIPT}")
        assert (ours.stdout, ours.stderr) == (site.run(f"set -- {local}; {SCRIPT}").stdout, "")
        assert site.content(f"{site.top}/{local}/c/f") == "1\ntwo\nthree\n"

    def test_a_restart_finds_its_checkpoint_and_a_shorter_file_has_no_old_tail(self, site, folder, local):
        site.sh(f"mpicc -Wall -Werror programs/pmpi/restart.c -o {local}/restart")
        for step, (way, ranks) in enumerate([("stat", 1), ("open", 3), ("glob", 2), ("stat", 1)], 1):
            site.sh(f"mpiloc exec -n {ranks} {local}/restart {folder} {way}")
            assert site.content(f"{folder}/state") == f"step 0{step}\n{'abc'[:ranks]}"

    def test_a_header_by_fopen_meets_the_body_of_an_open_mpi_file(self, site, folder, local):
        site.sh(f"mpicc -Wall -Werror programs/pmpi/header_and_body.c -o {local}/program")
        for mode in ("r+", "w"):
            site.sh(f"mpiloc exec -n 2 {local}/program {folder}/f {mode}")
            assert site.run(f"cat {folder}/f; ls -A {folder}; echo old tail >>{folder}/f").stdout == "headAAAABBBBf\n"

    def test_ranks_keep_each_others_bytes_and_lines_and_only_one_creates(self, site, folder):
        assert site.python(WRITERS, folder, ranks=3).stdout.replace("\n", "").replace(" ", "") == "11" * 3
        assert site.content(f"{folder}/shared") == "012012".ljust(2_000_000, "\0") + "012"
        assert sorted(site.content(f"{folder}/log").split()) == ["0", "1", "2"]

    @pytest.mark.parametrize(("victim", "left"), [("rank", "synced written"), ("host", "synced")])
    def test_a_kill_loses_nothing_that_was_synced(self, site, folder, victim, left):
        site.python(KILLED, f"{folder}/f", victim, status=None)
        assert site.content(f"{folder}/f") == left

    def test_a_file_above_the_limit_is_read_without_a_copy_and_refuses_one(self, site, folder):
        limited = f"MPILOC_COPY_LIMIT=2MiB python -c {shlex.quote(LIMITED)} {folder}/f"
        done = site.run(f"seq 400000 >{folder}/f; {limited}", status=1)
        assert done.stdout.splitlines() == [r"b'1\n2' 2688887 b'\n400000\n'", "EFBIG", "EFBIG"]
        assert "has 2.6 MiB: use MPI-IO, or raise MPILOC_COPY_LIMIT above 2.0 MiB" in done.stderr

    @pytest.mark.parametrize("ending", ["exec 3>&-", ":", "exec 3>&-; exec true"], ids=["close", "exit", "exec"])
    def test_a_publication_that_fails_fails_the_program(self, site, folder, ending):
        done = site.run(
            f"exec 3>{folder}/f; echo lost >&3; mpiloc rm --skip-trash {folder}/f; {ending}; exit 0", status=1
        )
        assert "is dropped" in done.stderr
        assert "removed or renamed the file while it was open" in done.stderr

    def test_numpy_maps_a_file(self, site, folder, local):
        site.python(MEMMAP, f"{folder}/a.npy")
        site.run(f"python -c {shlex.quote(MEMMAP)} {local}/a.npy; cmp {local}/a.npy {folder}/a.npy")

    def test_random_calls_syncs_and_kills_leave_the_same_files(self, site, folder, local):
        program = f"mpiloc exec -n 2 programs/posix_differential.py {folder} {local}"
        for seed in self.SEEDS:
            done = site.sh(f"{program} {seed} 2 {self.CALLS}", status=None)
            assert site.sh(f"rm {local}.killed && echo killed || :").stdout, done.stdout + done.stderr
        assert site.sh(f"{program} 0 0 0").stdout.startswith("files")
