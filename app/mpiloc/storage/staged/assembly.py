"""Closing a staged file: each gap between the streamed parts becomes one more part, and concat joins them all."""

import threading
from collections.abc import Callable, Sequence
from contextlib import closing
from typing import NamedTuple

from mpiloc.runtime.threads import in_thread
from mpiloc.sizes import MIB
from mpiloc.storage.commit import extend_file, publish_file
from mpiloc.storage.locations import Location
from mpiloc.storage.protocol import Reader
from mpiloc.storage.staged.target import Target

# Creating and closing a file is mostly waiting for the NameNode.
PARTS_AT_A_TIME = 4


class Part(NamedTuple):
    start: int
    end: int
    file: Location

    @classmethod
    def for_gap(cls, target: Target, start: int, end: int) -> "Part":
        return cls(start, end, target.staging / f"gap-{start}")


def find_gaps(parts: Sequence[Part], start: int, size: int) -> list[tuple[int, int]]:
    """Give the ranges that the parts leave, from `start` on."""
    starts = [start, *sorted(part.end for part in parts)]
    ends = [*sorted(part.start for part in parts), size]
    return [gap for gap in zip(starts, ends, strict=True) if gap[0] < gap[1]]


def fill_gaps(
    target: Target, gaps: Sequence[Part], open_staged: Callable[[], Reader], meanwhile: Callable[[], None]
) -> None:
    """Copy each gap's bytes from the staged file into its part."""
    waiting = iter(gaps)
    stopped = threading.Event()

    def fill() -> None:
        window = memoryview(bytearray(MIB))
        with closing(open_staged()) as staged:
            for start, end, file in waiting:
                with target.create(file) as writer:
                    for offset in range(start, end, MIB):
                        if stopped.is_set():
                            raise InterruptedError
                        staged.read_into(offset, window[: end - offset], end)
                        writer.write(window[: end - offset])

    fillers = [in_thread(fill) for _ in gaps[:PARTS_AT_A_TIME]]
    try:
        meanwhile()
        for filler in fillers:
            filler.result()
    except Exception:
        stopped.set()
        for filler in fillers:
            filler.exception()
        raise
    finally:
        stopped.set()


def commit(target: Target, parts: Sequence[Part], size: int, host: str) -> None:
    """Join the parts and show the file. If they do not begin at its start, they are added to the old one."""
    first, *rest = [part.file for part in sorted(parts, key=lambda part: part.start)] or [target.empty]
    first.fs.concat(first.path, [part.path for part in rest])
    if not min([size, *(part.start for part in parts)]):
        publish_file(target.claim, first)
    elif parts and not extend_file(target.claim, first):
        # Appending to the file itself could leave a part of the new bytes in it.
        whole = target.staging / "whole"
        with target.create(whole) as writer:
            for data in target.unwritten(0, target.old_size, target.old_size, host):
                writer.write(data)
        whole.fs.concat(whole.path, [first.path])
        publish_file(target.claim, whole)
    target.staging.remove()
