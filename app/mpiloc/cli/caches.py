"""Asks the hosts' caches what they hold, by ssh, for the commands that start no ranks."""

import json
import socket
import sys
import warnings
from collections.abc import Sequence

from mpiloc.cli.hosts import run_on_each
from mpiloc.errors import MpilocWarning
from mpiloc.storage import StoredFile
from mpiloc.storage.cache.entries import Key
from mpiloc.storage.cache.holders import with_holders
from mpiloc.storage.cache.local import Cache
from mpiloc.storage.cache.settings import CacheSettings

ANSWER_SECONDS = 60


def ask_hosts(hosts: Sequence[str], settings: CacheSettings, files: Sequence[StoredFile]) -> list[StoredFile]:
    """Without hosts, ask this one. A host that does not answer counts as holding nothing."""
    question = json.dumps([settings.directory, list(map(Key.of, files))])
    command = [sys.executable, "-P", "-m", __name__]
    answers = run_on_each(hosts or [socket.gethostname()], command, ANSWER_SECONDS, question)
    if silent := [host for host, answer in answers.items() if answer.returncode]:
        warnings.warn(f"the caches of {', '.join(silent)} do not answer by ssh", MpilocWarning, 2)
    # A login script may have printed something first.
    runs = {host: json.loads(answer.stdout.splitlines()[-1]) for host, answer in answers.items() if host not in silent}
    return with_holders(files, runs)


if __name__ == "__main__":
    directory, keys = json.load(sys.stdin)
    # Looking must evict nothing.
    cache = Cache(CacheSettings(directory, sys.maxsize))
    print("\n" + json.dumps(cache.runs_of([key and Key(*key) for key in keys])))
