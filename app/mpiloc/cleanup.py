"""What this process must remove if it ends early, and the signals that end it."""

import os
import signal
import threading
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager, suppress

# The failure may be a file system that no longer answers.
PATIENCE_SECONDS = 3

# Held while output is being published, which a clean-up from another thread must not cut in two.
publishing = threading.RLock()

_actions: dict[Hashable, Callable[[], None]] = {}
os.register_at_fork(after_in_child=_actions.clear)


def register(key: Hashable, action: Callable[[], None]) -> None:
    _actions[key] = action


def forget(key: Hashable) -> None:
    _actions.pop(key, None)


def registered() -> list[Callable[[], None]]:
    return list(_actions.values())


def briefly(*actions: Callable[[], None]) -> None:
    """Run the actions, for a few seconds at most."""

    def run_all() -> None:
        with publishing:
            for action in actions:
                with suppress(OSError):
                    action()

    if actions:
        cleaner = threading.Thread(target=run_all, name="mpiloc-cleanup", daemon=True)
        try:
            cleaner.start()
        except RuntimeError:  # Python 3.12 starts no thread at exit
            run_all()
        else:
            cleaner.join(PATIENCE_SECONDS)


class Terminated(SystemExit):
    """SIGTERM or SIGHUP, as an exception that unwinds the stack as Ctrl-C's does."""


class _Termination:
    """Python runs a handler only between bytecodes, so the signals keep their default unless there is work to undo."""

    def __init__(self) -> None:
        self.status = 0
        self._users: list[None] = []

    @contextmanager
    def raising(self) -> Iterator[None]:
        if not self._users:
            self.status = 0
        self._replace(signal.SIG_DFL, self._handle)
        self._users.append(None)
        try:
            yield
        finally:
            self._users.pop()
            if not self._users:
                self._replace(self._handle, signal.SIG_DFL)

    def _replace(self, old: object, new: Callable[[int, object], None] | signal.Handlers) -> None:
        for number in (signal.SIGTERM, signal.SIGHUP) if threading.current_thread() is threading.main_thread() else ():
            if signal.getsignal(number) == old:
                signal.signal(number, new)

    def _handle(self, number: int, _: object) -> None:
        if not self._users:
            # The last user was another thread, which could not put the default back.
            signal.signal(number, signal.SIG_DFL)
            signal.raise_signal(number)
        # A launcher may pass on a signal that this process has already had.
        elif not self.status:
            self.status = 128 + number
            raise Terminated(self.status)


termination = _Termination()
