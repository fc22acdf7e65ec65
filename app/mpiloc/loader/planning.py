"""Finds a rank's share. It depends on neither the seed nor the caches, so a host reads the same bytes each epoch."""

from collections.abc import Callable, Generator, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from dataclasses import replace
from functools import partial
from itertools import islice
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pyarrow as pa

from mpiloc.comm.group import Group
from mpiloc.engine.batches import Batches, coalesce, without_views
from mpiloc.engine.driver import joined
from mpiloc.engine.inputs import find_inputs
from mpiloc.engine.options import Options
from mpiloc.engine.plan import Scan
from mpiloc.engine.result import Result
from mpiloc.engine.scheduling.scanning import read_split
from mpiloc.engine.scheduling.tasks import Assignment, Task, plan_job
from mpiloc.engine.schemas import as_table, schema_of
from mpiloc.engine.spool import SpillArea, Spool
from mpiloc.errors import MpilocError
from mpiloc.formats.base import Format
from mpiloc.formats.split_file import ReadTally, SplitFile
from mpiloc.formats.tables.base import TableFormat, known_table
from mpiloc.loader.balancing import carry_out, moves_for
from mpiloc.loader.batching import Rows, read_ahead, shuffled
from mpiloc.loader.share import Share
from mpiloc.mapreduce.job import Job
from mpiloc.sizes import MIB
from mpiloc.sql.sources import Source
from mpiloc.storage import StoredFile
from mpiloc.storage.cache.holders import await_trust
from mpiloc.storage.cache.local import Cache
from mpiloc.storage.cache.reader import open_through

if TYPE_CHECKING:
    from mpiloc.loader.scanning import Batching

# Without a shuffle.
READ_AHEAD_BYTES = 8 * MIB


class Portion(NamedTuple):
    """A split, or some rows that the rank holds."""

    read: Callable[[], Batches]
    count_rows: Callable[[], int]


def share_of(source: Source, batching: "Batching", settings: Mapping[str, Any]) -> Share:
    """Collective."""
    if not isinstance(source, Format | Result):
        source = Job().run(source, progress=False, **settings)
    tally = ReadTally()
    with joined(settings) as (group, options):
        portions = _held(source, group) if isinstance(source, Result) else _splits(source, group, options, tally)
        if not (batching.equal and batching.batch_size):
            buffers = _buffers(portions, batching, group.rank)
            return Share(_batches(buffers, Rows(buffers), batching, None), None, tally)
        with group.sharing_errors():
            own_rows = sum(portion.count_rows() for portion in portions)
        counts = [rows for (rows,) in group.allgather_ints(own_rows)]
        length = sum(counts) // (batching.batch_size * group.size)
        moves = list(moves_for(counts, length * batching.batch_size))
        received = Spool(SpillArea(options.scratch), options.budget.stored)
        if any(move.receiver == group.rank for move in moves):
            portions.append(Portion(received.drain, lambda: received.rows))
        buffers = _buffers(portions, batching, group.rank)
        rows = Rows(buffers)
        carry_out(moves, rows, received, group)
        left = max(0, length - batching.start)
        return Share(_batches(buffers, rows, batching, left), left, tally)


def _buffers(portions: Sequence[Portion], batching: "Batching", rank: int) -> Generator[pa.RecordBatch, None, None]:
    """Nothing is read before the first is asked for."""
    random = None if batching.seed is None else np.random.default_rng([batching.seed, rank])
    order = range(len(portions)) if random is None else random.permutation(len(portions))
    batches = (without_views(batch) for number in order for batch in portions[number].read() if len(batch))
    if random is None:
        return read_ahead(coalesce(batches, READ_AHEAD_BYTES))
    return shuffled(batches, batching.buffer_bytes, random)


def _batches(
    buffers: Generator[pa.RecordBatch, None, None], rows: Rows, batching: "Batching", count: int | None
) -> Generator[pa.RecordBatch, None, None]:
    """`rows` are what is left of the buffers."""
    with closing(buffers):
        if batching.batch_size is None:
            yield from buffers
            return
        rows.skip(batching.start * batching.batch_size)
        yield from islice(rows.in_batches(batching.batch_size), count)


def _held(result: Result, group: Group) -> list[Portion]:
    schema = schema_of(result.spool, group)
    return [Portion(partial(as_table, result.spool, schema), lambda: result.spool.rows)]


def _splits(source: Format, group: Group, options: Options, tally: ReadTally) -> list[Portion]:
    hosts = group.allgather(group.host)
    (scan,) = find_inputs([source], hosts, group)[0].values()
    _check(scan)
    cache = Cache(options.cache_settings, is_one_pass=True) if options.cache_settings else None
    has_caches = group.any(cache is not None)

    def assignments() -> list[Assignment]:
        await_trust(scan.files if has_caches else [])
        return plan_job({0: source}, [(0, _with_hosts_in_order(file)) for file in scan.files], hosts, options)

    @contextmanager
    def opened(task: Task) -> Iterator[SplitFile]:
        reader = open_through(cache, task.file, group.host, direct=options.direct)
        with SplitFile(task.file, reader, task.split.offset, task.split.end, tally, scan.survey) as split:
            yield split

    def read(task: Task) -> Batches:
        with opened(task) as split:
            yield from read_split(source, split)

    def count_rows(task: Task) -> int:
        with opened(task) as split:
            return source.count_rows(split) if isinstance(source, TableFormat) else sum(map(len, source.read(split)))

    tasks = group.scatter_from_root(assignments).tasks
    return [Portion(partial(read, task), partial(count_rows, task)) for task in tasks]


def _check(scan: Scan) -> None:
    if isinstance(scan.format, TableFormat) and scan.format.bad_rows:
        raise MpilocError("only a job or a query can write bad_rows=; give scan() its Result, or its output")
    if table := known_table(scan.format, scan.survey):
        table.require_one_type(table.read_names)


def _with_hosts_in_order(file: StoredFile) -> StoredFile:
    """The NameNode shuffles a block's hosts, which would change the plan."""
    if not file.blocks:
        return file
    return replace(file, blocks=[block._replace(hosts=tuple(sorted(block.hosts))) for block in file.blocks])
