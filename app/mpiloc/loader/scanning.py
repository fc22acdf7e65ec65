"""`mpiloc.scan`. Importing this does not start MPI."""

from typing import Any, NamedTuple

from mpiloc.engine.arguments import FLAG, INTEGER, SIZE
from mpiloc.errors import MpilocError
from mpiloc.loader.share import Share
from mpiloc.runtime.imports import without_collection
from mpiloc.sizes import GIB, parse_size
from mpiloc.sql.sources import Source

_OPTIONS = ("comm", "placement", "split_size", "direct", "cache", "cache_size", "memory", "spill_dir")


class Batching(NamedTuple):
    batch_size: int | None
    equal: bool
    seed: int | None
    start: int
    buffer_bytes: int


def scan(
    source: Source,
    *,
    batch_size: int | None = None,
    equal: bool = False,
    seed: int | None = None,
    start: int = 0,
    shuffle_buffer: int | str = "16MiB",
    **options: Any,
) -> Share:
    """Give each rank its own `Share` of an input. The call is collective, and going through the share is not.

    Every batch but the last has `batch_size` rows. With `equal`, all the ranks get the same number of full batches.
    `seed` shuffles a rank's splits, and its rows within a `shuffle_buffer`. `start` leaves out so many batches. Of the
    options of `Job.run`, it takes `comm`, `placement`, `split_size`, `direct`, `cache`, `cache_size`, `memory` and
    `spill_dir`. A missing input raises FileNotFoundError on all the ranks, and any other mistake MpilocError.
    """
    if not isinstance(source, Source):
        raise MpilocError("scan takes an input such as parquet(path), a join, a query or a Result")
    if unknown := options.keys() - set(_OPTIONS):
        raise MpilocError(f"scan() has no option {min(unknown)}; its options are {', '.join(_OPTIONS)}")
    FLAG.check("equal", equal)
    SIZE.check("shuffle_buffer", shuffle_buffer)
    for name, value, least in (("batch_size", batch_size, 1), ("seed", seed, 0), ("start", start, 0)):
        INTEGER.or_none().check(name, value)
        if value is not None and value < least:
            raise MpilocError(f"{name}= must be {least} or more, not {value}")
    if batch_size is None and (equal or start):
        raise MpilocError("equal= and start= count batches, and so need a batch_size=")
    if not 0 < parse_size(shuffle_buffer) <= GIB:
        raise MpilocError("shuffle_buffer= must lie between 1 byte and 1GiB")
    with without_collection():
        from mpiloc.loader.planning import share_of
    return share_of(source, Batching(batch_size, equal, seed, start or 0, parse_size(shuffle_buffer)), options)
