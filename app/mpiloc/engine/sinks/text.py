"""Sinks whose rows need not have one schema."""

import json
from abc import abstractmethod
from collections.abc import Iterable
from typing import Any

import numpy as np
import pyarrow as pa

from mpiloc.engine.batches import Batches, for_python, is_packed
from mpiloc.engine.sinks.base import Delivery, FileSink
from mpiloc.engine.sinks.compression import check_suffix, text_writer
from mpiloc.errors import MpilocError
from mpiloc.formats.base import PathLike
from mpiloc.kernels.columns import fixed_width_bytes
from mpiloc.kernels.delimited import Clash, format_lines
from mpiloc.kernels.packed import to_python
from mpiloc.kernels.python_values import python_values
from mpiloc.storage import Writer


class _TextSink(FileSink):
    def __init__(self, path: PathLike, *, suffix: str | None = None, part_size: int | str | None = None) -> None:
        super().__init__(path, part_size=part_size)
        if suffix is not None:
            check_suffix(suffix)
            self.suffix = suffix
        self._write_text = text_writer(self.suffix)

    def write(self, batches: Iterable[pa.RecordBatch], part: Writer) -> None:
        self._write_text(map(self._text_of, self._in_pieces(batches)), part)

    def _in_pieces(self, batches: Iterable[pa.RecordBatch]) -> Iterable[pa.RecordBatch]:
        return batches

    @abstractmethod
    def _text_of(self, batch: pa.RecordBatch) -> bytes | memoryview: ...


class _LineSink(_TextSink):
    """Lines have no names, so the values of rows that are dicts must keep their places, on all the ranks."""

    def deliver(self, batches: Batches, delivery: Delivery) -> None:
        names: list[str] = []
        super().deliver(self._with_keys(names, batches), delivery)
        first, *others = [each for each in delivery.group.allgather(names) if each] or [names]
        if other := next((each for each in others if each != first), None):
            raise self._describe_bad_value(first, other)

    def _with_keys(self, names: list[str], batches: Batches) -> Batches:
        """The first dict's keys go into `names`."""
        for batch in filter(len, batches):
            if is_packed(batch) and batch.num_columns == 1 and (names or type(to_python(batch[0][:1])[0]) is dict):
                rows = to_python(batch.column(0))
                names[:] = names or rows[0]
                for row in rows:
                    if type(row) is not dict or list(row) != names:
                        raise self._describe_bad_value(names, row)
            yield batch

    def _describe_bad_value(self, names: list[str], other: object) -> MpilocError:
        problem = f"the rows of {self.path} have the keys {names}, but not {other!r:.80}"
        return MpilocError(f"{problem}; write CSV or JSON Lines")


class Tsv(_LineSink):
    """Tab-separated lines, with no header and no quoting. The items of a tuple, list or dict are fields of their own.

    The job raises MpilocError for a field that holds a tab or a line break. A `suffix` such as `.tsv.gz` compresses the
    parts, and `part_size` is as for `to_parquet`.
    """

    def _text_of(self, batch: pa.RecordBatch) -> memoryview:
        try:
            return format_lines(batch.columns)
        except ValueError as error:
            raise MpilocError(f"{self.path} cannot be TSV, as {error}; write JSON Lines or Parquet") from None


class Text(_LineSink):
    """Each row as it is, and a line feed, in parts named `.txt`. Several fields are joined by tabs.

    No text is refused, so a line break within a row makes two lines. `suffix` and `part_size` are as for `tsv`.
    """

    suffix = ".txt"

    def _text_of(self, batch: pa.RecordBatch) -> memoryview:
        return format_lines(batch.columns, clash=Clash.KEEP)


class JsonLines(_TextSink):
    """An object for each row, in ASCII. Bytes are read as UTF-8, and any others become surrogates, as in Python.

    The job raises MpilocError for NaN and infinity. `suffix` and `part_size` are as for `tsv`.
    """

    def _in_pieces(self, batches: Iterable[pa.RecordBatch]) -> Iterable[pa.RecordBatch]:
        return for_python(batches)

    def _text_of(self, batch: pa.RecordBatch) -> bytes:
        encode = json.JSONEncoder(allow_nan=False, default=_as_json).encode
        names = batch.schema.names
        rows = zip(*map(python_values, batch.columns), strict=True)
        may_be_dicts = is_packed(batch) and names == ["value"]
        objects = (
            row[0] if may_be_dicts and type(row[0]) is dict else dict(zip(names, row, strict=True)) for row in rows
        )
        try:
            return "".join(encode(each) + "\n" for each in objects).encode()
        except (ValueError, TypeError) as error:
            raise MpilocError(f"{self.path} cannot be JSON ({error}); write TSV or Parquet") from None


class RecordsSink(FileSink):
    """The bytes of the last column, with nothing between the rows.

    The job raises MpilocError unless it has a fixed size.
    """

    def write(self, batches: Iterable[pa.RecordBatch], part: Writer) -> None:
        for batch in filter(len, batches):
            if not pa.types.is_fixed_size_binary(batch.columns[-1].type) or batch.columns[-1].null_count:
                raise MpilocError(f"{self.path} takes a last column of fixed-size binary, with no null")
            part.write(memoryview(fixed_width_bytes(batch.columns[-1])))


def _as_json(value: Any) -> Any:
    if isinstance(value, np.ndarray):
        return value.tolist()
    return value.decode(errors="surrogateescape") if isinstance(value, bytes) else str(value)
