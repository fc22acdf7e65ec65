"""Makes seeded random POSIX and MPI-IO calls in two directories, compares each result, and ends by killing every rank.

Arguments: the two directories, the seed, the number of rounds, and the POSIX calls in each.
With no rounds it only compares the files.
"""

# ruff: noqa: PTH102, PTH104, PTH106, PTH108, PTH112, PTH116, PTH123, PTH207 - the calls are the subject
import errno
import os
import random
import signal
import stat
import sys
from contextlib import suppress
from glob import glob

from mpi4py import MPI

WORLD = MPI.COMM_WORLD
NAMES = ["a", "a", "b", "b", "d", "d/a", "d/e", "e"]
FLAGS = [
    os.O_RDONLY,
    os.O_RDWR,
    os.O_RDWR | os.O_CREAT,
    os.O_RDWR | os.O_CREAT | os.O_EXCL,
    os.O_WRONLY | os.O_CREAT | os.O_TRUNC,
    os.O_RDWR | os.O_CREAT | os.O_APPEND,
]
# The last is above the size that is fetched at once.
OFFSETS = [0, 0, 3, 700, 5000, 1_100_000]


class Side:
    """One directory, and this rank's descriptors in it. Its methods are the calls."""

    def __init__(self, top):
        self.top = top
        self.descriptors = []

    def call(self, name, choice):
        self.choice = random.Random(choice)
        try:
            return getattr(self, name)()
        except OSError as error:
            return errno.errorcode[error.errno]

    def path(self):
        return f"{self.top}/{self.choice.choice(NAMES)}"

    def descriptor(self):
        if not self.descriptors:
            self.add(os.open(self.path(), os.O_RDWR | os.O_CREAT, 0o644))
        return self.choice.choice(self.descriptors)

    def add(self, descriptor):
        if stat.S_ISDIR(os.fstat(descriptor).st_mode):
            os.close(descriptor)
            raise OSError(errno.EISDIR, "")
        self.descriptors.append(descriptor)

    def open(self):
        self.add(os.open(self.path(), self.choice.choice(FLAGS), 0o644))

    def dup(self):
        self.add(os.dup(self.descriptor()))

    def close(self):
        self.descriptors.remove(descriptor := self.descriptor())
        os.close(descriptor)

    def write(self):
        return os.write(self.descriptor(), self.choice.randbytes(self.choice.choice([1, 10, 900])))

    def seek(self):
        return os.lseek(self.descriptor(), self.choice.choice(OFFSETS), self.choice.choice([os.SEEK_SET, os.SEEK_END]))

    def read(self):
        return os.read(self.descriptor(), 1000)

    def ftruncate(self):
        os.ftruncate(self.descriptor(), self.choice.choice(OFFSETS))

    def fsync(self):
        os.fsync(self.descriptor())

    def stat(self):
        found = os.stat(self.path())
        return found.st_mode, stat.S_ISREG(found.st_mode) and found.st_size

    def truncate(self):
        os.truncate(self.path(), self.choice.choice(OFFSETS))

    def unlink(self):
        os.unlink(self.path())

    def rename(self):
        os.rename(self.path(), self.path())

    def mkdir(self):
        os.mkdir(self.path(), 0o755)

    def rmdir(self):
        os.rmdir(self.path())

    def glob(self):
        return sorted(path.removeprefix(self.top) for path in glob(f"{self.top}/**", recursive=True))

    def files(self):
        found = {}
        for name in self.glob():
            with suppress(IsADirectoryError), open(self.top + name, "rb") as file:
                found[name] = file.read()
        return self.glob(), found


CALLS = ["open", "write"] * 3 + ["dup", "close", "seek", "seek", "read", "ftruncate", "fsync", "stat"]
CALLS += ["truncate", "unlink", "rename", "rename", "mkdir", "rmdir", "glob"]


def compare(sides, name, choice=0):
    ours, theirs = (side.call(name, choice) for side in sides)
    print(name, choice, str(theirs)[:60], flush=True)
    assert ours == theirs, f"{name} gives {str(ours)[:500]}, and not {str(theirs)[:500]}"


def posix_calls(sides, choices, count):
    rank = choices.randrange(WORLD.size)
    calls = [(choices.choice(CALLS), choices.getrandbits(30)) for _ in range(count)]
    if rank == WORLD.rank:
        for name, choice in calls:
            compare(sides, name, choice)
        for side in sides:
            for descriptor in side.descriptors:
                os.close(descriptor)
            side.descriptors.clear()
    WORLD.Barrier()


def synced_writes(side, name, seed):
    """Give the file, still open."""
    choices = random.Random(seed)
    file = MPI.File.Open(WORLD, f"{side.top}/{name}", MPI.MODE_RDWR | MPI.MODE_CREATE)
    for _ in range(choices.randint(1, 2)):
        data = choices.randbytes(WORLD.size * 50)
        file.Write_at_all(choices.choice(OFFSETS) + WORLD.rank * 50, data[WORLD.rank * 50 :][:50])
        file.Sync()
        WORLD.Barrier()
    return file


def main(ours, theirs, seed, rounds, calls):
    os.umask(0o022)
    sides = [Side(ours), Side(theirs)]
    choices = random.Random(int(seed))
    if WORLD.rank == 0:
        compare(sides, "files")
    WORLD.Barrier()
    for left in reversed(range(int(rounds))):
        posix_calls(sides, choices, int(calls))
        name = choices.choice([name for name in "abcf" if not os.path.isdir(f"{theirs}/{name}")][:2])
        seed = choices.getrandbits(30)
        files = [synced_writes(side, name, seed) for side in sides]
        if not left:
            WORLD.Barrier()
            # The launcher may drop a killed rank's last lines.
            open(f"{theirs}.killed", "w").close()
            os.kill(os.getpid(), signal.SIGKILL)
        for file in files:
            file.Close()
        WORLD.Barrier()


try:
    main(*sys.argv[1:])
except Exception:
    sys.excepthook(*sys.exc_info())
    WORLD.Abort(1)
