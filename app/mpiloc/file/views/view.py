"""A file view: which of a file's bytes a rank sees. A position counts the bytes seen, from the view's start."""

from collections.abc import Iterator

import numpy as np
from mpi4py import MPI

from mpiloc.file.errors import FileError
from mpiloc.file.views.datatypes import flatten
from mpiloc.kernels.extents import Extents

# Bounds the memory that a request takes for its list of extents.
EXTENTS_AT_A_TIME = 1 << 16


class View:
    def __init__(
        self,
        displacement: int = 0,
        etype: MPI.Datatype = MPI.BYTE,
        filetype: MPI.Datatype = MPI.BYTE,
        *,
        is_writable: bool = False,
    ) -> None:
        if not (etype and filetype and etype.size):
            raise FileError(MPI.ERR_TYPE, "a view needs an etype that is not empty, and a file type")
        if displacement < 0:
            raise FileError(MPI.ERR_ARG, f"a view's displacement cannot be {displacement}")
        if filetype.size % etype.size:
            raise FileError(MPI.ERR_ARG, "a view's file type must be made of whole etypes")
        self._tile = flatten(filetype)
        _check_order("file type", self._tile, is_writable)
        if not etype.is_predefined:
            _check_order("etype", flatten(etype), is_writable)
        if filetype.size and filetype.extent <= 0:
            raise FileError(MPI.ERR_TYPE, "a file type cannot have an empty extent")
        self.displacement = displacement
        self.etype_size = etype.size
        self.tile_size = filetype.size
        self._extent = filetype.extent
        self._positions = self._tile.lengths.cumsum() - self._tile.lengths
        self.is_contiguous = len(self._tile.lengths) == 1 and self.tile_size == self._extent
        self._ends = self._tile.ends
        # A view that is only read may overlap itself, and ROMIO lets any view overlap its next tile.
        self.is_ascending = bool(
            np.all(self._ends <= np.r_[self._tile.offsets[1:], self._tile.offsets[:1] + self._extent])
        )
        self._start = displacement + int(self._tile.offsets[0]) if self.tile_size else displacement
        # The caller may free its own handles.
        self._types = _copy(etype), _copy(filetype)

    def types(self) -> tuple[MPI.Datatype, MPI.Datatype]:
        """The etype and the file type, which the caller must free."""
        return _copy(self._types[0]), _copy(self._types[1])

    def free(self) -> None:
        for datatype in self._types:
            datatype.free()

    def offset_of(self, position: int) -> int:
        if self.is_contiguous or not self.tile_size:
            return self._start + position
        tile, run, within = self._find(position)
        return self.displacement + tile * self._extent + int(self._tile.offsets[run]) + within

    def position_at(self, offset: int) -> int:
        """The position of the first byte seen that lies at or past an offset, such as the file's end."""
        if self.is_contiguous:
            return max(0, offset - self._start)
        if not self.tile_size:
            return 0
        offset -= self.displacement
        ends = self._ends
        tile = max(0, (offset - int(ends[-1] if self.is_ascending else ends.max())) // self._extent + 1)
        offset -= tile * self._extent
        run = int(np.searchsorted(ends, offset, "right") if self.is_ascending else np.argmax(ends > offset))
        return tile * self.tile_size + int(self._positions[run]) + max(0, offset - int(self._tile.offsets[run]))

    def span(self, position: int, size: int) -> tuple[int, int]:
        """Give offsets that enclose `size` bytes of the view, which must be some."""
        if self.is_ascending:
            return self.offset_of(position), self.offset_of(position + size - 1) + 1
        last_tile = self.displacement + (position + size - 1) // self.tile_size * self._extent
        return self.displacement + position // self.tile_size * self._extent, last_tile + int(self._ends.max())

    def count_extents(self, position: int, size: int) -> int:
        return 1 if self.is_contiguous else self._number_of(position + size - 1) - self._number_of(position) + 1

    def extents(self, position: int, size: int) -> Iterator[Extents]:
        """Give the file's extents behind `size` bytes of the view, in order."""
        if not size:
            return
        if self.is_contiguous:
            yield Extents.of([self._start + position], [size])
            return
        per_tile = len(self._positions)
        first_tile, first_run, skipped = self._find(position)
        last_tile, last_run, last_byte = self._find(position + size - 1)
        first = first_tile * per_tile + first_run
        stop = last_tile * per_tile + last_run + 1
        for begin in range(first, stop, EXTENTS_AT_A_TIME):
            tiles, which = np.divmod(np.arange(begin, min(stop, begin + EXTENTS_AT_A_TIME)), per_tile)
            offsets = self.displacement + tiles * self._extent + self._tile.offsets[which]
            lengths = self._tile.lengths[which]
            if begin + EXTENTS_AT_A_TIME >= stop:
                lengths[-1] = last_byte + 1
            if begin == first:
                offsets[0] += skipped
                lengths[0] -= skipped
            yield Extents(offsets, lengths).merged()

    def _number_of(self, position: int) -> int:
        tile, run, _ = self._find(position)
        return tile * len(self._positions) + run

    def _find(self, position: int) -> tuple[int, int, int]:
        tile, within = divmod(position, self.tile_size)
        run = int(np.searchsorted(self._positions, within, "right")) - 1
        return tile, run, within - int(self._positions[run])


def _check_order(name: str, extents: Extents, is_writable: bool) -> None:
    """MPI's rules for a view's types, with the error class that ROMIO gives."""
    offsets = extents.offsets
    if len(offsets) and offsets[0] < 0:
        raise FileError(MPI.ERR_IO, f"the displacements of a view's {name} cannot be negative")
    if len(offsets) < 2:
        return
    if np.any(offsets[1:] < offsets[:-1]):
        raise FileError(MPI.ERR_IO, f"the displacements of a view's {name} cannot decrease")
    if is_writable and np.any(offsets[1:] < extents.ends[:-1]):
        raise FileError(MPI.ERR_IO, f"a view's {name} cannot overlap itself in a file that is open for writing")


def _copy(datatype: MPI.Datatype) -> MPI.Datatype:
    return datatype if datatype.is_predefined else datatype.Dup()
