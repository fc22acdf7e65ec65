"""What a front end asks of the engine, and what it is told of its inputs before it plans."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from importlib import import_module
from typing import Any

from mpiloc.comm.group import Group
from mpiloc.engine.budget import Budget
from mpiloc.engine.options import Options
from mpiloc.engine.plan import Identity, Plan, Scan
from mpiloc.engine.scheduling.tasks import locate_inputs, survey_inputs
from mpiloc.engine.spool import SpillArea
from mpiloc.formats.base import Format
from mpiloc.formats.tables.base import SnapshotFormat, TableFormat
from mpiloc.runtime.imports import without_collection
from mpiloc.storage import HostNames, Location, StoredFile


@dataclass(frozen=True)
class Site:
    """Where a plan will run, and on what."""

    group: Group
    options: Options
    budget: Budget
    area: SpillArea
    # What is entered here lasts to the end of the job.
    resources: ExitStack
    # By the id of each format.
    scans: Mapping[int, Scan]

    def scan_of(self, source: Format) -> Scan:
        return self.scans[id(source)]


@dataclass(frozen=True)
class Request:
    """`plan` is collective, and raises a mistake on all the ranks."""

    formats: Sequence[Format]
    plan: Callable[[Site], Plan]
    identity: Identity
    # Whether the output's rows are dicts to Python.
    is_table: bool

    @property
    def bad_row_files(self) -> list[str]:
        tables = (source for source in self.formats if isinstance(source, TableFormat))
        return list(dict.fromkeys(str(table.bad_rows) for table in tables if table.bad_rows))


def find_inputs(formats: Sequence[Format], hosts: Sequence[str], group: Group) -> tuple[dict[int, Scan], list[str]]:
    """Give the scan of each format by its id, and on rank 0 every file that was found, even if a filter skips it.

    Collective. An error is raised on all the ranks.
    """
    distinct = {id(source): source for source in formats}
    numbered = dict(enumerate(distinct.values()))
    located: list[tuple[int, StoredFile]] = []
    wanted: list[tuple[int, StoredFile]] = []
    surveys: dict[int, Any] = {}
    with group.sharing_errors():
        _load_libraries(formats)
        if group.rank == 0:
            lakes = {number: source for number, source in numbered.items() if isinstance(source, SnapshotFormat)}
            listed = {number: source for number, source in numbered.items() if number not in lakes}
            located = locate_inputs(listed, hosts)
            wanted, surveys = survey_inputs(listed, located)
            for number, lake in lakes.items():
                own, surveys[number] = lake.survey_snapshot(HostNames(hosts))
                located += [(number, file) for file in own]
                wanted += [(number, file) for file in own]
        for path in {path for source in formats for path in source.paths}:
            Location.parse(path).readable.log_in()
    files = [[file for at, file in wanted if at == number] for number in numbered]
    sizes = [(len(own), sum(file.size for file in own)) for own in files]
    surveys, sizes = group.broadcast((surveys, sizes))
    scans = [Scan(source, surveys[number], files[number], *sizes[number]) for number, source in numbered.items()]
    return dict(zip(distinct, scans, strict=True)), [file.url for _, file in located]


@without_collection()
def _load_libraries(formats: Sequence[Format]) -> None:
    """On all the ranks at once. In the map, the delay would make a rank look slow."""
    for source in formats:
        if isinstance(source, TableFormat):
            import_module(source.library)
            if source.filter:
                import_module("duckdb")
