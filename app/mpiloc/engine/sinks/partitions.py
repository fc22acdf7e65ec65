"""Divides a job's rows among the directories of a partitioned table."""

import warnings
from collections.abc import Iterator, Sequence
from itertools import chain, groupby
from operator import itemgetter

import numpy as np
import pyarrow as pa

from mpiloc.engine.batches import Batches, without_views
from mpiloc.engine.schemas import require_columns
from mpiloc.engine.sinks.base import Delivery
from mpiloc.engine.sinks.gathering import gather_partitions
from mpiloc.engine.sorting import Sorter
from mpiloc.errors import MpilocError, MpilocWarning
from mpiloc.formats.tables.partitions import folder_name
from mpiloc.formats.types import plain, plain_type
from mpiloc.kernels.columns import fixed_width_array, row_offsets, valid_rows, with_nulls
from mpiloc.kernels.delimited import Clash, format_lines
from mpiloc.kernels.rows import RowCodec, can_encode, canonical
from mpiloc.kernels.sort import group_starts

# A row's number in the whole output is its rank's, and then so many bits.
_ROW_BITS = 40


def by_folder(
    batches: Batches, schema: pa.Schema, names: Sequence[str], part_bytes: int, delivery: Delivery
) -> Iterator[tuple[str, Batches]]:
    """Give each directory that this rank writes, with its rows in order, less the columns that its name holds.

    Collective. The rows are sorted for that, so that memory and open files do not grow with the partitions.
    """
    first_batch = next(batches, None)
    if not delivery.group.any(first_batch is not None):
        return
    require_columns(schema, names, "the output")
    if not (others := [name for name in schema.names if name not in names]):
        raise MpilocError("partition_by= names every column, which leaves none for the files")
    types = [_key_type(schema.field(name)) for name in names]
    keys = RowCodec(types)
    ordering = RowCodec([*types, pa.int64()])

    def keyed() -> Batches:
        """With the partition, and then with the key that sorts."""
        first_row = delivery.group.rank << _ROW_BITS
        for batch in map(without_views, chain([] if first_batch is None else [first_batch], batches)):
            numbers = fixed_width_array(pa.int64(), np.arange(first_row, first_row + len(batch)).data.cast("B"))
            first_row += len(batch)
            values = [_as_key(batch[name], name) for name in names]
            rows = batch.select(others).add_column(0, "", ordering.encode([*values, numbers]))
            yield rows.add_column(0, "", keys.encode(values))

    sorter = Sorter(delivery.area, delivery.budget)
    if delivery.group.size > 1:
        gather_partitions(keyed(), part_bytes, delivery, sorter.add)
    else:
        for batch in keyed():
            sorter.add(batch.remove_column(0))

    def runs() -> Iterator[tuple[bytes, list[pa.Array], pa.RecordBatch]]:
        for batch in sorter.finish():
            values = ordering.decode(batch.column(0))[:-1]
            starts = group_starts(own := keys.encode(values))
            for start, end in zip(starts, [*starts[1:], len(batch)], strict=True):
                yield (
                    own[start].as_py(),
                    [column[start : start + 1] for column in values],
                    batch.remove_column(0)[start:end],
                )

    for _, pieces in groupby(runs(), itemgetter(0)):
        _, values, first = next(pieces)
        yield "/".join(map(folder_name, names, map(_text_of, values))), chain([first], map(itemgetter(2), pieces))  # noqa: B031


def _text_of(value: pa.Array) -> str | None:
    return None if value.null_count else str(format_lines([value], clash=Clash.KEEP)[:-1], errors="surrogateescape")


def _key_type(field: pa.Field) -> pa.DataType:
    kind = pa.string() if field.type == pa.uuid() else plain_type(field.type)
    if not can_encode(kind):
        raise MpilocError(f"partition_by= cannot take the column {field.name!r}, which is {kind}")
    return kind


def _as_key(column: pa.Array, name: str) -> pa.Array:
    """Spark cannot read a directory whose value is empty."""
    if column.type == pa.uuid():
        return pa.array([value and str(value) for value in column.to_pylist()], pa.string())
    column = canonical(plain(column))
    if column.type not in (pa.string(), pa.binary()):
        return column
    is_empty = (np.diff(row_offsets(column)) == 0) & (has_value := valid_rows(column))
    if not is_empty.any():
        return column
    warnings.warn(
        f"empty text in the partition column {name!r} is written as null, as Hive and Spark do", MpilocWarning, 2
    )
    return with_nulls(column, has_value & ~is_empty)
