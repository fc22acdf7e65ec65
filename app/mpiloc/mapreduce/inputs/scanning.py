"""Reads a rank's splits, and keeps count of their bytes."""

from collections.abc import Mapping
from typing import Any

from mpiloc.formats.base import Format
from mpiloc.formats.split_file import ReadTally, SplitFile
from mpiloc.mapreduce import current
from mpiloc.mapreduce.batches import Batches, Mapper
from mpiloc.mapreduce.copying import copied, is_users
from mpiloc.mapreduce.report.progress import Meter
from mpiloc.mapreduce.report.timeline import Timeline
from mpiloc.mapreduce.scheduling.tasks import Task
from mpiloc.storage.cache.local import Cache
from mpiloc.storage.cache.reader import open_through


class Scanner:
    def __init__(
        self,
        formats: Mapping[int, Format],
        surveys: Mapping[int, Any],
        timeline: Timeline,
        meter: Meter,
        *,
        host: str,
        direct: bool,
        cache: Cache | None,
    ) -> None:
        self._formats, self._surveys, self._timeline, self._meter = formats, surveys, timeline, meter
        self.host, self._direct = host, direct
        self._cache = cache
        self.tally, self.input_bytes = ReadTally(), 0

    def read(self, task: Task, mapper: Mapper, *, is_stolen: bool = False) -> Batches:
        """Give what a mapper makes of a split. Its errors are told where they arose."""
        number, file, (_, offset, length, _) = task
        tally, reader = self.tally, open_through(self._cache, file, self.host, direct=self._direct)
        self.input_bytes += length
        with (
            self._timeline.split(tally, file=file.url, offset=offset, length=length, stolen=is_stolen),
            SplitFile(file, reader, offset, offset + length, tally, self._surveys[number]) as split,
            current.reading(split),
        ):
            source = self._formats[number]
            batches = source.read(split)
            for batch in copied(batches) if is_users(source.read) else batches:
                yield from mapper(batch)
                self._meter.update("map", tally.local_bytes + tally.remote_bytes + tally.cache_bytes)
