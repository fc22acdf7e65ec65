import sys

import pytest

from tests.support import run


@pytest.mark.parametrize("before", ["", "gc.disable()", "gc.freeze()"])
def test_loading_the_api_leaves_the_collector_as_it_was(before):
    program = f"""
import gc, weakref, mpiloc
class Cycle: pass
{before}
state = gc.isenabled(), bool(gc.get_freeze_count())
cycle = Cycle()
cycle.itself, watch = cycle, weakref.ref(cycle)
mpiloc.Job
del cycle
gc.collect()
print((gc.isenabled(), bool(gc.get_freeze_count())) == state, watch())
"""
    assert run(sys.executable, "-c", program).stdout == "True None\n"
