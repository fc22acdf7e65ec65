"""NumPy's array files, by whole rows."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from math import prod
from tokenize import TokenError
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from mpiloc.errors import MpilocError
from mpiloc.formats.base import Format
from mpiloc.formats.fixed import BATCH_BYTES, record_edge
from mpiloc.formats.split_file import SplitFile, look_into
from mpiloc.kernels.columns import fixed_width_array
from mpiloc.kernels.python_values import python_values
from mpiloc.sizes import GIB, MIB
from mpiloc.storage import StoredFile

# Enough for tens of thousands of fields. Python's parser needs a hundred times a header's length in memory.
LONGEST_HEADER = MIB
# For NumPy's units of time that Arrow lacks.
_FINER_UNITS = {"Y": "D", "M": "D", "W": "D", "h": "s", "m": "s"}


class _Header(NamedTuple):
    length: int
    shape: tuple[int, ...]
    is_fortran: bool
    dtype: np.dtype[Any]

    @property
    def row_bytes(self) -> int:
        return self.dtype.itemsize * prod(self.shape[1:])


class Npy(Format):
    """Arrays that are joined along their first axis.

    A batch has the column `row`, of numbers or of fixed-size lists; a record is a number or a NumPy array. A structured
    array has a column for each field, and dicts as records. The job raises MpilocError for a file that is cut short,
    that holds objects, or whose rows have another type or shape than the first file's.
    """

    def survey(self, files: Sequence[StoredFile]) -> tuple[Sequence[StoredFile], dict[str, _Header]]:
        headers = dict(zip((file.url for file in files), look_into(files, _header_of), strict=True))
        kinds = {f"{each.dtype.newbyteorder('=')} in the shape {each.shape[1:]}": url for url, each in headers.items()}
        if len(kinds) > 1:
            raise MpilocError(", but ".join(f"{url} has rows of {kind}" for kind, url in list(kinds.items())[:2]))
        return files, headers

    def records(self, batch: pa.RecordBatch) -> list[Any]:
        columns = list(map(_python_values, batch.columns))
        if batch.schema.names == ["row"]:
            return columns[0]
        return [dict(zip(batch.schema.names, row, strict=True)) for row in zip(*columns, strict=True)]

    def read(self, split: SplitFile) -> Iterator[pa.RecordBatch]:
        header: _Header = split.survey[split.name] if split.survey else _header_of(split)
        width = header.row_bytes
        start, end = (record_edge(offset, header.length, width) for offset in (split.start, split.end))
        split.claim(*((0, split.size) if header.is_fortran else (start, end)))
        # In Fortran's order a batch takes a read for each column, which must be worth its cost.
        step = width * max(1, (8 * BATCH_BYTES if header.is_fortran else BATCH_BYTES) // width)
        for split.batch_offset in range(start, end, step):
            first = (split.batch_offset - header.length) // width
            count = min(step, end - split.batch_offset) // width
            rows = _read_rows(split, header, first, count)
            fields = {name: rows[name] for name in rows.dtype.names} if rows.dtype.names else {"row": rows}
            yield pa.RecordBatch.from_arrays([_column(each, split.name) for each in fields.values()], list(fields))


def _header_of(split: SplitFile) -> _Header:
    split.seek(0)
    try:
        major, _ = np.lib.format.read_magic(split)
    except ValueError as error:
        raise MpilocError(f"{split.name} is not a .npy file; unpack it if it is .npz or compressed ({error})") from None
    start = split.tell()
    length = int.from_bytes(split.read(2 if major == 1 else 4), "little")
    if length > LONGEST_HEADER:
        raise MpilocError(f"{split.name} has a header of {length} bytes, and at most {LONGEST_HEADER} are read")
    split.seek(start)
    read = np.lib.format.read_array_header_1_0 if major == 1 else np.lib.format.read_array_header_2_0
    try:
        shape, is_fortran, dtype = read(split, max_header_size=LONGEST_HEADER)
    except (ValueError, TokenError) as error:
        raise MpilocError(f"{split.name} has a header that is damaged or cut short: {error!s:.200}") from None
    if major > 2:
        # Only the names of its fields differ, in being UTF-8.
        dtype.names = tuple(name.encode("latin-1").decode() for name in dtype.names or ()) or None
    header = _Header(split.tell(), shape or (1,), is_fortran and len(shape) > 1, dtype)
    if dtype.hasobject or not _has_arrow_type(dtype):
        raise MpilocError(
            f"{split.name} holds {dtype}, and only numbers, times, text and structures of them can be read"
        )
    if not 0 < header.row_bytes <= GIB:
        raise MpilocError(f"{split.name} has rows of {header.row_bytes} bytes, and they must have 1 byte to 1GiB")
    if (size := header.length + header.shape[0] * header.row_bytes) != split.size:
        raise MpilocError(f"{split.name} has {split.size} bytes, but its array of the shape {shape} needs {size}")
    return header


def _has_arrow_type(dtype: np.dtype[Any]) -> bool:
    if dtype.names:
        return all(_has_arrow_type(dtype[name].base) for name in dtype.names)
    try:
        return pa.from_numpy_dtype(_arrow_dtype(dtype)) is not None
    except pa.ArrowException:
        return False


def _arrow_dtype(dtype: np.dtype[Any]) -> np.dtype[Any]:
    """Arrow takes only the machine's byte order, and would read a unit such as 10s as 1s."""
    if dtype.kind not in "mM":
        return dtype.newbyteorder("=")
    unit, _ = np.datetime_data(dtype)
    if dtype.kind == "m" and unit in ("W", "D"):
        unit = "s"
    # A month or a year is no fixed duration.
    elif dtype.kind == "M" or unit not in ("Y", "M"):
        unit = _FINER_UNITS.get(unit, unit)
    return np.dtype(f"{dtype.kind}8[{unit}]")


def _as_arrow_times(times: NDArray[Any], url: str) -> NDArray[Any]:
    """Both libraries let a time that is out of range wrap around."""
    with suppress(OverflowError):
        converted = times.astype(_arrow_dtype(times.dtype))
        days = converted[~np.isnat(converted)].view(np.int64) if converted.dtype == "M8[D]" else np.zeros(0)
        if np.array_equal(converted.astype(times.dtype), times, equal_nan=True) and (abs(days) < 2**31).all():
            return converted
    raise MpilocError(f"{url} has a value of {times.dtype} that is beyond the range of Arrow's times")


def _read_rows(split: SplitFile, header: _Header, first: int, count: int) -> NDArray[Any]:
    order = "F" if header.is_fortran else "C"
    size = header.dtype.itemsize
    data = np.empty(count * header.row_bytes, np.uint8)
    for number, run in enumerate(data.reshape(-1, count * size) if header.is_fortran else [data]):
        split.seek(
            header.length
            + (size * (number * header.shape[0] + first) if header.is_fortran else first * header.row_bytes)
        )
        split.readinto(run.data)
    return data.view(header.dtype).reshape((count, *header.shape[1:]), order=order)  # type: ignore[call-overload, no-any-return]


def _column(values: NDArray[Any], url: str) -> pa.Array:
    flat = np.ascontiguousarray(values, values.dtype.newbyteorder("=")).reshape(-1)
    column: pa.Array
    if flat.dtype.names:
        column = pa.StructArray.from_arrays([_column(flat[name], url) for name in flat.dtype.names], flat.dtype.names)
    elif flat.dtype.kind in "iuf":
        column = fixed_width_array(pa.from_numpy_dtype(flat.dtype), flat.view(np.uint8).data)
    elif flat.dtype.kind in "mM":
        column = pa.array(_as_arrow_times(flat, url))
    else:
        # Arrow would end NumPy's strings at their first zero.
        column = pa.array(flat.tolist() if flat.dtype.kind in "SU" else flat)
    for length in reversed(values.shape[1:]):
        column = pa.FixedSizeListArray.from_arrays(column, length)
    return column


def _python_values(column: pa.Array) -> list[Any]:
    shape = [len(column)]
    while isinstance(column, pa.FixedSizeListArray):
        shape.append(column.type.list_size)
        column = column.flatten()
    if len(shape) == 1:
        return python_values(column)
    return list(np.array(column.to_numpy(zero_copy_only=False)).reshape(shape))
