"""Any command as a mapper or a reducer, by Hadoop Streaming's contract."""

import os
import re
import time
import warnings
from collections.abc import Iterator, Sequence
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import Any

import pyarrow as pa
from mpi4py import MPI

import mpiloc
from mpiloc.apps.pipes import piped
from mpiloc.apps.stream_reducers import NumberedReducers, reduce_on_rank
from mpiloc.apps.stream_tasks import JobVariables, as_row, keyed_lines
from mpiloc.comm.group import Group
from mpiloc.engine.checkpoint.observer import fingerprint_of_file
from mpiloc.engine.scheduling.numbering import NumberedFormat
from mpiloc.engine.sinks.base import FileSink
from mpiloc.formats.text import DelimitedText
from mpiloc.kernels.text import with_line_feeds
from mpiloc.runtime import attempts
from mpiloc.storage import StoredFile


def stream(
    source: DelimitedText,
    output: str,
    mapper: str,
    reducer: str | None = None,
    reducers: int | None = None,
    code_version: str | None = None,
    **options: Any,
) -> None:
    """Collective. A command that fails raises CommandError, and else it fails as `Job.run` does."""
    with closing(Group(MPI.COMM_WORLD)) as group:
        job_id = group.broadcast(f"{int(time.time())}_{os.getpid():04}")
        version = group.broadcast(_version(mapper, code_version) if options.get("checkpoint") else None)
    if options.get("checkpoint") and version is None:
        options["checkpoint"] = None
        warnings.warn(
            "this job has no checkpoint, since a later run could not notice a change in what the mapper runs and "
            "reads; --code-version 1 vouches that there is none while that word stays the same",
            mpiloc.MpilocWarning,
            2,
        )
    by_default = 0 if reducer is None else MPI.COMM_WORLD.size
    variables = JobVariables(job_id, output, by_default if reducers is None else reducers)
    sink: FileSink = mpiloc.to_text(output)
    steps: dict[str, Any] = {}
    if reducers:
        sink = numbered = NumberedReducers(output, reducer, source.max_record, variables)
        steps = {"map_batch": numbered.keying, "partition": numbered.rank_of, "sort": True}
    elif reducer is not None and reducers is None:
        reduce = partial(reduce_on_rank, reducer, source.max_record, variables)
        steps = {"map_batch": keyed_lines, "reduce_batches": reduce}
    mpiloc.Job(**steps, code_version=version).run(_Mapped(source, mapper, variables), sink, **options)


def _version(mapper: str, given: str | None) -> str | None:
    """The attempts of one command are one run of it. But a script may be mended between two, so its file counts."""
    if (version := given or attempts.job_id()) == "":
        return None
    words = re.split(r"""[\s;&|<>()='"`]+""", mapper)
    return repr([version, *(fingerprint_of_file(Path(word)) for word in words if word)])


class _Mapped(NumberedFormat):
    """What a process makes of each split. A row is many lines."""

    def __init__(self, source: DelimitedText, command: str, variables: JobVariables) -> None:
        super().__init__(*source.paths)
        self._source = source
        self._command = command
        self._variables = variables

    def survey(self, files: Sequence[StoredFile]) -> tuple[Sequence[StoredFile], Any]:
        return self._source.survey(files)

    def is_splittable(self, file: StoredFile) -> bool:
        return self._source.is_splittable(file)

    def read(self, split: mpiloc.SplitFile) -> Iterator[pa.RecordBatch]:
        variables = self._variables.of_mapper(split, self.number_of(split), self.split_count)
        role = f"the mapper of {split.name}"
        longest = self._source.max_record
        return map(as_row, piped(self._command, self._records(split), role, longest, variables))

    def _records(self, split: mpiloc.SplitFile) -> Iterator[bytes | memoryview]:
        """As they are in the file, but that every line ends in a line feed."""
        for text in filter(None, self._source.runs(split)):
            if not isinstance(self._source, mpiloc.lines):
                # For its errors: a command would take a truncated read for a short one.
                self._source.parse(text, split)
            yield with_line_feeds(text)
