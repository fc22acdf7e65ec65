"""No Lustre runs here. lustre_layouts.json has attributes from 2.17.57 with four OSTs, and what `lfs` said of them."""

import json
import os
import re
from pathlib import Path

import pytest

from mpiloc import MpilocError, MpilocWarning, lines
from mpiloc.engine.options import Options
from mpiloc.engine.scheduling.tasks import plan_job
from mpiloc.storage import Location
from mpiloc.storage.lustre import striping
from mpiloc.storage.lustre.layouts import parse_layout
from mpiloc.storage.protocol import Striping

MIB = 1 << 20
RECORDED = json.loads(Path(__file__).with_name("lustre_layouts.json").read_text())
LAYOUTS = {name: bytes.fromhex(each["hex"]) for name, each in RECORDED.items()}


@pytest.fixture
def lustre(tmp_path, monkeypatch):
    """Give a function that names the layouts of directories and of files. `lfs` notes its arguments in `calls`."""
    (lfs := tmp_path / "lfs").write_text(f'#!/bin/sh\nprintf "%s\\n" "$@" >{tmp_path}/calls\n')
    lfs.chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")
    monkeypatch.setattr(striping, "is_lustre", lambda path: True)

    def set_layouts(directories, files):
        monkeypatch.setattr(os, "getxattr", lambda path, _: LAYOUTS[directories if Path(path).is_dir() else files])

    return set_layouts


@pytest.mark.parametrize("name", RECORDED)
def test_layouts_are_read_as_lfs_reads_them(name):
    said = re.findall(r"stripe_count: (\S+) \S*stripe_size: (\d+)(?: \S*pool: (\w+))?", RECORDED[name]["getstripe"])
    said = said[:1] if "flr" in name else said
    components = parse_layout(LAYOUTS[name])
    # Where a directory names no size, lfs shows the file system's.
    found = [(each.factor, each.unit or 4 * MIB, each.pool) for each in components]
    assert found == [(int(factor), int(unit), pool) for factor, unit, pool in said]
    assert [each.start for each in components] == [0, *(each.end for each in components)][: len(components)]


def test_a_layout_that_is_cut_short_is_none():
    assert parse_layout(LAYOUTS["pfl"][:200]) == []


@pytest.mark.filterwarnings("ignore:this mount is not Lustre")
def test_paths_stay_under_the_root(tmp_path, monkeypatch):
    monkeypatch.setenv("MPILOC_LUSTRE_ROOT", str(tmp_path))
    assert Location.parse("lustre:///../a b/c") == Location("", f"{tmp_path}/a b/c")
    with pytest.raises(MpilocError, match="did you mean lustre:///a/b"):
        Location.parse("lustre://a/b")
    monkeypatch.setenv("MPILOC_LUSTRE_ROOT", str(tmp_path / "unmounted"))
    with pytest.raises(MpilocError, match="no directory here"):
        Location.parse("lustre:///a")


@pytest.mark.filterwarnings("ignore:this mount is not Lustre")
def test_a_rank_spills_to_a_lustre_name(tmp_path, monkeypatch):
    monkeypatch.setenv("MPILOC_LUSTRE_ROOT", str(tmp_path))
    assert Options(spill_dir="lustre:///spill").scratch == f"{tmp_path}/spill"
    with pytest.raises(MpilocError, match="not to hdfs:///spill"):
        Options(spill_dir="hdfs:///spill")


@pytest.mark.parametrize(
    ("directory", "wanted", "flags"),
    [
        ("dir_plain", Striping(0, 128 << 10), "-c 2 -S 131072"),
        ("dir_specific", Striping(2, 0), "-c 2 -S 196608"),
        ("dir_pfl", Striping(0, 128 << 10), "-c 4 -S 131072"),
        ("dir_pool", Striping(0, 128 << 10), "-c 2 -S 131072 -p fast"),
    ],
)
@pytest.mark.filterwarnings("error")
def test_what_is_not_given_is_inherited(tmp_path, lustre, directory, wanted, flags):
    lustre(directory, "plain")
    for path in (tmp_path, tmp_path / "a; b"):
        striping.set_striping(str(path), wanted)
        assert (tmp_path / "calls").read_text().splitlines() == ["setstripe", *flags.split(), str(path)]


def test_a_warning_goes_by_what_a_new_file_gets(tmp_path, lustre):
    lustre("dir_overstriped", "plain_all")
    (folder := tmp_path / "out").mkdir()
    with pytest.warns(MpilocWarning, match="factor=4.*not.*factor=8"):
        striping.set_striping(str(folder), Striping(8))
    assert list(folder.iterdir()) == []
    with pytest.raises(MpilocError, match="multiple of 64KiB"):
        striping.set_striping(str(folder), Striping(1, 1000))


@pytest.mark.parametrize("layout", ["plain", "default", "pfl_written", "sel_written", "dom_written", "flr"])
@pytest.mark.parametrize("size", [3 * MIB, 200 * MIB + 5])
def test_shares_are_even_and_begin_at_stripes_where_those_are_small(tmp_path, lustre, layout, size):
    lustre("dir_plain", layout)
    with (tmp_path / "f").open("wb") as sparse:
        sparse.truncate(size)
    at = Location.parse(tmp_path / "f")
    file = at.fs.locate(at.find(), None)
    plan = plan_job({0: lines(at.path)}, [(0, file)], ["a"] * 3, Options())
    splits = [task.split for share in plan for task in share.tasks]
    assert [split.offset for split in splits] == [0, *(split.end for split in splits[:-1])]
    assert splits[-1].end == size
    assert max(share.own_bytes for share in plan) < size / 3 * 1.13
    for start, end, unit in file.stripes:
        if unit <= size // 24:
            assert all(split.offset % unit == 0 for split in splits if start < split.offset < end)
    assert file.block_size == file.stripes[-1].unit
