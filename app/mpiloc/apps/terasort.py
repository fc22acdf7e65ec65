"""TeraGen, TeraSort and TeraValidate, on Hadoop's records of 100 bytes."""

from collections.abc import Iterator
from itertools import pairwise
from typing import Any, NamedTuple

import pyarrow as pa
from mpi4py import MPI

from mpiloc import Job, MpilocError, Report, Result, count, fixed_width, input_position, to_fixed_width
from mpiloc.kernels.columns import leading_bytes
from mpiloc.kernels.sort import first_descent
from mpiloc.kernels.tera import KEY_BYTES, RECORD_BYTES, tera_checksum, tera_records

ROWS_A_BATCH = 10_000


class Verdict(NamedTuple):
    rows: int
    checksum: int
    compared_with: str | None


def teragen(rows: int, output: str, **options: Any) -> Report:
    """Collective."""
    return Job(map_batch=lambda _: _own_records(rows)).run(Result.of([None]), to_fixed_width(output), **options)


def terasort(inputs: list[str], output: str, **options: Any) -> Report:
    """A record begins with its key, so the records themselves are sorted. Collective."""
    return Job(sort=True).run(fixed_width(*inputs, width=RECORD_BYTES), to_fixed_width(output), **options)


def teravalidate(path: str, *, checksum: int | None = None, order_only: bool = False, **options: Any) -> Verdict:
    """Raise MpilocError unless the records are in order and have the checksum. Collective.

    Without a checksum, TeraGen's records must have the one that TeraGen gives for their number.
    """
    spans = Job(map_batch=_check_batch).run(fixed_width(path, width=RECORD_BYTES), **options)
    counters = spans.report.counters
    verdict = Verdict(counters.get("rows", 0), counters.get("checksum", 0), None)
    for before, after in pairwise(
        sorted(spans.gather(everywhere=True), key=lambda span: (span[0].split("/"), span[1]))
    ):
        if after[2] < before[3]:
            raise _disorder(*after[:2])
    if not verdict.rows and checksum is None and not order_only:
        raise MpilocError(f"{path} holds no record (--checksum 0 accepts that)")
    if checksum is not None:
        verdict = verdict._replace(compared_with="the one given")
    elif 2 * counters.get("rows of teragen", 0) > verdict.rows and not order_only:
        checksum = _checksum_of_teragen(verdict.rows)
        verdict = verdict._replace(compared_with=f"that of teragen {verdict.rows}")
    if checksum not in (None, verdict.checksum):
        raise MpilocError(
            f"{path}: records were lost or altered: the checksum is {verdict.checksum}, and {verdict.compared_with} "
            f"is {checksum} (--order-only leaves this check out)"
        )
    return verdict


def _own_records(rows: int) -> Iterator[pa.RecordBatch]:
    rank = MPI.COMM_WORLD.rank
    ranks = MPI.COMM_WORLD.size
    end = rows * (rank + 1) // ranks
    for first in range(rows * rank // ranks, end, ROWS_A_BATCH):
        yield pa.RecordBatch.from_arrays([tera_records(first, min(ROWS_A_BATCH, end - first))], ["record"])


def _check_batch(batch: pa.RecordBatch) -> pa.RecordBatch:
    """Give the batch's place, and its first and last key."""
    (file, offset) = input_position()
    keys = leading_bytes(batch.column(0), KEY_BYTES)
    if (row := first_descent(keys)) is not None:
        raise _disorder(file, offset + row * RECORD_BYTES)
    _tally(batch)
    return pa.record_batch({"file": [file], "offset": [offset], "first": [keys[0].as_py()], "last": [keys[-1].as_py()]})


def _tally(batch: pa.RecordBatch) -> None:
    checksum, marked = tera_checksum(batch.column(0))
    count("rows", len(batch))
    count("rows of teragen", marked)
    count("checksum", checksum)


def _checksum_of_teragen(rows: int) -> int:
    def tally_own(_: pa.RecordBatch) -> None:
        for batch in _own_records(rows):
            _tally(batch)

    return Job(map_batch=tally_own).run(Result.of([None]), progress=False).report.counters["checksum"]


def _disorder(file: str, offset: int) -> MpilocError:
    return MpilocError(f"{file}: the record at byte {offset} is out of order")
