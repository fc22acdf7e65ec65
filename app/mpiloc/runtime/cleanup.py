"""What this process must remove if it ends early, and the signals that end it."""

import gc
import os
import signal
import threading
import time
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager, suppress

# The failure may be a file system that no longer answers.
PATIENCE_SECONDS = 3
# How long a signal waits for the main thread to come back from native code.
HANDLER_SECONDS = 2
_SIGNALS = (signal.SIGTERM, signal.SIGHUP)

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
    """The signals keep their default unless there is work to undo.

    Python runs a handler only between bytecodes. If the main thread stays in a call such as MPI_Recv, another thread
    cleans up and ends the process.
    """

    def __init__(self) -> None:
        self.status = 0
        self._users: set[object] = set()
        self._handled = 0
        self._wakeup: int | None = None
        os.register_at_fork(after_in_child=lambda: self._leave(*self._users))

    @contextmanager
    def raising(self) -> Iterator[None]:
        if not self._users:
            self.status = 0
        if _is_main_thread():
            self._replace(signal.SIG_DFL, self._handle)
            self._start_watching()
        self._users.add(user := object())
        try:
            yield
        finally:
            self._leave(user)

    def _leave(self, *users: object) -> None:
        self._users.difference_update(users)
        if not self._users and _is_main_thread():
            self._replace(self._handle, signal.SIG_DFL)
            self._stop_watching()

    def _replace(self, old: object, new: Callable[[int, object], None] | signal.Handlers) -> None:
        for number in _SIGNALS:
            if signal.getsignal(number) == old:
                signal.signal(number, new)

    def _handle(self, number: int, _: object) -> None:
        self._handled += 1
        if not self._users:
            # The last user was another thread, which could not put the default back.
            signal.signal(number, signal.SIG_DFL)
            signal.raise_signal(number)
        # A launcher may pass on a signal that this process has already had.
        elif not self.status:
            self.status = 128 + number
            raise Terminated(self.status)

    def _start_watching(self) -> None:
        if self._wakeup is not None:
            return
        signals, self._wakeup = os.pipe()
        os.set_blocking(self._wakeup, False)
        with suppress(RuntimeError):  # Python 3.12 starts no thread at exit
            threading.Thread(target=self._watch, args=(signals, self._handled), daemon=True).start()
        # An event loop has the better right to it.
        if (before := signal.set_wakeup_fd(self._wakeup)) != -1:
            signal.set_wakeup_fd(before)

    def _stop_watching(self) -> None:
        if self._wakeup is not None:
            if (current := signal.set_wakeup_fd(-1)) != self._wakeup:
                signal.set_wakeup_fd(current)
            os.close(self._wakeup)
            self._wakeup = None

    def _watch(self, signals: int, handled: int) -> None:
        while byte := os.read(signals, 1):
            if signal.getsignal(byte[0]) == self._handle:
                time.sleep(HANDLER_SECONDS)
                if self._handled == handled:
                    # A finalizer might wait for a lock that the main thread holds.
                    gc.disable()
                    briefly(*registered())
                    os._exit(128 + byte[0])
        os.close(signals)


def _is_main_thread() -> bool:
    return threading.current_thread() is threading.main_thread()


termination = _Termination()
