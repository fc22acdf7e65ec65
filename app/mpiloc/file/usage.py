"""What this process has done with HDFS files. Under libmpiloc the figures lie in its memory, for `exec --report`."""

import ctypes
import time
from collections.abc import Iterator
from contextlib import contextmanager


class Usage(ctypes.Structure):
    """As pmpi/src/report.h declares it."""

    _fields_ = (
        ("buffered_calls", ctypes.c_int64),
        ("calls", ctypes.c_int64),
        ("local_bytes", ctypes.c_int64),
        ("remote_bytes", ctypes.c_int64),
        ("cache_bytes", ctypes.c_int64),
        ("written_bytes", ctypes.c_int64),
        ("seconds", ctypes.c_double),
    )


try:
    usage = Usage.in_dll(ctypes.CDLL(None), "mpiloc_usage")
except ValueError:
    usage = Usage()


@contextmanager
def timed() -> Iterator[None]:
    began = time.perf_counter()
    try:
        yield
    finally:
        seconds = time.perf_counter() - began
        usage.seconds += seconds
