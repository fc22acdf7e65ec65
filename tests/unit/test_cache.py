"""One host's cache, through `mpiloc.open`, and the planning over many hosts' caches."""

import fcntl
import os
import stat
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from random import Random

import pytest
from hypothesis import given
from hypothesis import strategies as st

import mpiloc
from mpiloc import MpilocError, MpilocWarning, lines
from mpiloc.engine.options import Options
from mpiloc.engine.scheduling.tasks import plan_job
from mpiloc.placement.loading import plan_load
from mpiloc.storage import Block, Location, StoredFile
from mpiloc.storage.cache import local, space
from mpiloc.storage.cache.holders import bridged, keys_of, with_holders
from mpiloc.storage.cache.local import Cache
from mpiloc.storage.cache.reader import open_through
from mpiloc.storage.cache.settings import CacheSettings
from mpiloc.storage.posix import clock

MIB = 1 << 20
DATA = Random(1).randbytes(3 * MIB + 1000)
HOSTS = list("abcd")


@pytest.fixture
def file(tmp_path):
    (tmp_path / "f").write_bytes(DATA)
    return tmp_path / "f"


@pytest.fixture
def cache(tmp_path):
    return tmp_path / "cache"


def cached_bytes(file, cache, size=None, data=None):
    """Read a file in a run of its own."""
    at = Location.parse(file)
    stored = at.fs.locate(at.find(), None)
    run = Cache(CacheSettings(str(cache), size))
    run.runs_of(keys_of([stored]))
    with closing(open_through(run, stored, "")) as reader:
        count = reader.read_into(0, memoryview(buffer := bytearray(stored.size)))
    assert (buffer, count.total) == (data or file.read_bytes(), stored.size)
    return count.cached


def blocks_in(cache):
    return sorted(cache.rglob("*.[0-9]*"))


def disk_usage(cache):
    return sum(path.lstat().st_blocks * 512 for path in cache.rglob("*"))


def test_any_range_is_read_and_kept(file, cache):
    random = Random(2)
    for is_warm in (False, True):
        with mpiloc.open(file, cache=cache) as opened:
            for _ in range(20):
                offset, length = random.randrange(len(DATA)), random.choice([1, 5000, 2 * MIB])
                opened.seek(offset)
                assert opened.read(length) == DATA[offset : offset + length]
            assert bool(opened.raw.local_bytes) != is_warm


def test_the_environment_names_the_cache_and_an_empty_name_none(file, cache, monkeypatch):
    monkeypatch.setenv("MPILOC_CACHE", str(cache))
    assert mpiloc.open(file, cache="").read() == DATA
    assert not cache.exists()
    assert mpiloc.filesystem("file:///").open_input_file(str(file)).read() == DATA
    assert cached_bytes(file, cache) == len(DATA)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"cache_size": 5}, "needs its directory"),
        ({"cache": "hdfs:///c"}, "own disk"),
        ({"cache": "c", "cache_size": "x"}, "not a size"),
    ],
)
def test_bad_settings(file, settings, message):
    with pytest.raises(MpilocError, match=message):
        mpiloc.open(file, **settings)


def test_a_rewrite_that_keeps_the_size_and_the_time_is_seen_at_once(tmp_path, cache):
    file = tmp_path / "f"
    for turn in range(50):
        with file.open("r+b" if turn else "wb") as opened:
            opened.write(b"%04d" % turn)
        os.utime(file, (1000, 1000))
        assert mpiloc.open(file, cache=cache).read() == b"%04d" % turn
    assert len(blocks_in(cache)) == 1


def test_a_read_during_one_long_write_keeps_no_old_byte(tmp_path, cache):
    file, size = tmp_path / "f", 200 * MIB
    with file.open("wb") as sparse:
        sparse.truncate(size)
    before = file.stat().st_ctime_ns
    time.sleep(0.02)
    with file.open("r+b", buffering=0) as writer, ThreadPoolExecutor(1) as pool:
        writing = pool.submit(writer.write, b"n" * size)
        while file.stat().st_ctime_ns == before:
            time.sleep(0.001)
        for _ in range(2):
            with mpiloc.open(file, cache=cache) as reader:
                reader.seek(size - 1)
                last = reader.read()
            writing.result()
    assert last == b"n"


def test_other_spellings_of_a_path_share_its_blocks(file, cache, tmp_path):
    (tmp_path / "link").symlink_to(tmp_path)
    assert [cached_bytes(each, cache) for each in (file, tmp_path / "link/f", cache / "../f")] == [0, *[len(DATA)] * 2]


def test_a_time_is_trusted_only_once_its_tick_is_over():
    now = 100 * 10**9 + 300
    assert clock.trusted_from(100 * 10**9, now) > now + 10**9
    # A clock that is some seconds behind.
    assert clock.trusted_from(95 * 10**9, now) > now + 10**9
    assert (clock.trusted_from(50 * 10**9, now), clock.trusted_from(150 * 10**9, now)) == (0, None)


@pytest.mark.parametrize(
    "damage",
    [
        lambda block, _: block.write_bytes(b"x" + block.read_bytes()[1:]),
        lambda block, _: os.truncate(block, 100),
        lambda block, _: block.write_bytes(bytes(block.stat().st_size)),
        lambda block, other: block.write_bytes(other.read_bytes()),
        lambda block, _: block.unlink(),
    ],
    ids=["flipped", "cut", "zeros", "another block", "gone"],
)
def test_a_damaged_block_is_a_miss_and_is_replaced(file, cache, damage):
    cached_bytes(file, cache)
    damage(*blocks_in(cache)[:2])
    assert [cached_bytes(file, cache) for _ in range(2)] == [len(DATA) - MIB, len(DATA)]


@pytest.mark.parametrize("name", ["usage", "source"])
def test_damaged_bookkeeping_is_made_anew(file, cache, name):
    cached_bytes(file, cache, 3 * MIB)
    next(cache.rglob(name)).write_bytes(b"\xff" * 20)
    assert [cached_bytes(file, cache, 3 * MIB) for _ in range(3)][-1] >= 2 * MIB
    assert disk_usage(cache) <= 3 * MIB


def test_only_its_user_can_enter_it(file, cache):
    cached_bytes(file, cache)
    assert {stat.S_IMODE(path.stat().st_mode) for path in cache.rglob("*")} == {0o600, 0o700}
    assert [path.name for path in cache.glob("*/*")] == ["v1"]


def test_a_directory_that_is_a_link_is_not_used(file, cache, tmp_path):
    (tmp_path / "theirs").mkdir()
    cache.mkdir()
    (cache / f"mpiloc-cache-{os.geteuid()}").symlink_to(tmp_path / "theirs")
    with pytest.warns(MpilocWarning, match="not this user's own directory"):
        assert cached_bytes(file, cache) == 0
    assert list((tmp_path / "theirs").iterdir()) == []


def test_a_missing_disk_costs_only_misses(file):
    with pytest.warns(MpilocWarning, match="stores nothing") as said:
        assert cached_bytes(file, file / "cache") == 0
    assert len(said) == 1


def test_a_cache_that_is_removed_under_its_reader_is_made_anew(file, cache, monkeypatch):
    monkeypatch.setattr(local, "PAUSE_SECONDS", 0)
    with mpiloc.open(file, cache=cache) as opened, pytest.warns(MpilocWarning, match="stores nothing"):
        start = opened.read(MIB)
        Location.parse(cache).fs.remove(str(cache))
        assert start + opened.read() == DATA
    assert cached_bytes(file, cache) == MIB + 1000


def test_a_stopped_process_with_the_lock_is_waited_for_once(file, cache, monkeypatch):
    monkeypatch.setattr(space, "LOCK_SECONDS", 0.05)
    cached_bytes(file, cache, 2 * MIB)
    with next(cache.rglob("usage")).open() as usage, pytest.warns(MpilocWarning, match="locked") as said:
        fcntl.flock(usage, fcntl.LOCK_EX)
        assert cached_bytes(file, cache) >= MIB
    assert len(said) == 1


def test_an_input_larger_than_the_cache_keeps_a_part(file, cache):
    assert [cached_bytes(file, cache, int(2.1 * MIB)) for _ in range(3)] == [0, *[2 * MIB + 1000] * 2]
    assert disk_usage(cache) <= 2.1 * MIB
    assert cached_bytes(file, cache, int(1.1 * MIB)) >= MIB
    assert disk_usage(cache) <= 1.1 * MIB


def test_the_file_that_was_used_longest_ago_makes_room(tmp_path, cache):
    files = [tmp_path / name for name in "abc"]
    for each in files:
        each.write_bytes(DATA[: 2 * MIB])
    first, second, third = files
    hits = [cached_bytes(each, cache, int(5.1 * MIB)) for each in (first, second, first, third, first, third, second)]
    assert hits == [0, 0, 2 * MIB, 0, 2 * MIB, 2 * MIB, MIB]


def test_small_files_count_with_the_room_that_they_take(tmp_path, cache):
    for number in range(40):
        (tmp_path / str(number)).write_bytes(b"x")
    for number in range(40):
        cached_bytes(tmp_path / str(number), cache, 200_000)
    assert disk_usage(cache) <= 200_000
    assert len(blocks_in(cache)) > 10


runs = st.lists(st.tuples(st.sampled_from(HOSTS), st.integers(0, 11), st.integers(1, 5)), min_size=1, max_size=8)


@given(runs, st.booleans())
def test_each_range_gets_all_its_holders(runs, has_replicas):
    size = 10 * MIB + 7
    replicas = [Block(0, 2 * MIB + 5, ("x",)), Block(2 * MIB + 5, size - 2 * MIB - 5, ("a", "y"))] * has_replicas
    held = {host: [(0, first, first + count) for own, first, count in runs if own == host] for host in HOSTS}
    (file,) = with_holders([StoredFile("/f", size, blocks=replicas or None)], held)
    blocks = file.cached_blocks
    assert [block.offset for block in blocks] + [size] == [0] + [block.offset + block.length for block in blocks]
    for block in blocks:
        for byte in (block.offset, block.offset + block.length - 1):
            holders = {host for host, first, count in runs if first <= byte // MIB < first + count}
            holders.update(*(each.hosts for each in replicas if 0 <= byte - each.offset < each.length))
            assert block.hosts == tuple(sorted(holders))


def test_a_planner_gives_a_skipped_gap_to_the_host_around_it():
    (file,) = with_holders([StoredFile("/f", 9 * MIB)], {"a": [(0, 0, 1), (0, 3, 4)], "b": [(0, 6, 9)]})
    assert ["".join(block.hosts) for block in bridged(file).cached_blocks] == ["a", "a", "a", "", "b"]


@given(
    st.lists(st.integers(0, 9 * MIB), max_size=6), st.lists(st.sampled_from(HOSTS), min_size=1, max_size=7), st.data()
)
def test_loading_gives_each_block_to_as_many_hosts_evenly(sizes, hosts, data):
    replication = data.draw(st.integers(1, len(set(hosts))))
    holders = {(number, start): [] for number, size in enumerate(sizes) for start in range(0, size, MIB)}
    loads = Counter()
    for host, splits in zip(hosts, plan_load(sizes, hosts, replication), strict=True):
        for split in splits:
            loads[host] += split.length
            for start in range(split.offset, split.end, MIB):
                holders[split.file, start].append(host)
    assert all(len(each) == len(set(each)) == replication for each in holders.values())
    assert all(
        abs(loads[host] - replication * sum(sizes) / len(set(hosts))) <= replication * (MIB + 1) for host in hosts
    )


@pytest.mark.parametrize("suffix", ["", ".gz"], ids=["splits", "whole files"])
@pytest.mark.parametrize("ranks", ["dcba", "abcdab", "dcbaabcd"])
def test_a_job_reads_what_was_loaded_where_it_lies(suffix, ranks):
    files = [StoredFile(f"/{number}{suffix}", 20 * MIB, codec=suffix and "gzip") for number in range(40)]
    plan = plan_load([file.size for file in files], HOSTS, 1)
    held = {
        host: [(each.file, each.offset // MIB, each.end // MIB) for each in plan[at]] for at, host in enumerate(HOSTS)
    }
    shares = plan_job({0: lines("/")}, [(0, file) for file in with_holders(files, held)], list(ranks), Options())
    assert all(host in task.split.hosts for host, share in zip(ranks, shares, strict=True) for task in share.tasks)
    assert sum(share.own_bytes for share in shares) == 800 * MIB
