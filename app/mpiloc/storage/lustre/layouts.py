"""Reads the attribute `lustre.lov`, whose structures are those of `lustre_user.h`."""

import os
import struct
from typing import NamedTuple

# lov_user_md, without a pool, with one, and with a list of targets.
_PLAIN_MAGIC = 0x0BD10BD0
_POOL_MAGIC = 0x0BD30BD0
_SPECIFIC_MAGIC = 0x0BD50BD0
_COMPOSITE_MAGIC = 0x0BD60BD0
# Its magic, and after the pattern and the object's id, the stripes' size and count. Then the pool's name.
_PLAIN = struct.Struct("<I20xIh2x")
_POOL = struct.Struct("16s")
# lov_comp_md_v1 has the number of its entries, and each entry its flags, its range and the offset of a plain layout.
_COMPOSITE = struct.Struct("<14xH16x")
_ENTRY = struct.Struct("<4xIQQI20x")
# Such a component is only room for the one before it to grow, and has the size of a step where a stripe's would be.
_IS_EXTENSION = 0x40
_END_OF_FILE = 2**64 - 1


class Component(NamedTuple):
    """A range of a file. A factor or a unit of zero is the file system's default."""

    start: int
    end: int
    factor: int
    unit: int
    pool: str


def parse_layout(layout: bytes) -> list[Component]:
    """Give the components in order: of a mirrored file, the first mirror's. Give none for another kind of layout."""
    try:
        if int.from_bytes(layout[:4], "little") == _COMPOSITE_MAGIC:
            return _parse_composite(layout)
        return [_parse_plain(layout, 0, 0, _END_OF_FILE)]
    except (struct.error, ValueError):
        return []


def _parse_composite(layout: bytes) -> list[Component]:
    (count,) = _COMPOSITE.unpack_from(layout)
    components: list[Component] = []
    for number in range(count):
        flags, start, end, offset = _ENTRY.unpack_from(layout, _COMPOSITE.size + number * _ENTRY.size)
        if components and start < components[-1].end:
            break
        if components and flags & _IS_EXTENSION:
            components[-1] = components[-1]._replace(end=end)
        else:
            components.append(_parse_plain(layout, offset, start, end))
    return components


def _parse_plain(layout: bytes, offset: int, start: int, end: int) -> Component:
    magic, size, count = _PLAIN.unpack_from(layout, offset)
    if magic == _PLAIN_MAGIC:
        return Component(start, end, count, size, "")
    if magic not in (_POOL_MAGIC, _SPECIFIC_MAGIC):
        raise ValueError(magic)
    (pool,) = _POOL.unpack_from(layout, offset + _PLAIN.size)
    return Component(start, end, count, size, os.fsdecode(pool.partition(b"\0")[0]))
