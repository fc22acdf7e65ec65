"""POSIX ACLs, as Linux keeps them in extended attributes."""

import struct
from collections.abc import Iterator

from mpiloc.storage.protocol import Acl

ATTRIBUTES = {"access": "system.posix_acl_access", "default": "system.posix_acl_default"}

# From Linux's posix_acl.h and posix_acl_xattr.h. A tag depends on whether the entry has an id.
_HEADER = struct.pack("<I", 2)
_ENTRY = struct.Struct("<HHI")
_NO_ID = 0xFFFFFFFF
_TAGS = {
    ("user", False): 0x01,
    ("user", True): 0x02,
    ("group", False): 0x04,
    ("group", True): 0x08,
    ("mask", False): 0x10,
    ("other", False): 0x20,
}
_KINDS = {tag: kind for kind, tag in _TAGS.items()}
# The access entries that the mode holds, with their places in it.
_IN_THE_MODE = {"access:user:": 6, "access:mask:": 3, "access:other:": 0}


def parse(scope: str, value: bytes) -> Iterator[tuple[str, int]]:
    for tag, rights, number in _ENTRY.iter_unpack(value[len(_HEADER) :]):
        kind, is_named = _KINDS[tag]
        key = f"{scope}:{kind}:{number if is_named else ''}"
        if key not in _IN_THE_MODE:
            yield key, rights


def serialize(scope: str, acl: Acl, permission: int) -> bytes | None:
    """Give None if the ACL has no entry of this scope."""
    entries = {key: rights for key, rights in acl if key.startswith(scope)}
    if not entries:
        return None
    if scope == "access":
        entries |= {key: permission >> shift & 0o7 for key, shift in _IN_THE_MODE.items()}
    ordered = []
    for key, rights in entries.items():
        _, kind, name = key.split(":")
        ordered.append((_TAGS[kind, bool(name)], int(name or _NO_ID), rights))
    return _HEADER + b"".join(_ENTRY.pack(tag, rights, number) for tag, number, rights in sorted(ordered))
