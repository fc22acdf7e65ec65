"""Counts what the connector sends to the storage."""

from contextlib import contextmanager
from types import SimpleNamespace
from unittest.mock import patch

from resident import WORLD

from mpiloc.storage.staged import Target


@contextmanager
def counting_stored_bytes():
    """Count what goes into the parts of a staged file, whichever thread sends it."""
    counts, create = [], Target.create

    @contextmanager
    def counted(*arguments):
        with create(*arguments) as writer:
            yield SimpleNamespace(write=lambda data: (counts.append(len(data)), writer.write(data)))

    with patch.object(Target, "create", counted):
        yield lambda: sum(WORLD.allgather(sum(counts)))
