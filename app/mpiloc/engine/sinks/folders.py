"""What a job writes: its output, its shuffle's directory, its report and its trace. All are claimed before the map."""

import tempfile
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from typing import Self

import pyarrow as pa

from mpiloc.comm.group import Group
from mpiloc.engine.options import Options
from mpiloc.engine.sinks.base import FileSink
from mpiloc.engine.sinks.old_parts import OldParts
from mpiloc.engine.sinks.parts import Parts
from mpiloc.errors import MpilocError
from mpiloc.formats.bad_rows import MARK
from mpiloc.formats.base import PathLike
from mpiloc.storage import Location
from mpiloc.storage.commit import Claim, OutputSpec, StagedOutput, Staging, claim_file, writing
from mpiloc.storage.commit.outputs import newest_with_rows
from mpiloc.storage.commit.staging import is_bookkeeping
from mpiloc.storage.fileobject import open_readable
from mpiloc.storage.places import Inputs, holds, same_place


@dataclass(frozen=True)
class JobFolders:
    output: StagedOutput | None
    shuffle: Staging | None
    report: Claim | None
    trace: Claim | None
    also_written: list[Claim]
    # By the paths that the user has given.
    bad_rows: dict[str, Claim]
    # That of the table to which the job appends, as far as its parts tell.
    table_schema: pa.Schema | None

    @classmethod
    def create(
        cls, group: Group, sink: FileSink | None, read: Sequence[PathLike], bad_rows: Sequence[str], options: Options
    ) -> Self:
        """Collective; what rank 0 will `read` counts. What some rank cannot use is refused now, not after the map."""
        if sink:
            with group.sharing_errors():
                Location.parse(sink.path).readable.log_in()
        folders = group.from_root(lambda: cls._create(sink, Inputs(list(map(Location.parse, read))), bad_rows, options))
        try:
            with group.sharing_errors():
                folders._check(group.host, options)
        except BaseException:
            if group.rank == 0:
                folders.discard()
            raise
        return folders

    @classmethod
    def _create(cls, sink: FileSink | None, inputs: Inputs, bad_rows: Sequence[str], options: Options) -> Self:
        path = sink.path if sink else None
        if options.overwrite == "partitions" and not (sink and sink.partition_by):
            raise MpilocError('overwrite="partitions" needs a sink with partition_by=')
        if options.append and not sink:
            raise MpilocError("append= needs a sink")
        if options.shuffle != "mpi" and not (path or options.shuffle_dir):
            raise MpilocError(f"the shuffle {options.shuffle} needs shuffle_dir, as this job has no output directory")
        target = None if path is None else Location.parse(path).canonical()
        report = _claim("report", options.report, target, inputs) if options.report else None
        trace = _claim("trace", options.trace, target, inputs) if options.trace else None
        if report and trace and same_place(report.target, trace.target):
            raise MpilocError(f"the report and the trace cannot both be {trace.target}")
        others = [_claim("file", each, target, inputs) for each in options.also_write]
        set_aside = {each: _claim("file of bad rows", each, target, inputs) for each in bad_rows}
        for claim in set_aside.values():
            inputs.refuse_to_feed(claim.target)
            _refuse_other_than_bad_rows(claim)
        for claim in [*others, *set_aside.values()]:
            if target and holds(target, claim.target):
                raise MpilocError(f"{claim.target} cannot lie inside the output, where it would be read as a part")
            if claim in others and claim.old and not options.overwrite:
                raise MpilocError(f"{claim.target} exists; add --overwrite (overwrite=True in Python) to replace it")
            if any(other and same_place(other.target, claim.target) for other in (report, trace)):
                raise MpilocError(f"{claim.target} cannot be the report or the trace as well")
        output = shuffle = table_schema = None
        with ExitStack() as on_error:
            if sink and target:
                inputs.refuse_to_replace(target)
                inputs.refuse_to_feed(target)
                inside = report.target.name if report and same_place(report.target.parent, target) else None
                spec = OutputSpec(options.overwrite, sink.suffix, sink.partition_by, inside, options.append)
                old_parts = OldParts(sink)
                output = StagedOutput.begin(target, spec, old_parts.has_rows)
                on_error.callback(output.staging.discard)
                table_schema = _schema_of_table(output, old_parts) if spec.append else None
                output.directory.fs.set_striping(output.directory.path, options.striping)
            if options.shuffle != "mpi":
                shuffle = Staging.beside(_shuffle_place(output, options), "shuffle")
                on_error.callback(shuffle.discard)
                shuffle.directory.fs.set_striping(shuffle.directory.path, options.striping)
            on_error.pop_all()
        return cls(output, shuffle, report, trace, others, set_aside, table_schema)

    @property
    def _stagings(self) -> dict[str, Staging]:
        found = {"the output's directory": self.output and self.output.staging, "--shuffle-dir": self.shuffle}
        return {what: staging for what, staging in found.items() if staging}

    def _check(self, host: str, options: Options) -> None:
        for what, staging in self._stagings.items():
            folder = staging.directory
            if not folder.fs.is_visible(folder.path):
                raise MpilocError(f"{host} does not see {what}, {folder.parent}: it must be on a shared file system")
        if options.spill_dir:
            try:
                tempfile.TemporaryFile(dir=options.scratch).close()
            except OSError as error:
                raise MpilocError(f"{host} cannot write to --spill-dir {options.spill_dir}: {error.strerror}") from None

    def parts(self, rank: int, options: Options) -> Parts:
        assert self.output is not None
        return Parts(self.output, rank, options.replication, options.scratch)

    def checkpoint_place(self, chosen: PathLike) -> PathLike:
        """That of --retries goes into an output whose parts are staged there, such as an encryption zone."""
        place = Location.parse(chosen)
        if self.output and is_bookkeeping(place.name) and self.output.staging.directory.parent == self.output.target:
            return str(self.output.target / place.name)
        return chosen

    def commit(self, sink: FileSink | None) -> None:
        if self.shuffle:
            self.shuffle.remove()
        if self.output and sink and self.output.spec.append:
            self.output.append(OldParts(sink))
        elif self.output:
            self.output.publish()

    def discard(self) -> None:
        for staging in self._stagings.values():
            staging.discard()


def _refuse_other_than_bad_rows(claim: Claim) -> None:
    if claim.old and claim.old.size:
        with open_readable(claim.target) as file:
            if file.read(len(MARK)) != MARK:
                raise MpilocError(f"bad_rows= would replace {claim.target}, which holds something else")


def _schema_of_table(output: StagedOutput, parts: OldParts) -> pa.Schema | None:
    # Another job may be replacing that part. The commit compares the schemas in any case.
    with suppress(FileNotFoundError):
        model = newest_with_rows(output.target, output.old, output.spec, parts.has_rows)
        return parts.schema_of(model) if model else None
    return None


def save(claim: Claim | None, text: str) -> None:
    assert claim is not None
    with writing(claim) as file:
        file.write(text.encode())


def _claim(what: str, path: PathLike, output: Location | None, inputs: Inputs) -> Claim:
    file = Location.parse(path).canonical()
    if ((entry := file.find()) and entry.is_directory) or (output and holds(file, output)):
        raise MpilocError(f"the {what} {file} would replace a directory")
    if (entry := file.parent.find()) and not entry.is_directory:
        raise MpilocError(f"the {what} cannot go into {file.parent}, which is a file")
    inputs.refuse_to_replace(file)
    return claim_file(file)


def _shuffle_place(output: StagedOutput | None, options: Options) -> Location:
    """By default beside the staged output, which is in the output's encryption zone."""
    chosen = Location.parse(options.shuffle_dir) / "job" if options.shuffle_dir else None
    # Inside the output, the job itself would have changed what it set out to replace.
    if output and (chosen is None or holds(output.target, chosen)):
        return output.staging.directory.parent / output.target.name
    assert chosen is not None
    return chosen
