"""Any command as a mapper or a reducer, by Hadoop Streaming's contract."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

import pyarrow as pa

import mpiloc
from mpiloc.apps.pipes import piped
from mpiloc.formats.text import DelimitedText
from mpiloc.kernels.columns import single_row
from mpiloc.kernels.text import first_fields, join_lines, split_lines, with_line_feeds
from mpiloc.storage import StoredFile


def stream(source: DelimitedText, output: str, mapper: str, reducer: str | None = None, **options: Any) -> None:
    """Collective. A command that fails raises CommandError, and else it fails as `Job.run` does."""
    if reducer is None:
        job = mpiloc.Job()
    else:
        job = mpiloc.Job(map_batch=_keyed, reduce_batches=partial(_reduced, reducer, source.max_record))
    job.run(_Mapped(source, mapper), mpiloc.to_text(output), **options)


class _Mapped(mpiloc.Format):
    """What a process makes of each split. A row is many lines."""

    def __init__(self, source: DelimitedText, command: str) -> None:
        super().__init__(*source.paths)
        self._source, self._command = source, command

    def survey(self, files: Sequence[StoredFile]) -> tuple[Sequence[StoredFile], Any]:
        return self._source.survey(files)

    def is_splittable(self, file: StoredFile) -> bool:
        return self._source.is_splittable(file)

    def read(self, split: mpiloc.SplitFile) -> Iterator[pa.RecordBatch]:
        variables = {
            "mapreduce_map_input_file": split.name,
            "mapreduce_map_input_start": str(split.start),
            "mapreduce_map_input_length": str(split.end - split.start),
        }
        role, longest = f"the mapper of {split.name}", self._source.max_record
        return map(_row, piped(self._command, self._records(split), role, longest, variables))

    def _records(self, split: mpiloc.SplitFile) -> Iterator[bytes | memoryview]:
        """As they are in the file, but that every line ends in a line feed."""
        for text in filter(None, self._source.runs(split)):
            if not isinstance(self._source, mpiloc.lines):
                # For its errors: a command would take a truncated read for a short one.
                self._source.parse(text, split)
            yield with_line_feeds(text)


def _row(lines: memoryview) -> pa.RecordBatch:
    """Without the last line feed, which the sink adds."""
    return pa.RecordBatch.from_arrays([single_row(lines[:-1] if lines[-1] == ord("\n") else lines)], ["lines"])


def _keyed(rows: pa.RecordBatch) -> pa.RecordBatch:
    lines = split_lines(join_lines(rows["lines"]), b"\n")
    return pa.RecordBatch.from_arrays([first_fields(lines), lines], ["key", "line"])


def _reduced(command: str, longest: int, batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    return map(_row, piped(command, (join_lines(batch["line"]) for batch in batches), "the reducer", longest, {}))
