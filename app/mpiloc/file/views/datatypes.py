"""Lists the bytes that an MPI datatype selects."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from mpi4py import MPI

from mpiloc.file.errors import FileError
from mpiloc.kernels.extents import Extents, Ints, ramps


def flatten(datatype: MPI.Datatype) -> Extents:
    """Give one item's extents, in the type's own order. Time and memory go by extents, not by elements."""
    if datatype.is_predefined:
        if datatype.size != datatype.true_extent:
            raise FileError(MPI.ERR_TYPE, f"{datatype.name} has a hole in it, and cannot be part of a view")
        return Extents.of([0], [datatype.size])
    base, combiner, arguments = datatype.decode()
    if combiner == "STRUCT":
        members = zip(arguments["datatypes"], arguments["displacements"], arguments["blocklengths"], strict=True)
        return Extents.joined([_blocks(*_consume(member), [at], [count]) for member, at, count in members])
    item, extent = _consume(base)
    match combiner:
        case "DUP" | "RESIZED":
            return item
        case "CONTIGUOUS":
            return _blocks(item, extent, [0], [arguments["count"]])
        case "VECTOR" | "HVECTOR":
            stride = arguments["stride"] * (extent if combiner == "VECTOR" else 1)
            return _blocks(_blocks(item, extent, [0], [arguments["blocklength"]]), stride, [0], [arguments["count"]])
        case "INDEXED" | "HINDEXED" | "INDEXED_BLOCK" | "HINDEXED_BLOCK":
            starts = np.array(arguments["displacements"], np.int64) * (1 if combiner.startswith("H") else extent)
            counts = arguments.get("blocklengths") or np.full(len(starts), arguments.get("blocklength", 0))
            return _blocks(item, extent, starts, counts)
        case "SUBARRAY":
            chosen = [
                ([start], [count]) for start, count in zip(arguments["starts"], arguments["subsizes"], strict=True)
            ]
            return _array(item, extent, arguments["sizes"], chosen, arguments["order"])
        case "DARRAY":
            return _array(item, extent, arguments["gsizes"], _distribute(**arguments), arguments["order"])
    raise FileError(MPI.ERR_TYPE, f"a datatype made by {combiner} cannot be part of a view")


def _consume(datatype: MPI.Datatype) -> tuple[Extents, int]:
    """Flatten a handle that `decode` has made, and free it."""
    extents = flatten(datatype)
    extent = datatype.extent
    datatype.free()
    return extents, extent


def _blocks(item: Extents, extent: int, starts: Sequence[int] | Ints, counts: Sequence[int] | Ints) -> Extents:
    """So many items in a row from each start on."""
    starts = np.asarray(starts, np.int64)
    counts = np.asarray(counts, np.int64)
    if len(item.lengths) == 1 and item.lengths[0] == extent:
        return Extents(starts + item.offsets[0], counts * extent).merged()
    return item.placed_at(np.repeat(starts, counts) + ramps(counts) * extent)


def _array(item: Extents, extent: int, sizes: Sequence[int], chosen: Sequence[tuple[Any, Any]], order: int) -> Extents:
    """`chosen` has, for each dimension, the starts and lengths of the runs of indices that belong to the type."""
    dimensions = list(zip(sizes, chosen, strict=True))
    if order == MPI.ORDER_C:
        dimensions.reverse()
    for size, (starts, counts) in dimensions:
        item = _blocks(item, extent, np.asarray(starts, np.int64) * extent, counts)
        extent *= size
    return item


def _distribute(
    *, rank: int, gsizes: list[int], distribs: list[int], dargs: list[int], psizes: list[int], **_: int
) -> list[tuple[Ints, Ints]]:
    chosen = []
    # The grid of processes is row-major whatever the array's order.
    places = np.unravel_index(rank, psizes)
    for size, kind, argument, processes, place in zip(gsizes, distribs, dargs, psizes, places, strict=True):
        if kind == MPI.DISTRIBUTE_NONE or argument == MPI.DISTRIBUTE_DFLT_DARG:
            block = 1 if kind == MPI.DISTRIBUTE_CYCLIC else -(-size // processes)
        else:
            block = argument
        starts = np.arange(place * block, size, processes * block, dtype=np.int64)
        chosen.append((starts, np.minimum(block, size - starts)))
    return chosen
