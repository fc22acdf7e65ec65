"""TestDFSIO: each task writes or reads one whole file, and is timed from its open to its close."""

import errno
import time
from collections.abc import Iterator
from contextlib import closing
from statistics import fmean, pstdev
from typing import Any

import numpy as np
import pyarrow as pa
from mpi4py import MPI

from mpiloc import Format, Job, MpilocError, Result, SplitFile
from mpiloc.comm.group import Group
from mpiloc.engine.options import Options
from mpiloc.kernels.extents import Ints
from mpiloc.sizes import MIB
from mpiloc.storage import Location, StoredFile
from mpiloc.storage.commit import claim_file, writing

_WORDS = np.arange(MIB // 8, dtype=np.int64)


def write(directory: str, files: int, size: int, **options: Any) -> dict[str, float]:
    """Collective."""
    settings = Options(**options)
    _check_size(size)

    def prepare() -> Location:
        folder = Location.parse(directory) / "io_data"
        if folder.find() and not settings.overwrite:
            raise FileExistsError(errno.EEXIST, "The files exist; --overwrite replaces them", str(folder))
        folder.fs.makedirs(folder.path)
        folder.fs.set_striping(folder.path, settings.striping)
        return folder

    def write_one(number: int) -> Iterator[float]:
        if not folder.find():
            raise MpilocError(f"this host does not see {folder}: it must be on a shared file system")
        began = time.perf_counter()
        with writing(claim_file(folder / f"test_io_{number}"), replication=settings.replication) as file:
            for offset in range(0, size, MIB):
                file.write(_content(number, offset).data.cast("B")[: size - offset])
            if can_sync:
                file.sync()
        yield time.perf_counter() - began

    with closing(Group(MPI.COMM_WORLD)) as group:
        folder = group.from_root(prepare)
        can_sync = group.from_root(lambda: folder.fs.can_sync(folder.path))
    return _figures(Job(map=write_one).run(Result.of(range(group.rank, files, group.size)), **options), size)


def read(directory: str, files: int, size: int, **options: Any) -> dict[str, float]:
    """Collective."""
    _check_size(size)
    paths = [f"{directory.rstrip('/')}/io_data/test_io_{number}" for number in range(files)]
    return _figures(Job().run(_Verified(*paths, size=size), **options), size)


class _Verified(Format):
    """Gives one row for each file: the seconds that it took."""

    def __init__(self, *paths: str, size: int) -> None:
        super().__init__(*paths)
        self._size = size

    def is_splittable(self, file: StoredFile) -> bool:
        return False

    def check(self, file: StoredFile) -> None:
        if file.size < self._size:
            raise MpilocError(f"{file.url} has only {file.size} bytes: run dfsio write with this --size first")

    def read(self, split: SplitFile) -> Iterator[pa.RecordBatch]:
        began = time.perf_counter()
        number = int(split.name.rpartition("_")[2])
        split.claim(0, self._size)
        for offset in range(0, self._size, MIB):
            expected = _content(number, offset)
            found = expected.copy()
            split.readinto(found.data.cast("B")[: self._size - offset])
            if not np.array_equal(found, expected):
                raise MpilocError(f"{split.name} does not hold what dfsio wrote, in the MiB at byte {offset}")
        yield pa.record_batch({"seconds": [time.perf_counter() - began]})


def _check_size(size: int) -> None:
    if size < 1:
        raise MpilocError("--size must be at least 1 byte")


def _content(number: int, offset: int) -> Ints:
    """Each word holds its own place and its file's number, so that a misplaced piece shows."""
    return _WORDS + (offset // 8 + ((number + 1) % (1 << 20) << 42))


def _figures(tasks: Result, size: int) -> dict[str, float]:
    """In TestDFSIO's words and units, where MB is MiB."""
    seconds = tasks.gather(everywhere=True)
    megabytes = size / MIB
    rates = [megabytes / each for each in seconds]
    return {
        "Number of files": len(seconds),
        "Total MBytes processed": megabytes * len(seconds),
        "Throughput mb/sec": megabytes * len(seconds) / sum(seconds),
        "Average IO rate mb/sec": fmean(rates),
        "IO rate std deviation": pstdev(rates),
        "Test exec time sec": tasks.report.seconds["total"],
        "Aggregate rate mb/sec": megabytes * len(seconds) / tasks.report.seconds["map"],
    }
