"""Writing under WRITE_ON_CLOSE: what the ranks do together at Close.

The parts that were streamed leave gaps. The ranks share the gaps among them, send each other the spooled pieces
that fall into them, and write each gap as one more part. HDFS then joins the parts, and a rename shows the file.
"""

from collections.abc import Sequence
from contextlib import ExitStack, closing
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from mpiloc.comm.group import Group
from mpiloc.file.errors import written_twice
from mpiloc.file.image import Image
from mpiloc.file.pieces import Pieces
from mpiloc.file.spool import Spool, decode, encode
from mpiloc.file.target import Target
from mpiloc.kernels.pieces import gather
from mpiloc.storage.commit import extend_file, publish_file

STREAMED = -1


class Part(NamedTuple):
    start: int
    end: int
    name: str
    # The rank that fills a gap.
    owner: int = STREAMED


def assemble(group: Group, target: Target, parts: Sequence[Part], spool: Spool, *, size: int, kept: int) -> None:
    """`kept` bytes of the old file still count. Collective."""
    # Before the copying, which a changed file would make vain.
    group.from_root(target.claim.check)
    lowest = min([size, spool.lowest_offset, *(part.start for part in parts)])
    everyone = group.allgather((parts, lowest))
    # An old file that is only added to need not be copied.
    extending = 0 < kept == target.old_size <= min(offset for _, offset in everyone) and target.has_old_layout
    streamed = sorted(part for parts, _ in everyone for part in parts)
    with ExitStack() as stack:
        with group.together():
            layout = _lay_out(target, streamed, kept if extending else 0, size, group.size)
            own = [part for part in layout if part.owner == group.rank]
            image = stack.enter_context(closing(Image(own[0].start, own[-1].end))) if own else None
        _exchange(group, target, layout, spool, image)
        with group.together():
            for part in own:
                assert image is not None
                _fill(target, part, image, kept, group.host)
    group.from_root(lambda: _commit(target, layout, group.host, extending=extending))


def _lay_out(target: Target, streamed: Sequence[Part], start: int, size: int, ranks: int) -> list[Part]:
    """Cover the file from `start` on. A rank's share of the gaps is whole blocks, so that few come out short."""
    edges = [Part(start, start, ""), *streamed, Part(size, size, "")]
    for before, after in pairwise(edges):
        if after.start < before.end:
            raise written_twice(str(target.location), after.start)
    gaps = [(before.end, after.start) for before, after in pairwise(edges)]
    blocks = -(-sum(end - start for start, end in gaps) // target.block_size)
    share = -(-blocks // ranks) * target.block_size
    layout, covered = list(streamed), 0
    for start, end in gaps:
        while start < end:
            length = min(end - start, share - covered % share)
            layout.append(Part(start, start + length, f"gap-{start}", covered // share))
            start, covered = start + length, covered + length
    return sorted(layout)


def _exchange(group: Group, target: Target, layout: Sequence[Part], spool: Spool, image: Image | None) -> None:
    """Send every spooled piece to its gap's owner, a record from each rank in each round."""
    records = spool.records()
    while True:
        outgoing = None
        with group.together():
            if record := next(records, None):
                outgoing = _address(target, layout, *record)
        if not group.any(outgoing is not None):
            return
        incoming = group.exchange(outgoing or {})
        with group.together():
            for message in incoming.values():
                assert image is not None
                if (twice := image.put(*decode(message))) is not None:
                    raise written_twice(str(target.location), twice)
            if image:
                image.release_memory()


def _address(target: Target, layout: Sequence[Part], pieces: Pieces, data: memoryview, limit: int) -> dict[int, bytes]:
    """Divide a record into a message for each owner. What lies past `limit` has been cut off by Set_size."""
    sources = pieces.lengths.cumsum() - pieces.lengths
    alive = pieces.offsets < limit
    pieces = Pieces(pieces.offsets, np.minimum(pieces.ends, limit) - pieces.offsets).select(alive)
    if not len(pieces.offsets):
        return {}
    cut, interval, origin = pieces.cut_at(np.array([*(part.start for part in layout), layout[-1].end]))
    sources = sources[alive][origin] + cut.offsets - pieces.offsets[origin]
    owners = np.array([part.owner for part in layout])[interval]
    messages = {}
    for owner in np.unique(owners).tolist():
        chosen = cut.select(owners == owner)
        if owner == STREAMED:
            raise written_twice(str(target.location), int(chosen.offsets[0]))
        packed = memoryview(bytearray(chosen.total))
        gather(data, sources[owners == owner], chosen.lengths, packed)
        messages[owner] = encode(chosen, packed)
    return messages


def _fill(target: Target, part: Part, image: Image, kept: int, host: str) -> None:
    with target.create(target.staging / part.name) as writer:
        offset = part.start
        for data in target.background(part.start, part.end, kept, host):
            image.overlay(offset, data)
            writer.write(data)
            offset += len(data)


def _commit(target: Target, layout: Sequence[Part], host: str, *, extending: bool) -> None:
    first, *rest = [target.staging / part.name for part in layout] or [target.empty]
    first.fs.concat(first.path, [part.path for part in rest])
    if not extending:
        publish_file(target.claim, first)
    elif layout and not extend_file(target.claim, first):
        # Appending to the file itself could leave a part of the new bytes in it.
        whole = target.staging / "whole"
        with target.create(whole) as writer:
            for data in target.background(0, target.old_size, target.old_size, host):
                writer.write(data)
        whole.fs.concat(whole.path, [first.path])
        publish_file(target.claim, whole)
    target.staging.remove()
