"""Random file types that share a region among the ranks without overlap."""

import numpy as np
from mpi4py import MPI

ETYPES = [MPI.BYTE, MPI.INT, MPI.DOUBLE]


def shared_out(random, etype, rank, ranks):
    """Give this rank's file type. Every rank must draw the same numbers, and every type has the same extent."""
    kind = random.choice([_vector, _subarray, _darray, _indexed, _struct])
    filetype, elements = kind(random, etype, rank, ranks)
    return filetype.Create_resized(0, elements * etype.size).Commit()


def offsets_seen(displacement, filetype, tiles):
    """The file offset of each byte in the view, as the MPI library itself walks the type."""
    places = np.arange(filetype.extent * tiles)
    digits = []
    for shift in (0, 8, 16):
        digits.append(np.empty(filetype.size * tiles, np.uint8))
        filetype.Pack((places >> shift).astype(np.uint8), digits[-1], 0, MPI.COMM_SELF)
    return displacement + sum(digit.astype(np.int64) << 8 * place for place, digit in enumerate(digits))


def _vector(random, etype, rank, ranks):
    count, block, hole = random.randint(1, 9), random.choice([1, 3, 70]), random.randint(0, 2)
    stride = block * ranks + hole
    if random.random() < 0.5:
        vector = etype.Create_vector(count, block, stride)
    else:
        vector = etype.Create_contiguous(block).Create_hvector(count, 1, stride * etype.size)
    return vector.Create_hindexed([1], [rank * block * etype.size]), count * stride


def _subarray(random, etype, rank, ranks):
    grid = MPI.Compute_dims(ranks, random.randint(1, 3))
    tile = [random.randint(1, 5) for _ in grid]
    sizes = [length * count + random.randint(0, 1) for length, count in zip(tile, grid, strict=True)]
    starts = [length * int(place) for length, place in zip(tile, np.unravel_index(rank, grid), strict=True)]
    order = random.choice([MPI.ORDER_C, MPI.ORDER_FORTRAN])
    return etype.Create_subarray(sizes, tile, starts, order), int(np.prod(sizes))


def _darray(random, etype, rank, ranks):
    grid = MPI.Compute_dims(ranks, random.randint(1, 3))
    default = MPI.DISTRIBUTE_DFLT_DARG
    choices = [(MPI.DISTRIBUTE_BLOCK, default), (MPI.DISTRIBUTE_CYCLIC, default), (MPI.DISTRIBUTE_CYCLIC, 2)]
    kinds = [random.choice(choices + [(MPI.DISTRIBUTE_NONE, default)] * (count == 1)) for count in grid]
    sizes = [count * random.randint(count, count + 2) + count + random.randint(0, 1) for count in grid]
    order = random.choice([MPI.ORDER_C, MPI.ORDER_FORTRAN])
    return etype.Create_darray(ranks, rank, sizes, *zip(*kinds, strict=True), grid, order), int(np.prod(sizes))


def _runs(random, rank, ranks):
    """Runs of elements, dealt at random; some go to nobody."""
    owners = [*range(ranks), *(random.randrange(ranks + 1) for _ in range(random.randint(0, 20)))]
    random.shuffle(owners)
    lengths = [random.randint(1, 40) for _ in owners]
    starts = np.cumsum([0, *lengths]).tolist()
    own = [place for place, owner in enumerate(owners) if owner == rank]
    return [lengths[place] for place in own], [starts[place] for place in own], starts[-1]


def _indexed(random, etype, rank, ranks):
    lengths, starts, elements = _runs(random, rank, ranks)
    if random.random() < 0.3:
        return etype.Create_indexed_block(1, starts), elements
    return etype.Create_indexed(lengths, starts), elements


def _struct(random, etype, rank, ranks):
    lengths, starts, elements = _runs(random, rank, ranks)
    members = [etype.Create_vector(-(-length // 2), 1, 2) if length % 2 else etype.Dup() for length in lengths]
    counts = [1 if length % 2 else length for length in lengths]
    return MPI.Datatype.Create_struct(counts, [start * etype.size for start in starts], members), elements
