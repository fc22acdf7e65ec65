"""What a forked child must not share with its parent: connections, threads that it lacks, and unfinished writes."""

import ctypes
import os
from collections.abc import Callable
from typing import Generic, TypeVar

T = TypeVar("T")


class PerProcess(Generic[T]):
    """A value that each process makes for itself, when it first needs it."""

    def __init__(self, make: Callable[[], T]) -> None:
        self._make = make
        self._made: tuple[int, T] | None = None

    def get(self) -> T:
        if self._made is None or self._made[0] != os.getpid():
            self._made = os.getpid(), self._make()
        return self._made[1]


def abandon(value: object) -> None:
    """In a child, keep what it has inherited from ever being finalized, even at exit."""
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(value))
