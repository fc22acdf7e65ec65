"""When an output may not be replaced."""

import errno
import posixpath
from collections.abc import Callable, Container, Sequence
from typing import Literal, NamedTuple

from mpiloc.errors import MpilocError
from mpiloc.storage.commit.contents import Contents
from mpiloc.storage.locations import Location
from mpiloc.storage.managed_tables import refuse_to_write
from mpiloc.storage.partitions import columns_of, partition_key

Overwrite = bool | Literal["partitions", "all"]


class OutputSpec(NamedTuple):
    """What a job is about to write."""

    overwrite: Overwrite = False
    suffix: str = ""
    partition_by: Sequence[str] = ()
    # The name of a report that the job writes into the output, and so its own too.
    report: str | None = None
    # A string is the name of a load, which is appended only once.
    append: bool | str = False

    @property
    def keeps_others(self) -> bool:
        return self.overwrite == "partitions" or bool(self.append)


def check_at_start(target: Location, old: Contents, spec: OutputSpec, has_rows: Callable[[Location], bool]) -> None:
    """Raise FileExistsError, PermissionError or MpilocError if the target may not be replaced."""
    inner_names = [entry.name for entries in old.folders.values() for entry in entries.values() if entry.is_directory]
    refuse_to_write(target, inner_names, keeps_others=spec.keeps_others)
    if old.top is None:
        return
    names = {name for folder in old.folders for name in old.names_in(folder)} - old.folders.keys() - {spec.report}
    is_all_output = bool(names) and names == old.job_files
    if old.folders and not (is_all_output or spec.append) and target.fs.holds_home(target.path):
        raise MpilocError(f"the output {target} would replace a home directory; name a new one inside it")
    if not (spec.overwrite or spec.append):
        advice = "The output exists; --overwrite (overwrite=True in Python) replaces it"
        raise FileExistsError(errno.EEXIST, advice, str(target))
    target.fs.check_access(target.path, write=True)
    if spec.keeps_others:
        check_same_table(target, old, spec, has_rows)


def check_same_table(target: Location, old: Contents, spec: OutputSpec, has_rows: Callable[[Location], bool]) -> None:
    """The old rows must make one table with the new ones."""
    loose = [name for name in old.rows_in("") if name != spec.report] if spec.partition_by else []
    others = [name for name in loose if name not in old.job_files or has_rows(target / name)]
    others += _of_other_columns(old, spec)
    if others or not old.folders:
        found = f"it holds {others[0]}" if others else "it is a file"
        advice = 'overwrite="all" replaces it'
        kind = f"partitioned by {list(spec.partition_by)}" if spec.partition_by else "a table without partitions"
        raise MpilocError(f"{target} is not {kind}, as {found}; {advice}")
    other_format = ".csv" if ".parquet" in spec.suffix else ".parquet" if ".csv" in spec.suffix else None
    for name in (name for folder in old.folders for name in old.rows_in(folder)):
        if other_format and other_format in posixpath.basename(name):
            raise MpilocError(f'{target} has parts of another format, such as {name}; overwrite="all" replaces it')


def _of_other_columns(table: Contents, spec: OutputSpec) -> list[str]:
    """A partition that cannot be looked into may have further levels."""
    columns = list(spec.partition_by)
    return [
        name
        for name in table.partitions
        if columns_of(name) != (columns if name in table.folders else columns[: name.count("/") + 1])
    ]


def has_changed(old: Contents, now: Contents, new: Contents, spec: OutputSpec) -> bool:
    """Tell whether another has written what the job replaces. What is gone does not count, nor does what stays."""
    if now.top is None:
        return False
    if not (spec.keeps_others and now.folders):
        return old.top is None or now.state() != old.state()
    replaced = [*new.partitions, *(name for name in now.rows_in("") if name != spec.report)]
    return any(now.state(name) not in (set(), old.state(name)) for name in replaced) or bool(
        _of_other_columns(now, spec)
    )


def check_drops_nothing(
    target: Location, now: Contents, new: Contents, spec: OutputSpec, typed: Container[str]
) -> None:
    """Raise MpilocError if partitions would go that the job has not written, unless the user has said so."""
    if spec.overwrite == "all" or not spec.partition_by:
        return
    for name in now.partitions:
        if name not in now.folders and name in new.folders and not new.rows_in(name):
            raise MpilocError(
                f"{target / name} is a link, or cannot be listed; name it as the output to write below it"
            )
    if spec.keeps_others:
        return
    written = {partition_key(name, typed) for name in new.partitions}
    if dropped := [name for name in now.partitions if partition_key(name, typed) not in written]:
        more = f" and {len(dropped) - 1} more" if len(dropped) > 1 else ""
        raise MpilocError(
            f"overwrite=True would drop {dropped[0]}{more} from {target}, which this job did not write; "
            'overwrite="partitions" replaces only the partitions that it writes, and overwrite="all" the table'
        )
