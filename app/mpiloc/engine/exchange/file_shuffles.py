"""The shuffles through a directory that all the ranks see, after Kulkarni's Hadoop MapReduce over Lustre (2013).

The files are written while the map runs, and read once all of them are closed.
"""

from abc import ABC, abstractmethod
from array import array
from collections.abc import Iterator
from contextlib import ExitStack, closing
from itertools import accumulate

import pyarrow as pa

from mpiloc.comm.group import Group
from mpiloc.engine.batches import Batches, from_frames, new_frame, to_frame
from mpiloc.engine.exchange.shuffle import Receive
from mpiloc.storage import Location, Writer
from mpiloc.storage.fileobject import open_private


class DirectoryShuffle(ABC):
    """`scratch` is a local directory, for what may have to be sent to HDFS again."""

    def __init__(
        self, group: Group, compression: str | None, receive: Receive, directory: Location, scratch: str | None
    ) -> None:
        self.sent_bytes = 0
        self._group = group
        self._compression = compression
        self._receive = receive
        self._directory = directory
        self._scratch = scratch
        self._files = ExitStack()
        self._begin()

    @abstractmethod
    def send(self, rank: int, batch: pa.RecordBatch) -> None: ...

    def finish(self) -> None:
        self._files.close()
        for batch in self._read():
            self._receive(batch)

    @abstractmethod
    def _begin(self) -> None:
        """Create this mapper's files."""

    @abstractmethod
    def _read(self) -> Batches:
        """Wait for all the mappers, and give this rank's batches. Collective."""

    def _create(self, name: str) -> Writer:
        file = self._directory / name
        return self._files.enter_context(file.fs.create(file.path, replication=1, scratch=self._scratch))

    def _write(self, file: Writer, batch: pa.RecordBatch) -> int:
        frame = to_frame(batch, self._compression)
        file.write(memoryview(frame))
        self.sent_bytes += len(frame)
        return len(frame)

    def _mappers(self) -> list[int]:
        """Each rank begins with its own, so that they do not all read one file at once."""
        return [(self._group.rank + step) % self._group.size for step in range(self._group.size)]


class FilesShuffle(DirectoryShuffle):
    """A file for each mapper and reducer: no index, and no transport."""

    def _begin(self) -> None:
        self._to_rank = [self._create(f"{self._group.rank}-{rank}") for rank in range(self._group.size)]

    def send(self, rank: int, batch: pa.RecordBatch) -> None:
        self._write(self._to_rank[rank], batch)

    def _read(self) -> Batches:
        self._group.barrier()
        for mapper in self._mappers():
            with closing(open_private(self._directory / f"{mapper}-{self._group.rank}")) as file:
                yield from from_frames(pa.PythonFile(file, "r"), file.size)


class _RangesShuffle(DirectoryShuffle):
    """One file for each mapper. A reducer's index is the offset and the length of each of its frames there."""

    @abstractmethod
    def _trade(self, indexes: list[bytes]) -> Iterator[tuple[int, bytes]]:
        """Hand out this mapper's indexes, and give each mapper's index for this rank. Collective."""

    def _begin(self) -> None:
        self._data = self._create(f"{self._group.rank}.data")
        self._indexes = [array("q") for _ in range(self._group.size)]

    def send(self, rank: int, batch: pa.RecordBatch) -> None:
        offset = self.sent_bytes
        self._indexes[rank].extend((offset, self._write(self._data, batch)))

    def _read(self) -> Batches:
        for mapper, index in self._trade([index.tobytes() for index in self._indexes]):
            numbers = array("q", index)
            with closing(open_private(self._directory / f"{mapper}.data")) as file:
                for offset, length in zip(numbers[::2], numbers[1::2], strict=True):
                    file.seek(offset)
                    if file.readinto(frame := new_frame(length)) != length:
                        raise OSError(f"{file.name} is shorter than its index says")
                    yield from from_frames(frame, length)


class IndexedShuffle(_RangesShuffle):
    """The index is a file too: where each reducer's entries begin, and then the entries."""

    def _trade(self, indexes: list[bytes]) -> Iterator[tuple[int, bytes]]:
        starts = array("q", accumulate(map(len, indexes), initial=8 * (len(indexes) + 1)))
        with self._files:
            self._create(f"{self._group.rank}.index").write(b"".join([starts.tobytes(), *indexes]))
        self._group.barrier()
        for mapper in self._mappers():
            with closing(open_private(self._directory / f"{mapper}.index")) as file:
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


FILE_SHUFFLES: dict[str, type[DirectoryShuffle]] = {
    "files": FilesShuffle,
    "indexed": IndexedShuffle,
    "served": ServedShuffle,
}
