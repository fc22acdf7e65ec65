from itertools import combinations, pairwise, product

import pytest
from hypothesis import given
from hypothesis import strategies as st

from mpiloc.errors import MpilocError
from mpiloc.placement import (
    PLACEMENTS,
    Split,
    blind,
    blocks_and_straddlers,
    cut,
    optimal,
    paper,
    place,
    place_mixed,
    without,
)
from mpiloc.placement.optimal import LEAST_GAIN, REMOTE_COST
from mpiloc.storage import Block, StoredFile

MIB = 1 << 20


def file_of(*blocks):
    offsets = [sum(length for length, _ in blocks[:index]) for index in range(len(blocks))]
    return [Split(0, offset, length, tuple(hosts)) for offset, (length, hosts) in zip(offsets, blocks, strict=True)]


def files(longest, most):
    holders = st.sets(st.sampled_from("abcde"), max_size=3).map(sorted)
    return st.lists(st.tuples(st.integers(1, longest), holders), max_size=most).map(lambda blocks: file_of(*blocks))


def loads(plan):
    return [sum(split.length for split in splits) for splits in plan]


def remote_bytes(plan, hosts):
    return sum(
        split.length for splits, host in zip(plan, hosts, strict=True) for split in splits if host not in split.hosts
    )


def cost(split, host):
    return split.length * (1 if host in split.hosts else REMOTE_COST)


def finish_time(plan, hosts):
    return max(sum(cost(split, host) for split in splits) for splits, host in zip(plan, hosts, strict=True))


def brute_force(blocks, hosts, *, local_only, busy=()):
    """Try every rank for every byte."""
    reachable = {busy or (0,) * len(hosts)}
    for byte in cut(blocks, 1):
        local = [rank for rank, host in enumerate(hosts) if host in byte.hosts]
        choices = local if local_only and local else range(len(hosts))
        reachable = {
            (*times[:rank], times[rank] + cost(byte, hosts[rank]), *times[rank + 1 :])
            for times, rank in product(reachable, choices)
        }
    return min(map(max, reachable))


@given(files(50, 8), st.lists(st.sampled_from("abcd"), min_size=1, max_size=9), st.sampled_from(list(PLACEMENTS)))
def test_every_byte_goes_to_one_rank_with_its_blocks_hosts(blocks, hosts, placement):
    plan = place(blocks, hosts, placement)
    assert len(plan) == len(hosts)
    assert all(split.length > 0 for splits in plan for split in splits)
    assert sorted(byte for splits in plan for byte in cut(splits, 1)) == list(cut(blocks, 1))


@given(files(5, 4), st.lists(st.sampled_from("abc"), min_size=1, max_size=4))
def test_local_plans_are_as_good_as_brute_force(blocks, hosts):
    blocks = [block for block in blocks if set(block.hosts) & set(hosts)]
    plan = optimal(blocks, hosts)
    assert remote_bytes(plan, hosts) == 0
    assert max(loads(plan)) == brute_force(blocks, hosts, local_only=True)


@given(files(6, 4), st.lists(st.sampled_from("abc"), min_size=1, max_size=3))
def test_plans_with_remote_reads_are_as_good_as_brute_force(blocks, hosts):
    best = brute_force(blocks, hosts, local_only=False)
    # A remote byte cannot be cut, so it may overhang by all but one unit of its cost.
    assert (
        best
        <= finish_time(optimal(blocks, hosts, least_gain_bytes=0), hosts)
        <= best * (1 + LEAST_GAIN) + REMOTE_COST - 1
    )


@given(files(10**9, 40), st.lists(st.sampled_from("abcde"), min_size=1, max_size=12))
def test_the_local_optimum_meets_halls_bound(blocks, hosts):
    """No plan beats the set of hosts that alone holds the most bytes for each of its ranks."""
    blocks = [block for block in blocks if set(block.hosts) & set(hosts)]
    bound = max(
        -(-sum(b.length for b in blocks if set(b.hosts) & set(hosts) <= set(some)) // sum(map(hosts.count, some)))
        for size in range(1, 6)
        for some in combinations(set(hosts), size)
    )
    assert max(loads(optimal(blocks, hosts, least_gain_bytes=10**15))) == bound


def test_blocks_on_one_node_are_read_remotely_too():
    plan = optimal(file_of(*[(64 * MIB, "a")] * 5), "abcd")
    assert loads(plan) == [128 * MIB, 64 * MIB, 64 * MIB, 64 * MIB]


def test_blocks_on_a_node_with_no_rank_go_to_the_idle():
    assert loads(optimal(file_of((64 * MIB, "a"), (32 * MIB, "z")), "ab")) == [64 * MIB, 32 * MIB]


def test_a_small_gain_is_not_worth_the_network():
    assert remote_bytes(optimal(file_of((104 * MIB, "a"), (96 * MIB, "b")), "ab"), "ab") == 0
    assert remote_bytes(optimal(file_of((1000, "a")), "ab"), "ab") == 0


def test_blocks_are_not_cut_where_whole_ones_balance():
    blocks = file_of(*[(64 * MIB, hosts) for hosts in ("ab", "bc", "ca") * 4])
    assert sorted(split for splits in optimal(blocks, "abc") for split in splits) == blocks


def test_paper_takes_the_holder_with_fewest_blocks_and_divides_among_its_ranks():
    plan = paper(file_of((10, "ab"), (10, "ab"), (10, "z"), (10, "az")), "aabc")
    ranges = [[(split.offset, split.end) for split in splits] for splits in plan]
    assert ranges == [[(0, 5), (30, 35)], [(5, 10), (35, 40)], [(10, 20)], [(20, 30)]]


def test_blind_gives_contiguous_ranges():
    plan = blind(file_of((10, "b"), (10, "a"), (10, "a")), "ab")
    assert [[(split.offset, split.end) for split in splits] for splits in plan] == [
        [(0, 10), (10, 15)],
        [(15, 20), (20, 30)],
    ]


def test_an_unknown_placement_lists_the_known():
    with pytest.raises(Exception, match="optimal, paper, blind"):
        place([], ["a"], "best")


@given(
    files(9, 5), st.lists(st.tuples(st.integers(0, 1), st.integers(-1, 20), st.integers(-1, 20)), max_size=3), st.data()
)
def test_a_custom_plan_passes_only_if_it_has_each_byte_once(blocks, strays, data):
    size = sum(block.length for block in blocks)
    edges = sorted(data.draw(st.lists(st.integers(0, size), max_size=4)))
    ranges = [(0, start, end - start) for start, end in pairwise([0, *edges, size])]
    ranges = ranges[data.draw(st.integers(0, 1)) :] + strays
    given_bytes = sorted((file, at) for file, start, length in ranges for at in range(start, start + length))

    def planner(*_):
        return [ranges[::2], ranges[1::2]]

    if given_bytes != [(0, at) for at in range(size)] or any(length < 0 for *_, length in ranges):
        with pytest.raises(MpilocError, match=r"planner (gives|leaves out)"):
            place(blocks, ["a", "b"], planner)
        return
    plan = place(blocks, ["a", "b"], planner)
    assert loads(plan) == [sum(length for *_, length in own) for own in planner()]
    assert sorted(cut(plan[0] + plan[1], 1)) == list(cut(blocks, 1))


@pytest.mark.parametrize(
    ("placement", "problem"),
    [
        (lambda blocks, hosts: None, "a list of Splits for each rank, not None"),
        (lambda blocks, hosts: [blocks], "for 1 ranks, and there are 2"),
        ("no_such_module:plan", "cannot be loaded: No module named"),
        ("math:pi", "is not a function"),
        ("best", "choose from optimal, paper, blind, or give module:function"),
    ],
)
def test_a_bad_planner_is_named(placement, problem):
    with pytest.raises(MpilocError, match=problem):
        place(file_of((5, "a")), ["a", "b"], placement)


@given(files(9, 4), st.lists(st.tuples(st.integers(0, 30), st.integers(1, 9)), max_size=4))
def test_holes_are_cut_out_of_blocks(blocks, holes):
    left = without(blocks, [Split(0, *hole, ()) for hole in holes] + [Split(1, 0, 99, ())])
    in_holes = {offset for start, length in holes for offset in range(start, start + length)}
    assert list(cut(left, 1)) == [byte for byte in cut(blocks, 1) if byte.offset not in in_holes]


@given(files(9, 5), st.lists(st.tuples(st.integers(0, 30), st.integers(0, 30)), max_size=4))
def test_any_straddling_ranges_leave_each_byte_in_one_split_with_hosts_that_hold_it(blocks, ranges):
    file = StoredFile("f", sum(loads([blocks])), blocks=[Block(*block[1:]) for block in blocks], straddling=ranges)
    for planned, stored in zip(cut(blocks_and_straddlers(file, 0, "abcd"), 1), cut(blocks, 1), strict=True):
        assert planned.offset == stored.offset
        assert set(planned.hosts) <= set(stored.hosts) and bool(planned.hosts) == bool(stored.hosts)


def test_a_straddling_range_goes_to_the_ranks_hosts_that_hold_all_of_it():
    blocks = [Block(*block[1:]) for block in file_of((10, "ab"), (10, "bc"), (10, "cd"), (10, "a"))]
    file = StoredFile("f", 40, blocks=blocks, straddling=[(8, 13), (18, 22), (28, 32)])
    assert blocks_and_straddlers(file, 0, "abd") == file_of((8, "ab"), (5, "b"), (7, "bc"), (10, "cd"), (10, "a"))


@given(files(5, 3), st.lists(st.tuples(st.sampled_from("abc"), st.integers(0, 12)), min_size=1, max_size=3))
def test_busy_ranks_are_planned_for_as_well_as_by_brute_force(blocks, ranks):
    hosts, busy = zip(*ranks, strict=True)
    plan = optimal(blocks, hosts, busy=busy, least_gain_bytes=0)
    assert sorted(byte for splits in plan for byte in cut(splits, 1)) == list(cut(blocks, 1))
    ends = [load + finish_time([splits], [host]) for splits, (host, load) in zip(plan, ranks, strict=True)]
    assert max(ends) <= brute_force(blocks, hosts, local_only=False, busy=busy) * (1 + LEAST_GAIN) + REMOTE_COST - 1


def test_the_rank_with_a_large_compressed_file_gets_less_of_the_rest():
    whole, plain = [Split(1, 0, 10 * MIB, ())], file_of((200 * MIB, ""))
    (gzip, little), (_, much), _ = place_mixed(whole, plain, "abc", "optimal")
    assert (gzip, loads([little, much])) == (whole, [40 * MIB, 80 * MIB])
