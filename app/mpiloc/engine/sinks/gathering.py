"""Brings a partition's rows together on few ranks, so that a table does not get a tiny file from each."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence

import numpy as np
import pyarrow as pa

from mpiloc.engine.batches import Batches, gathered
from mpiloc.engine.sinks.base import Delivery
from mpiloc.engine.spool import Spool
from mpiloc.kernels.columns import int32_array, numbers_of
from mpiloc.kernels.partition import divide


def choose_writers(sizes: Sequence[Mapping[bytes, int]], part_bytes: int) -> list[dict[bytes, int]]:
    """Given each rank's bytes in its partitions, tell it the rank that writes each of them.

    Ranks that follow each other share a writer until they have a part's worth, so the rows keep their order. The writer
    is one of them, and a rank with that much of its own keeps it.
    """
    holders: dict[bytes, list[int]] = {}
    for rank, own in enumerate(sizes):
        for partition in own:
            holders.setdefault(partition, []).append(rank)
    writers: list[dict[bytes, int]] = [{} for _ in sizes]
    loads = [0] * len(sizes)
    for partition, ranks in holders.items():
        for run in _runs({rank: sizes[rank][partition] for rank in ranks}, part_bytes):
            _, writer = min((loads[rank] - size, rank) for rank, size in run.items())
            loads[writer] += sum(run.values())
            for rank in run:
                writers[rank][partition] = writer
    return writers


def _runs(sizes: Mapping[int, int], part_bytes: int) -> Iterator[dict[int, int]]:
    run: dict[int, int] = {}
    held = 0
    for rank, size in sizes.items():
        if run and max(held, size) >= part_bytes:
            yield run
            run = {}
            held = 0
        run[rank] = size
        held += size
    yield run


def gather_partitions(
    batches: Batches, part_bytes: int, delivery: Delivery, receive: Callable[[pa.RecordBatch], None]
) -> None:
    """The batches' first column tells a row's partition, and is not handed on. Collective."""
    group = delivery.group
    budget = delivery.budget
    waiting = Spool(delivery.area, budget.stored)
    numbers: dict[bytes, int] = {}
    sizes = Counter[bytes]()
    for batch in filter(len, batches):
        encoded = batch.column(0).dictionary_encode()
        partitions = encoded.dictionary.to_pylist()
        indices = numbers_of(encoded.indices, np.int32)
        rows = batch.remove_column(0)
        row_bytes = 1 + rows.nbytes // len(rows)
        sizes.update(dict(zip(partitions, (np.bincount(indices) * row_bytes).tolist(), strict=True)))
        own_numbers = np.array([numbers.setdefault(partition, len(numbers)) for partition in partitions], np.int32)
        waiting.put(rows.add_column(0, "", int32_array(own_numbers[indices])))
    everyones = group.gather(sizes)
    writers = group.scatter_from_root(lambda: choose_writers(everyones, part_bytes))
    writer_by_number = np.array([writers[partition] for partition in numbers], np.int32)

    def addressed() -> Iterator[tuple[int, pa.RecordBatch]]:
        for some in gathered(waiting.drain(), budget.before_partitioning(group.size)):
            choices = [int32_array(writer_by_number[numbers_of(batch.column(0), np.int32)]) for batch in some]
            yield from divide([batch.remove_column(0) for batch in some], choices, group.size)

    delivery.move(addressed(), receive)
