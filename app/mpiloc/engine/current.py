"""What a user's function can ask of the job that runs it, and tell it."""

from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from operator import index

from mpiloc.errors import MpilocError
from mpiloc.formats.split_file import SplitFile

_counters: Counter[str] = Counter()
_recounted: Counter[str] = Counter()
_splits: list[SplitFile] = []


def count(name: str, amount: int = 1) -> None:
    """Add a whole number to a counter. `report.counters` has the sums over all the ranks. Not collective.

    Raises TypeError for any other amount.
    """
    _counters[name] += index(amount)


def input_position() -> tuple[str, int]:
    """Give the file that the map is reading, and the offset at which the current batch begins. Not collective.

    Raises MpilocError outside a map over files.
    """
    if not _splits:
        raise MpilocError("only a map over files has an input position")
    return _splits[-1].name, _splits[-1].batch_offset


def counters() -> Counter[str]:
    return _counters.copy()


def counters_of_map() -> Counter[str]:
    """Leave out what is `recounted`."""
    kept = counters()
    kept.subtract(_recounted)
    return kept


def reset_counters() -> None:
    _counters.clear()
    _recounted.clear()


@contextmanager
def recounted() -> Iterator[None]:
    """For work that is done during the map, but again for the rows that a later run takes from a checkpoint."""
    _recounted.subtract(_counters)
    yield
    _recounted.update(_counters)


@contextmanager
def reading(split: SplitFile) -> Iterator[None]:
    _splits.append(split)
    try:
        yield
    except (Exception, SystemExit) as error:
        error.add_note(f"while mapping {split.name}, in the batch at byte offset {split.batch_offset}")
        raise
    finally:
        _splits.remove(split)
