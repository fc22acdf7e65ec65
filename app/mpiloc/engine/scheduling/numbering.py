"""Numbers for a job's splits, like those of Hadoop's map tasks."""

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

from mpiloc.engine.scheduling.tasks import Task
from mpiloc.formats.base import Format
from mpiloc.formats.split_file import SplitFile

if TYPE_CHECKING:
    from mpiloc.comm.group import Group


class NumberedFormat(Format):
    """Its splits are numbered in the input's order. A resumed run goes on after the numbers of the earlier ones."""

    numbers: dict[tuple[str, int], int]
    split_count: int

    def number_of(self, split: SplitFile) -> int:
        return self.numbers[split.name, split.start]


def number_splits(formats: Iterable[Format], own: Sequence[Task], first: int, group: "Group") -> int:
    """Give the number after the last. Every rank learns all the numbers, since it may steal any split. Collective."""
    numbered = [source for source in formats if isinstance(source, NumberedFormat)]
    if not numbered:
        return first
    shares = group.allgather([(task.split.file, task.split.offset, task.file.url) for task in own])
    ordered = sorted(split for share in shares for split in share)
    for source in numbered:
        source.numbers = {(url, offset): number for number, (_, offset, url) in enumerate(ordered, first)}
        source.split_count = first + len(ordered)
    return first + len(ordered)
