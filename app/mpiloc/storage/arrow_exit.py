"""Keeps a program that ends just after an Arrow scan from aborting.

Arrow's threads let go of a Python file after the scan has returned. One that asks for the GIL once the interpreter is
shutting down aborts the process (apache/arrow#34314), and Arrow has no call that waits for them.
"""

import atexit
import threading
import time

_GRACE_SECONDS = 0.25
_safe_from = 0.0


def note_read() -> None:
    global _safe_from
    if threading.get_ident() != threading.main_thread().ident:
        _safe_from = time.monotonic() + _GRACE_SECONDS


@atexit.register
def _let_threads_finish() -> None:
    time.sleep(max(0, _safe_from - time.monotonic()))
