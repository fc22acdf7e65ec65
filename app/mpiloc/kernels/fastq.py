"""FASTQ reads."""

import pyarrow as pa

import _mpiloc_native as native
from mpiloc.kernels.columns import binary_array

_PROBLEMS = (
    "does not begin with '@'",
    "is cut short",
    "has no sequence line",
    "has no '+' on its third line; a read has four lines, so a wrapped one must be joined first",
    "has more qualities than bases",
)


class NotFastq(Exception):
    def __init__(self, offset: int, problem: str) -> None:
        self.offset = offset
        self.problem = problem


def split_fastq(text: bytes | memoryview) -> list[pa.Array]:
    """Give the ids, the descriptions, the sequences and the qualities. Raise NotFastq for the first faulty read."""
    *columns, fault, offset = native.split_fastq(text)
    if fault:
        raise NotFastq(offset, _PROBLEMS[fault - 1])
    return [binary_array(column) for column in columns]
