"""The shuffles through a directory that all the ranks see, after Kulkarni's Hadoop MapReduce over Lustre (2013)."""

from abc import abstractmethod
from array import array
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing
from itertools import accumulate

import pyarrow as pa

from mpiloc.comm.group import Group
from mpiloc.mapreduce.batches import from_frames, to_frame
from mpiloc.mapreduce.shuffle import Outgoing, Shuffle
from mpiloc.mapreduce.spool import SpillArea
from mpiloc.storage import Writer
from mpiloc.storage.commit import Staging
from mpiloc.storage.fileobject import open_readable


class _DirectoryShuffle(Shuffle):
    def __init__(self, group: Group, compression: str | None, staging: Staging, area: SpillArea) -> None:
        super().__init__(group, compression)
        self._directory, self._scratch = staging.directory, area.directory

    def _create(self, files: ExitStack, name: str) -> Writer:
        file = self._directory / name
        return files.enter_context(file.fs.create(file.path, replication=1, scratch=self._scratch))

    def _write(self, file: Writer, batch: pa.RecordBatch) -> int:
        frame = to_frame(batch, self._compression)
        file.write(memoryview(frame))
        self.sent_bytes += len(frame)
        return len(frame)

    def _mappers(self) -> list[int]:
        """Each rank begins with its own, so that they do not all read one file at once."""
        return [(self._group.rank + step) % self._group.size for step in range(self._group.size)]


class FilesShuffle(_DirectoryShuffle):
    """A file for each mapper and partition: no index, and no transport."""

    def exchange(self, outgoing: Outgoing) -> Iterator[pa.RecordBatch]:
        with ExitStack() as stack:
            files = [self._create(stack, f"{self._group.rank}-{rank}") for rank in range(self._group.size)]
            for rank, batch in outgoing:
                self._write(files[rank], batch)
        self._group.barrier()
        for mapper in self._mappers():
            with closing(open_readable(self._directory / f"{mapper}-{self._group.rank}")) as file:
                yield from from_frames(pa.PythonFile(file, "r"), file.size)


class _RangesShuffle(_DirectoryShuffle):
    """One file for each mapper. A partition's index is the offset and the length of each of its frames there."""

    @abstractmethod
    def _trade(self, indexes: list[bytes]) -> Iterator[tuple[int, bytes]]:
        """Hand out this mapper's indexes, and give each mapper's index of this rank's partition. Collective."""

    def exchange(self, outgoing: Outgoing) -> Iterator[pa.RecordBatch]:
        indexes, offset = [array("q") for _ in range(self._group.size)], 0
        with ExitStack() as stack:
            data = self._create(stack, f"{self._group.rank}.data")
            for rank, batch in outgoing:
                length = self._write(data, batch)
                indexes[rank].extend((offset, length))
                offset += length
        for mapper, index in self._trade([index.tobytes() for index in indexes]):
            numbers = array("q", index)
            with closing(open_readable(self._directory / f"{mapper}.data")) as file:
                for offset, length in zip(numbers[::2], numbers[1::2], strict=True):
                    file.seek(offset)
                    frame = pa.allocate_buffer(length)
                    if file.readinto(frame) != length:
                        raise OSError(f"{file.name} is shorter than its index says")
                    yield from from_frames(frame, length)


class IndexedShuffle(_RangesShuffle):
    """The index is a file too: where each partition's entries begin, and then the entries."""

    def _trade(self, indexes: list[bytes]) -> Iterator[tuple[int, bytes]]:
        starts = array("q", accumulate(map(len, indexes), initial=8 * (len(indexes) + 1)))
        with ExitStack() as stack:
            self._create(stack, f"{self._group.rank}.index").write(b"".join([starts.tobytes(), *indexes]))
        self._group.barrier()
        for mapper in self._mappers():
            with closing(open_readable(self._directory / f"{mapper}.index")) as file:
                file.seek(8 * self._group.rank)
                start, end = array("q", file.read(16) or b"")
                file.seek(start)
                index = file.read(end - start) or b""
            yield mapper, index


class ServedShuffle(_RangesShuffle):
    """The index travels over MPI."""

    def _trade(self, indexes: list[bytes]) -> Iterator[tuple[int, bytes]]:
        served = self._group.exchange(dict(enumerate(indexes)))
        return ((mapper, bytes(served[mapper])) for mapper in self._mappers() if mapper in served)


FILE_SHUFFLES: dict[str, Callable[[Group, str | None, Staging, SpillArea], Shuffle]] = {
    "files": FilesShuffle,
    "indexed": IndexedShuffle,
    "served": ServedShuffle,
}
