"""Loads hdfs-native, and loads it again in a forked child, where the parent's copy has lost its threads."""

import os
from importlib.machinery import ExtensionFileLoader
from importlib.util import module_from_spec, spec_from_loader
from pathlib import Path
from typing import Any

from hdfs_native import _internal
from hdfs_native._internal import RawClient

from mpiloc.runtime.forks import PerProcess, abandon

# Dropping one waits for its threads, which in a child would be for ever.
_clients: list[RawClient] = []
os.register_at_fork(after_in_child=lambda: abandon(_clients))


def connect(url: str, settings: dict[str, str]) -> RawClient:
    # One thread a core in every rank would oversubscribe a node many times.
    os.environ.setdefault("TOKIO_WORKER_THREADS", "1")
    # It gets all the settings resolved, and no folder in which to read them otherwise.
    client: RawClient = library().RawClient(url, settings, os.devnull)
    _clients.append(client)
    return client


def _load() -> Any:
    """The library keeps idle connections to DataNodes in a global, which only a second copy of it starts without."""
    if not _clients:
        return _internal
    # Never closed: the loader knows a library by its path, which must not come to name another.
    copy = os.memfd_create("hdfs-native")
    with os.fdopen(copy, "wb", closefd=False) as file:
        file.write(Path(_internal.__file__).read_bytes())
    loader = ExtensionFileLoader(f"hdfs_native_{os.getpid()}._internal", f"/proc/self/fd/{copy}")
    spec = spec_from_loader(loader.name, loader)
    assert spec is not None
    module = module_from_spec(spec)
    loader.exec_module(module)
    return module


library = PerProcess(_load).get
