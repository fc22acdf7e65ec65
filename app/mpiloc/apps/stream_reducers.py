"""The reducers of a streaming job: one on each rank, or as many as the user asks for."""

from collections.abc import Iterable, Iterator
from functools import partial
from itertools import chain, groupby
from operator import itemgetter

import numpy as np
import pyarrow as pa
from mpi4py import MPI

from mpiloc.apps.pipes import piped
from mpiloc.apps.stream_tasks import JobVariables, as_row, keyed_lines
from mpiloc.engine.batches import Batches
from mpiloc.engine.sinks.base import Delivery
from mpiloc.engine.sinks.text import Text
from mpiloc.kernels.columns import numbers_of
from mpiloc.kernels.partition import hash_partitions
from mpiloc.kernels.rows import RowCodec
from mpiloc.kernels.sort import group_starts
from mpiloc.kernels.text import join_lines

# Sorts by a reducer's number, and then by a line's key. Each field begins with a byte that tells a null.
_KEYS = RowCodec([pa.uint32(), pa.binary()])
_NUMBER_IN_KEY = slice(1, 5)


def reduce_on_rank(command: str, longest: int, variables: JobVariables, batches: Batches) -> Batches:
    lines = (join_lines(batch["line"]) for batch in batches)
    return map(as_row, piped(command, lines, "the reducer", longest, variables.of_reducer(MPI.COMM_WORLD.rank)))


class NumberedReducers(Text):
    """Runs a rank's reducers in turn, each into a part of its own. With no command, a reducer copies its lines."""

    def __init__(self, path: str, command: str | None, longest: int, variables: JobVariables) -> None:
        super().__init__(path)
        self._command = command
        self._longest = longest
        self._variables = variables
        self.keying = partial(_keyed_by_reducer, variables.reducers)

    @staticmethod
    def rank_of(key: bytes, ranks: int) -> int:
        return int.from_bytes(key[_NUMBER_IN_KEY]) % ranks

    def deliver(self, batches: Batches, delivery: Delivery) -> None:
        groups = groupby(_by_reducer(batches), itemgetter(0))
        upcoming, pieces = next(groups, (None, iter(())))
        for number in range(delivery.group.rank, self._variables.reducers, delivery.group.size):
            if number != upcoming:
                self._reduce(number, (), delivery)
                continue
            self._reduce(number, map(itemgetter(1), pieces), delivery)
            upcoming, pieces = next(groups, (None, iter(())))

    def _reduce(self, number: int, lines: Iterable[bytes], delivery: Delivery) -> None:
        with delivery.numbered_parts(number).create(self.suffix) as part:
            if self._command is None:
                for text in lines:
                    part.write(text)
                return
            # As in Hadoop, a reducer with no line is started too.
            given = chain([b""], lines)
            output = piped(self._command, given, f"reducer {number}", self._longest, self._variables.of_reducer(number))
            self.write(map(as_row, output), part)


def _keyed_by_reducer(reducers: int, rows: pa.RecordBatch) -> pa.RecordBatch:
    keys, lines = keyed_lines(rows).columns
    numbers = hash_partitions(keys, reducers).view(pa.uint32())
    return pa.RecordBatch.from_arrays([_KEYS.encode([numbers, keys]), lines, numbers], ["key", "line", "reducer"])


def _by_reducer(batches: Batches) -> Iterator[tuple[int, bytes]]:
    for batch in filter(len, batches):
        numbers = numbers_of(batch["reducer"], np.uint32)
        starts = group_starts(batch["reducer"])
        for start, end in zip(starts, [*starts[1:], len(batch)], strict=True):
            yield int(numbers[start]), join_lines(batch["line"][start:end])
