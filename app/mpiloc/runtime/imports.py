"""Shortens the large imports, which every rank waits for."""

import gc
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple


@contextmanager
def without_collection() -> Iterator[None]:
    """Imports make no garbage, and looking for some among their objects only slows them."""
    was_collecting = gc.isenabled()
    modules = len(sys.modules)
    gc.disable()
    try:
        yield
    finally:
        # This moves all objects to the oldest generation unseen, but would thaw those that a program has frozen.
        if len(sys.modules) > modules and not gc.get_freeze_count():
            gc.freeze()
            gc.unfreeze()
        if was_collecting:
            gc.enable()


class _Refusal(NamedTuple):
    """An entry of None in `sys.modules` would do the same, but libraries take that for a loaded module."""

    module: str

    def find_spec(self, name: str, path: object, target: object = None) -> None:
        if name == self.module:
            raise ModuleNotFoundError(f"No module named {name!r}", name=name)


@contextmanager
def hidden(module: str) -> Iterator[None]:
    """Within the block, a module that has not been imported yet cannot be."""
    sys.meta_path.insert(0, refusal := _Refusal(module))
    try:
        yield
    finally:
        sys.meta_path.remove(refusal)
