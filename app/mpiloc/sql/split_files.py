"""Shows DuckDB each of a rank's splits as a Parquet file, so that it decodes them itself, through our readers.

A split is claimed when DuckDB opens it. One that another rank has stolen by then has no row groups.
"""

import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from datetime import UTC, datetime
from typing import Any

from fsspec import AbstractFileSystem

from mpiloc.engine.scheduling.scanning import Splits
from mpiloc.engine.scheduling.tasks import Task
from mpiloc.formats.tables.damage import read_as
from mpiloc.formats.tables.parquet import footer_of
from mpiloc.formats.tables.parquet_split import ParquetSplit

_ANY_TIME = datetime(2000, 1, 1, tzinfo=UTC)

Guard = Callable[[], AbstractContextManager[None]]


class SplitFileSystem(AbstractFileSystem):  # type: ignore[misc]
    protocol = "split"
    ROOT = "split://"
    cachable = False

    def __init__(self) -> None:
        super().__init__()
        self._guarded: Guard = nullcontext
        self._lock = threading.Lock()
        self._open_split: Callable[[str], ParquetSplit] | None = None

    @contextmanager
    def showing(
        self, splits: Splits, tasks: Sequence[Task], names: Sequence[str], threads: int, guarded: Guard
    ) -> Iterator[list[str]]:
        """Give the tasks' paths, which are valid in this block. Only the named columns may be read.

        `guarded` is entered around each call that may fail.
        """
        by_path = {f"{self.ROOT}{number}": task for number, task in enumerate(tasks)}
        recent: dict[str, tuple[ParquetSplit, ExitStack]] = {}

        def open_split(path: str) -> ParquetSplit:
            if path not in recent:
                if len(recent) >= 2 * threads - 1:
                    recent.pop(next(iter(recent)))[1].close()
                with ExitStack() as opened:
                    split = opened.enter_context(splits.opened(by_path[path]))
                    with read_as("Parquet", split):
                        footer = footer_of(split, split.survey, names)
                    groups = footer.groups_of(split) if splits.claim(by_path[path]) else []
                    recent[path] = ParquetSplit(split, footer, groups), opened.pop_all()
            return recent[path][0]

        self._open_split = open_split
        self._guarded = guarded
        try:
            yield list(by_path)
        finally:
            with self._lock:
                self._open_split = None
                self._guarded = nullcontext
                for _, opened in recent.values():
                    opened.close()

    def glob(self, path: str, **_: Any) -> list[str]:
        return [path]

    def modified(self, path: str) -> datetime:
        return _ANY_TIME

    def size(self, path: str) -> int:
        with self._split_at(path) as split:
            return split.size

    def open(self, path: str, mode: str = "rb", **_: Any) -> "_Handle":
        return _Handle(self, path)

    def read_at(self, path: str, offset: int, length: int) -> bytes:
        with self._split_at(path) as split:
            return split.read(offset, length)

    @contextmanager
    def _split_at(self, path: str) -> Iterator[ParquetSplit]:
        with self._lock, self._guarded():
            if self._open_split is None:
                raise FileNotFoundError(path)
            yield self._open_split(path)


class _Handle:
    """DuckDB seeks and then reads, and its threads may share a handle."""

    def __init__(self, files: SplitFileSystem, path: str) -> None:
        self._files = files
        self._path = path
        self._offsets: dict[int, int] = {}

    def seek(self, offset: int) -> None:
        self._offsets[threading.get_ident()] = offset

    def tell(self) -> int:
        return self._offsets.get(threading.get_ident(), 0)

    def read(self, length: int) -> bytes:
        data = self._files.read_at(self._path, self.tell(), length)
        self.seek(self.tell() + len(data))
        return data

    def close(self) -> None:
        pass
