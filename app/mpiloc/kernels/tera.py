"""The records of Hadoop's TeraGen."""

import pyarrow as pa

import _mpiloc_native as native
from mpiloc.kernels.columns import fixed_width_array, fixed_width_bytes

RECORD_BYTES = 100
KEY_BYTES = 10


def tera_records(first: int, count: int) -> pa.Array:
    return fixed_width_array(pa.binary(RECORD_BYTES), native.tera_records(first, count))


def tera_checksum(records: pa.Array) -> tuple[int, int]:
    """Give the sum of the records' CRC-32, and how many of them bear TeraGen's marks."""
    checksum, marked = native.tera_checksum(fixed_width_bytes(records))
    return checksum, marked
