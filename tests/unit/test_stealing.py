"""Who gives what, by a clock that only the test moves."""

from unittest.mock import patch

import pytest

from mpiloc.comm.waiting import LONGEST_PAUSE, poll
from mpiloc.engine.scheduling.stealing import ENDING_TOGETHER, KEEPING_THE_PLAN, TaskQueue
from mpiloc.engine.scheduling.tasks import Task
from mpiloc.placement import Split


@pytest.fixture
def clock():
    now = [0.0]

    def sleep(seconds):
        now[0] += seconds + 1e-6

    with patch("time.monotonic", lambda: now[0]), patch("time.sleep", sleep):
        yield now


def given(clock, seconds, hosts=("here", "there"), near_pace=0.001, far_pace=None, tolerance=KEEPING_THE_PLAN):
    """The offsets that a rank gives up, when the first of its 17 one-byte splits has taken so long."""
    clock[0] = 0
    queue = TaskQueue([Task(0, None, Split(0, offset, 1, hosts)) for offset in range(17)], "here", tolerance)
    own = filter(queue.claim, queue.planned)
    next(own)
    clock[0] = seconds
    offsets = [task.split.offset for task in queue.give("there", near_pace, far_pace)]
    assert [task.split.offset for task in own] == [offset for offset in range(1, 17) if offset not in offsets]
    return offsets


def test_only_a_rank_that_would_end_a_second_late_gives(clock):
    assert given(clock, 0.06) == []
    assert given(clock, 0.07) == [16, 15, 14]


def test_where_stealing_is_free_a_rank_that_would_end_a_little_late_gives(clock):
    assert given(clock, 0.006, tolerance=ENDING_TOGETHER) == []
    assert given(clock, 0.007, tolerance=ENDING_TOGETHER) == [16, 15, 14]


def test_only_what_the_other_would_finish_sooner_is_given(clock):
    assert given(clock, 1, near_pace=10) == [16]
    assert given(clock, 1, near_pace=16) == []


def test_remote_splits_are_given_only_on_request(clock):
    assert given(clock, 1, hosts=("here",)) == []
    assert given(clock, 1, hosts=("here",), far_pace=10) == [16]


def test_a_waiting_rank_sleeps_between_its_polls(clock):
    polls = []
    poll(lambda: polls.append(clock[0]) or clock[0] > 10)
    assert len(polls) < 10 / LONGEST_PAUSE + 100
    assert polls[-1] <= 10 + 2 * LONGEST_PAUSE
