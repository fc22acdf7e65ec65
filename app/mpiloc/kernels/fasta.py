"""FASTA records."""

import pyarrow as pa

import _mpiloc_native as native
from mpiloc.kernels.columns import binary_array


class NotFasta(Exception):
    def __init__(self, offset: int) -> None:
        self.offset = offset


def split_fasta(text: bytes | memoryview) -> list[pa.Array]:
    """Give the ids, the descriptions, and the sequences without their line breaks."""
    *columns, fault = native.split_fasta(text)
    if fault >= 0:
        raise NotFasta(fault)
    return [binary_array(column) for column in columns]
