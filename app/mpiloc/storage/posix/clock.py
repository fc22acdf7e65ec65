"""How finely a mounted file system's times tell one write from the next."""

import time

SECOND_NS = 10**9
# For the kernel's coarse clock, and for the clocks of other hosts.
_CLOCK_ERROR_NS = 50_000_000
# A tick of that coarse clock is 10 ms at most.
_FINE_TICK_NS = 15_000_000
# The cache is right while the clock that sets a file's times is no further from this host's.
_CLOCK_SKEW_NS = 10 * SECOND_NS
_REPORT_SECONDS = 1.2


def end_of_tick(nanoseconds: int) -> int:
    """Give the moment until which a write may get this time. Lustre and MooseFS keep only whole seconds."""
    return nanoseconds if nanoseconds % SECOND_NS else nanoseconds + SECOND_NS + _CLOCK_ERROR_NS


def await_next_tick(nanoseconds: int) -> None:
    """Return once a write would get a later time than this."""
    wait = end_of_tick(nanoseconds) - time.time_ns()
    # A time far ahead was set by hand, and the next write will not repeat it.
    if 0 < wait < 3 * SECOND_NS:
        time.sleep(wait / SECOND_NS)


def await_late_time(nanoseconds: int) -> bool:
    """For a network mount. MooseFS's client reports its last write's time up to a second after the file is closed.

    Tell whether it has waited for that, so that the file must be looked at again.
    """
    if not is_recent_second(nanoseconds):
        return False
    time.sleep(_REPORT_SECONDS)
    return True


def is_recent_second(nanoseconds: int) -> bool:
    return not nanoseconds % SECOND_NS and abs(time.time_ns() - nanoseconds) < 3 * SECOND_NS


def trusted_from(inode_time: int, seen: int) -> int | None:
    """Give the moment from which any write changes an inode's time, as it was `seen`. None if the clocks are apart.

    The tick that was running then has ended one tick later, whichever clock is right.
    """
    if inode_time > seen + _CLOCK_SKEW_NS:
        return None
    if inode_time < seen - _CLOCK_SKEW_NS:
        return 0
    return seen + (_FINE_TICK_NS if inode_time % SECOND_NS else SECOND_NS + _CLOCK_ERROR_NS)
