"""Data sieving: extents that lie close together are read as one stream, a buffer at a time, and picked out of it."""

from mpiloc.file.usage import usage
from mpiloc.file.views.view import View
from mpiloc.kernels.extents import Extents
from mpiloc.sizes import KIB
from mpiloc.storage import Reader
from mpiloc.storage.fileobject import ReadAhead

# Reading so much in vain takes about as long as a new request to a DataNode.
WIDEST_GAP = 256 * KIB


class Sieve:
    """For one thread at a time. All that is asked for must lie before the file's end."""

    def __init__(self, reader: Reader) -> None:
        self._reader = reader
        self._read_ahead = ReadAhead()

    def read(self, view: View, position: int, data: memoryview, buffer_size: int) -> None:
        if view.is_contiguous:
            self.read_range(view.offset_of(position), data)
            return
        for extents in view.extents(position, len(data)):
            for run in extents.runs(WIDEST_GAP):
                self._read_run(run, data[: run.total], max(buffer_size, 4 * KIB))
                data = data[run.total :]

    def read_range(self, offset: int, into: memoryview, read_ahead_end: int = 0) -> None:
        if into:
            count = self._reader.read_into(
                offset, into, max(read_ahead_end, self._read_ahead.read_ahead_end(offset, len(into)))
            )
            usage.local_bytes += count.local
            usage.remote_bytes += count.remote
            usage.cache_bytes += count.cached

    def close(self) -> None:
        self._reader.close()

    def _read_run(self, run: Extents, data: memoryview, buffer_size: int) -> None:
        start = int(run.offsets[0])
        end = int(run.ends[-1])
        if len(run.offsets) == 1:
            self.read_range(start, data)
            return
        window = memoryview(bytearray(min(buffer_size, end - start)))
        position = start
        for number, inside, into in run.moved(-start).by_interval(buffer_size, data):
            while position <= start + number * buffer_size:
                self.read_range(position, window[: end - position], end)
                position += buffer_size
            inside.moved(-number * buffer_size).gather(window, into)
