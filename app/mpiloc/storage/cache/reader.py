"""Reads a file through this host's cache."""

from mpiloc.storage.cache.entries import BLOCK_BYTES, Key, url_of
from mpiloc.storage.cache.holders import await_trust
from mpiloc.storage.cache.local import Cache, cache_of_process
from mpiloc.storage.cache.settings import CacheSettings
from mpiloc.storage.locations import Location, open_reader
from mpiloc.storage.protocol import ReadCount, Reader, StoredFile, overlapping


def open_through(cache: Cache | None, file: StoredFile, host: str, *, direct: bool = True) -> Reader:
    """The process that has located the file must have called `await_trust`."""
    key = Key.of(file) if cache else None
    if cache is None or key is None or not Location.parse(file.url).readable.is_same_here(file):
        return open_reader(file, host, direct=direct)
    return CachedReader(cache, key, file, host, direct=direct)


def open_cached(settings: CacheSettings, file: StoredFile, host: str) -> Reader:
    """For a process that has just located the file. It is opened now, and so may then be removed or appended to."""
    await_trust([file])
    reader = open_through(cache_of_process(settings), file, host)
    if isinstance(reader, CachedReader):
        reader.open_source()
    return reader


class CachedReader:
    """A `Reader`. It opens the file itself only at its first miss."""

    def __init__(self, cache: Cache, key: Key, file: StoredFile, host: str, *, direct: bool) -> None:
        self._cache = cache
        self._key = key
        self._file = file
        self._host = host
        self._direct = direct
        self._source: Reader | None = None
        # The block of which a part was read last.
        self._held = memoryview(bytearray())
        self._held_number: int | None = None
        self._held_was_cached = False
        cache.note_use(key)

    def read_into(self, offset: int, buffer: memoryview, read_ahead_end: int = 0) -> ReadCount:
        end = min(offset + len(buffer), self._file.size)
        count = ReadCount()
        position = offset
        while position < end:
            number = position // BLOCK_BYTES
            piece = buffer[position - offset : min(end, (number + 1) * BLOCK_BYTES) - offset]
            count = count.plus(self._read_in_block(number, position, piece, max(end, read_ahead_end)))
            position += len(piece)
        return count

    def close(self) -> None:
        if self._source:
            self._source.close()

    def _read_in_block(self, number: int, offset: int, piece: memoryview, read_ahead_end: int) -> ReadCount:
        start = number * BLOCK_BYTES
        length = min(BLOCK_BYTES, self._file.size - start)
        if self._has_replica(start, start + length):
            return self.open_source().read_into(offset, piece, read_ahead_end)
        if len(piece) == length:
            was_cached = self._load(number, piece, read_ahead_end)
        else:
            piece[:] = self._hold(number, length, read_ahead_end)[offset - start : offset - start + len(piece)]
            was_cached = self._held_was_cached
        if was_cached:
            return ReadCount(cached=len(piece))
        return ReadCount(remote=len(piece)) if self._file.is_remote else ReadCount(local=len(piece))

    def _hold(self, number: int, length: int, read_ahead_end: int) -> memoryview:
        if number != self._held_number:
            self._held_number = None
            if len(self._held) != length:
                self._held = memoryview(bytearray(length))
            self._held_was_cached = self._load(number, self._held, read_ahead_end)
            self._held_number = number
        return self._held

    def _load(self, number: int, block: memoryview, read_ahead_end: int) -> bool:
        """Tell whether it counts as cached."""
        stored_at = self._cache.read(self._key, number, block)
        if stored_at is not None:
            return not self._cache.is_one_pass or stored_at < self._cache.began
        end_of_last_block = -(-read_ahead_end // BLOCK_BYTES) * BLOCK_BYTES
        if self.open_source().read_into(number * BLOCK_BYTES, block, end_of_last_block).total == len(block):
            self._cache.store(self._key, url_of(self._file), number, block)
        return False

    def _has_replica(self, start: int, end: int) -> bool:
        """What already lies on this host needs no second copy."""
        blocks = self._file.blocks
        return bool(blocks and all(self._host in blocks[index].hosts for index in overlapping(blocks, start, end)))

    def open_source(self) -> Reader:
        if self._source is None:
            self._source = open_reader(self._file, self._host, direct=self._direct)
        return self._source
