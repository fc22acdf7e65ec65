"""Runs mpiexec so that its ranks end, and clean up, however this process ends."""

import ctypes
import os
import signal
import subprocess
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from queue import SimpleQueue
from typing import NamedTuple

from mpiloc.cli.logins import watch_logins

# How long a job's ranks have to end by themselves after a signal.
STOP_SECONDS = 15
# A host may be down.
RELAY_SECONDS = 30
_PR_SET_PDEATHSIG = 1

USER_SIGNALS = (signal.SIGUSR1, signal.SIGUSR2)


class Signalling(NamedTuple):
    """How signals reach the ranks, and how many seconds those then have to end."""

    grace: float = STOP_SECONDS
    # Gives the ranks' command that delivers a signal. Without it, the launcher is told to end them.
    relay: Callable[[int], list[str]] | None = None


def run_launcher(
    launcher: list[str], rank_command: list[str], hosts: list[str], stdin: int, signalling: Signalling
) -> tuple[int, bool]:
    """Give the status, and whether a signal asked for the end."""
    stopped_by = 0
    # Safe to use in a signal handler. None ends it.
    to_relay = SimpleQueue[int | None]()

    def pass_on(number: int, _: object) -> None:
        nonlocal stopped_by
        if number in USER_SIGNALS:
            to_relay.put(number)
            return
        if not stopped_by:
            # A timer of 0 would never ring.
            signal.setitimer(signal.ITIMER_REAL, max(signalling.grace, 0.001))
        stopped_by = stopped_by or number
        if number == signal.SIGINT:
            process.send_signal(signal.SIGINT)
        elif signalling.relay:
            to_relay.put(signal.SIGTERM)
        else:
            process.terminate()

    def end_grace(*_: object) -> None:
        if signalling.relay:
            print(f"mpiloc: the ranks have not ended within {signalling.grace:g} s (--grace)", file=sys.stderr)
        process.kill()

    def pause(*_: object) -> None:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGTSTP)
            os.kill(os.getpid(), signal.SIGSTOP)
            os.killpg(process.pid, signal.SIGCONT)

    def relay_each(relay: Callable[[int], list[str]]) -> None:
        while number := to_relay.get():
            if _run_relay([*launcher, *relay(number)]) or process.returncode is not None:
                continue
            print(f"mpiloc: {signal.Signals(number).name} may not have reached every rank", file=sys.stderr)
            if number == signal.SIGTERM:
                process.terminate()

    handlers: dict[int, Callable[[int, object], None]] = {signal.SIGTSTP: pause}
    handlers |= dict.fromkeys([signal.SIGINT, signal.SIGTERM, signal.SIGHUP], pass_on)
    if signalling.relay:
        handlers |= dict.fromkeys(USER_SIGNALS, pass_on)
    # A signal that is ignored, as under nohup, stays so.
    handlers = {number: each for number, each in handlers.items() if signal.getsignal(number) != signal.SIG_IGN}
    handlers[signal.SIGALRM] = end_grace
    # In a process group of its own it gets each signal once: a second Ctrl-C would cut its clean-up short.
    command = [*launcher, *rank_command]
    with subprocess.Popen(command, stdin=stdin, process_group=0, preexec_fn=_child_settings()) as process:
        before = {number: signal.signal(number, handler) for number, handler in handlers.items()}
        if signalling.relay:
            threading.Thread(target=relay_each, args=[signalling.relay], name="mpiloc-relay", daemon=True).start()
        lost = watch_logins(process, hosts) if hosts else []
        status = _status_of(process)
    signal.setitimer(signal.ITIMER_REAL, 0)
    to_relay.put(None)
    # A launcher that is killed may leave its ranks, and none ends what has left a rank's process group.
    if stopped_by and signalling.relay and not _run_relay([*launcher, *signalling.relay(signal.SIGKILL)]):
        print("mpiloc: not every host has answered, so some of the program's processes may be left", file=sys.stderr)
    for number, handler in before.items():
        signal.signal(number, handler)
    if lost:
        print(f"mpiloc: ssh has lost {', '.join(lost)}, which is down or cut off", file=sys.stderr, flush=True)
    if stopped_by:
        return 128 + stopped_by, True
    if lost:
        return 1, False
    return status if status >= 0 else 128 - status, False


def _status_of(process: subprocess.Popen[bytes]) -> int:
    """A signal that another thread happens to take does not wake this one, which alone runs the handlers."""
    waiting = threading.Thread(target=process.wait, name="mpiloc-wait", daemon=True)
    waiting.start()
    while waiting.is_alive():
        waiting.join(0.5)
    return process.returncode


def _run_relay(command: list[str]) -> bool:
    """Tell whether it has succeeded."""
    # srun would wait for the cores that the ranks hold.
    settings = os.environ | {"SLURM_OVERLAP": "1"}
    nowhere = subprocess.DEVNULL
    with suppress(subprocess.SubprocessError):
        subprocess.run(
            command,
            stdin=nowhere,
            stdout=nowhere,
            stderr=nowhere,
            env=settings,
            process_group=0,
            timeout=RELAY_SECONDS,
            check=True,
        )
        return True
    return False


def _child_settings() -> Callable[[], None]:
    """Give a function for the child, after which Linux sends it SIGTERM if this process dies, even of SIGKILL."""
    prctl = getattr(ctypes.CDLL(None), "prctl", None)
    parent = os.getpid()

    def apply() -> None:
        # To a terminal it is a background job, which `stty tostop` would stop at its first line.
        signal.signal(signal.SIGTTOU, signal.SIG_IGN)
        if prctl:
            prctl(_PR_SET_PDEATHSIG, ctypes.c_ulong(signal.SIGTERM))
        if os.getppid() != parent:
            os._exit(1)

    return apply
