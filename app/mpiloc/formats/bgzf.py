"""BGZF, the gzip of bgzip: members of at most 64 KiB, each of which tells its own size. So it can be split.

A split owns the members that begin in it. It finds the first by its header; the split before it, which follows the
sizes up to there, makes sure that nothing else lies between.
"""

from collections.abc import Iterator
from typing import IO

from mpiloc.errors import MpilocError
from mpiloc.formats.codecs import BGZF_HEADER, ReadAt
from mpiloc.sizes import KIB

HEADER_BYTES = 18
EMPTY_MEMBER_BYTES = 28
LONGEST_MEMBER = 64 * KIB


def ends_as_bgzf(read_at: ReadAt, size: int, url: str) -> bool:
    """bgzip ends a file with an empty member. Give False if plain gzip or zeros have been appended.

    Raise MpilocError if the last member has data, since a file that is cut between members shows no other damage.
    """
    marker = read_at(max(0, size - EMPTY_MEMBER_BYTES), EMPTY_MEMBER_BYTES)
    if BGZF_HEADER.match(marker) and _member_size(marker) == len(marker):
        return True
    tail = read_at(max(0, size - 2 * LONGEST_MEMBER), 2 * LONGEST_MEMBER).rstrip(b"\0")
    for header in BGZF_HEADER.finditer(tail):
        length = _member_size(tail[header.start() : header.start() + HEADER_BYTES])
        if length != EMPTY_MEMBER_BYTES and header.start() + length >= len(tail):
            raise MpilocError(f"{url} begins as BGZF, but is cut short: it lacks the empty block that marks the end")
    return False


def _member_size(header: bytes) -> int:
    return int.from_bytes(header[16:HEADER_BYTES], "little") + 1


class BgzfSplit:
    """`length` is the number of bytes to which the split's own members inflate."""

    def __init__(self, file: IO[bytes], start: int, end: int) -> None:
        self._file = file
        self._offset = start
        self.length = 0
        file.seek(start)
        self._data = file.read(end - start + HEADER_BYTES)
        first = BGZF_HEADER.search(self._data)
        self._first = at = first.start() if first else len(self._data)
        while at < end - start and (member := self._member_at(at)):
            self.length += int.from_bytes(member[-4:], "little")
            at += len(member)
        if self._first < end - start:
            self._member_at(at)

    def pieces(self) -> Iterator[bytes]:
        """Inflate the split's members, and then as many of the later ones as are asked for."""
        from isal import isal_zlib

        at = self._first
        while member := self._member_at(at):
            try:
                yield isal_zlib.decompress(member, 31, LONGEST_MEMBER)
            except isal_zlib.error as error:  # type: ignore[misc]
                raise MpilocError(f"{self._file.name} is damaged at byte {self._offset + at}: {error}") from None
            at += len(member)

    def _member_at(self, at: int) -> bytes:
        """Give nothing at the file's end."""
        header = self._read(at, HEADER_BYTES)
        if not header or (not any(header) and self._is_padding(at)):
            return b""
        size = _member_size(header)
        if not BGZF_HEADER.match(header) or size < HEADER_BYTES + 8 or len(member := self._read(at, size)) < size:
            raise MpilocError(
                f"{self._file.name} begins as BGZF, but is cut short, damaged or plain gzip at byte {self._offset + at}"
            )
        return member

    def _read(self, at: int, size: int) -> bytes:
        known = self._data[at : at + size]
        if len(known) == size:
            return known
        self._file.seek(self._offset + at + len(known))
        return known + self._file.read(size - len(known))

    def _is_padding(self, at: int) -> bool:
        self._file.seek(self._offset + at)
        return not any(piece.strip(b"\0") for piece in iter(lambda: self._file.read(LONGEST_MEMBER), b""))
