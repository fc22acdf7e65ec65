"""No Lustre runs here: these tests build its layouts as lustre_user.h documents them."""

import os
import struct

import pytest

from mpiloc import MpilocError, MpilocWarning
from mpiloc.placement import align, blind, blocks_of, cut
from mpiloc.storage import Location, StoredFile, lustre
from mpiloc.storage.lustre import Striping, parse_layout, set_striping

MIB = 1 << 20


def plain(count, size, magic=0x0BD10BD0, pool=b""):
    return struct.pack("<IIQQIHH", magic, 1, 7, 0x200000400, size, count, 0) + pool


def composite(*layouts, last_flags=0x10):
    header = struct.pack("<IIIHHHBBHHQ", 0x0BD60BD0, 0, 1, 0, len(layouts), 0, 0, 0, 0, 0, 0)
    offsets = [32 + 48 * len(layouts) + sum(map(len, layouts[:number])) for number in range(len(layouts))]
    entries = [
        struct.pack(
            "<IIQQIIIQI",
            number,
            last_flags if layout is layouts[-1] else 0x10,
            number * MIB,
            2**64 - 1,
            offset,
            len(layout),
            0,
            0,
            0,
        )
        for number, (offset, layout) in enumerate(zip(offsets, layouts, strict=True))
    ]
    return b"".join([header, *entries, *layouts])


@pytest.mark.parametrize(
    ("layout", "expected"),
    [
        (plain(4, MIB), (4, MIB)),
        (plain(0xFFFF, 4 * MIB, 0x0BD30BD0, b"flash".ljust(16, b"\0")), (-1, 4 * MIB)),
        (composite(plain(1, MIB) + bytes(24), plain(8, 16 * MIB)), (8, 16 * MIB)),
        (composite(plain(8, 16 * MIB), plain(0, 65536), last_flags=0x40), (8, 16 * MIB)),
        (plain(4, MIB, magic=0x0BD70BD0), None),
        (composite(plain(1, MIB))[:60], None),
    ],
)
def test_layouts(layout, expected):
    assert parse_layout(layout) == expected


@pytest.mark.filterwarnings("ignore:this mount is not Lustre")
def test_paths_stay_under_the_root(tmp_path, monkeypatch):
    monkeypatch.setenv("MPILOC_LUSTRE_ROOT", str(tmp_path))
    assert Location.parse("lustre:///../a b/c") == Location("", f"{tmp_path}/a b/c")
    with pytest.raises(MpilocError, match="did you mean lustre:///a/b"):
        Location.parse("lustre://a/b")
    monkeypatch.setenv("MPILOC_LUSTRE_ROOT", str(tmp_path / "unmounted"))
    with pytest.raises(MpilocError, match="no directory here"):
        Location.parse("lustre:///a")


def test_striping_is_set_through_lfs_and_read_back(tmp_path, monkeypatch):
    (lfs := tmp_path / "lfs").write_text('#!/bin/sh\nprintf "%s\\n" "$@" >"$6"\n')
    lfs.chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")
    monkeypatch.setattr(lustre, "is_lustre", lambda path: True)
    monkeypatch.setattr(os, "getxattr", lambda path, name: {"lustre.lov": plain(2, MIB)}[name], raising=False)
    with pytest.warns(MpilocWarning, match="factor=2.*not.*factor=4"):
        set_striping(path := str(tmp_path / "a; b"), Striping(4, MIB))
    assert (tmp_path / "a; b").read_text().splitlines() == ["setstripe", "-c", "4", "-S", str(MIB), path]
    at = Location.parse(path)
    assert at.fs.locate(at.find(), None).block_size == MIB
    with pytest.raises(MpilocError, match="multiple of 64KiB"):
        set_striping(path, Striping(1, 1000))


@pytest.mark.parametrize("size", [1, MIB, 10 * MIB + 5, 11 * MIB - 5])
def test_splits_begin_at_stripes_and_cover_the_file(size):
    file = StoredFile("/lustre/f", size, MIB)
    splits = [split for run in blind(blocks_of(file), ["a"] * 3) for split in align(cut(run, 700_000), [file])]
    assert [split.offset for split in splits] == [0, *(split.end for split in splits[:-1])]
    assert splits[-1].end == size
    assert all(split.offset % MIB == 0 for split in splits)
