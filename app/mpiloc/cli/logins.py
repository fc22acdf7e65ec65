"""Notices a host that is lost while its ranks start, before they can watch each other.

MPICH's launcher sees its ssh login end, but goes on waiting for that host.
"""

import subprocess
import threading
import time
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path

from mpiloc.cli.hosts import silent_hosts


def watch_logins(launcher: subprocess.Popen[bytes], hosts: Collection[str]) -> list[str]:
    """Give a list that holds the lost hosts by the time that the launcher is ended for them."""
    lost: list[str] = []
    threading.Thread(target=_watch, args=(launcher, set(hosts), lost), name="mpiloc-logins", daemon=True).start()
    return lost


def _watch(launcher: subprocess.Popen[bytes], hosts: set[str], lost: list[str]) -> None:
    logged_in = set[str]()
    gone = set[str]()
    # A login also ends with its job, so a host is asked only if the launcher outlives that by a second.
    while launcher.returncode is None:
        if gone and (silent := silent_hosts(gone)):
            lost += silent
            launcher.terminate()
            return
        before = logged_in
        logged_in = hosts & _arguments_of_children(launcher.pid)
        gone = before - logged_in
        time.sleep(1)


def _arguments_of_children(parent: int) -> set[str]:
    words = set[str]()
    with suppress(OSError):
        for child in Path(f"/proc/{parent}/task/{parent}/children").read_text().split():
            with suppress(OSError):
                words.update(Path(f"/proc/{child}/cmdline").read_text(errors="replace").split("\0"))
    return words
