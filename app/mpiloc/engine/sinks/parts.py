"""A rank's files in a job's staged output."""

from collections import deque
from collections.abc import Iterable, Iterator
from concurrent.futures import Future
from contextlib import ExitStack, contextmanager

from mpiloc.runtime.threads import in_thread
from mpiloc.storage import Writer
from mpiloc.storage.commit import StagedOutput

# Closing a file on HDFS is mostly waiting.
CLOSING_AT_A_TIME = 8


class Parts:
    def __init__(self, output: StagedOutput, rank: int, replication: int | None, scratch: str | None) -> None:
        self._output = output
        self._rank = rank
        self._replication = replication
        self._scratch = scratch
        self._closing = deque[Future[None]]()

    def set_typed_columns(self, names: Iterable[str]) -> None:
        """Name the partition columns that are not text, before the first part is created.

        An append does not take 7 for 007, since the column may be text in the table.
        """
        if not self.are_appended:
            self._output.typed_columns.update(names)

    @property
    def are_appended(self) -> bool:
        return bool(self._output.spec.append)

    @contextmanager
    def create(self, suffix: str, folder: str = "", number: int | None = None) -> Iterator[Writer]:
        """`folder` is a path below the output, and `number` counts the rank's parts there, if it may have several."""
        counter = "" if number is None else f"-c{number:05}"
        part = self._output.part(folder, f"part-{self._output.prefix}{self._rank:05}{counter}{suffix}")
        with part.fs.create(part.path, replication=self._replication, scratch=self._scratch, durable=True) as writer:
            yield writer

    @contextmanager
    def create_one_of_many(self, suffix: str, folder: str, number: int | None) -> Iterator[Writer]:
        """The file is closed while the next ones are written. `await_all` must follow."""
        with ExitStack() as opened:
            yield opened.enter_context(self.create(suffix, folder, number))
            self._closing.append(in_thread(opened.pop_all().close))
        if len(self._closing) >= CLOSING_AT_A_TIME:
            self._closing.popleft().result()

    def await_all(self) -> None:
        while self._closing:
            self._closing.popleft().result()
