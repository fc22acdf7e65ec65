"""`mpiloc sql`: a query on files, whose format it tells by their names or their first bytes."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from pathlib import PurePosixPath
from typing import Any

import pyarrow as pa
from mpi4py import MPI

import mpiloc
from mpiloc.comm.group import Group
from mpiloc.errors import MpilocError
from mpiloc.formats.types import is_number
from mpiloc.kernels.python_values import python_values
from mpiloc.storage import Location, find_files
from mpiloc.storage.managed_tables import DELTA, ICEBERG, PlainFiles

SHOWN_ROWS = 1000
_FORMATS: dict[str, Callable[..., mpiloc.Format]] = {
    "parquet": mpiloc.parquet,
    "csv": mpiloc.csv,
    "json": mpiloc.json_lines,
    "orc": mpiloc.orc,
    DELTA: mpiloc.delta,
    ICEBERG: mpiloc.iceberg,
}
_SUFFIXES = {
    ".orc": "orc",
    ".parquet": "parquet",
    ".csv": "csv",
    ".tsv": "csv",
    ".json": "json",
    ".jsonl": "json",
    ".ndjson": "json",
}


def run_query(
    query: str,
    tables: Sequence[str] = (),
    params: Sequence[str] = (),
    output: str | None = None,
    output_format: str | None = None,
    *,
    explain: bool = False,
    **options: Any,
) -> str:
    """Give what rank 0 should print. Each of the tables and the parameters is like NAME=VALUE.

    Collective. It fails as `Query.run` does.
    """
    paths: dict[str, list[str]] = {}
    for name, path in _pairs(tables, "--table", "PATH"):
        paths.setdefault(name, []).append(path)
    if output_format and not output:
        raise MpilocError("--format is that of the files in OUT, so it needs -o")
    with closing(Group(MPI.COMM_WORLD)) as group:
        kinds = group.from_root(lambda: {name: _format_of(own[0]) for name, own in paths.items()})
    for name, own in paths.items():
        if len(own) > 1 and kinds[name] in (DELTA, ICEBERG):
            raise MpilocError(f"{own[0]} is {kinds[name]}, so --table {name} can have no other path")
    sources = {name: _FORMATS[kinds[name]](*own) for name, own in paths.items()}
    statement = mpiloc.sql(query, dict(_pairs(params, "--param", "VALUE")), **sources)
    if explain:
        return statement.explain(**options)
    if output:
        statement.run(mpiloc.to_csv(output) if output_format == "csv" else mpiloc.to_parquet(output), **options)
        return ""
    result = statement.run(**options)
    rows = result.count()
    first = mpiloc.Job(limit=SHOWN_ROWS).run(result, progress=False) if rows > SHOWN_ROWS else result
    return "\n".join(_table_lines(first.to_arrow(), rows))


def _pairs(words: Sequence[str], flag: str, value: str) -> list[tuple[str, str]]:
    parts = [word.partition("=") for word in words]
    for word, (name, mark, _) in zip(words, parts, strict=True):
        if not (name and mark) or (name, flag) == ("params", "--table"):
            raise MpilocError(f"{flag} takes NAME={value}, with any name but params, and not {word!r}")
    return [(name, text) for name, _, text in parts]


def _format_of(path: str) -> str:
    location = Location.parse(path)
    if location.name.endswith(".metadata.json"):
        return ICEBERG
    if (kind := PlainFiles().kind_of(location)) in (DELTA, ICEBERG):
        return str(kind)
    first = next((entry for entry in find_files(location) if entry.size), None)
    if first is None:
        return "csv"
    for suffix in reversed(PurePosixPath(first.path.lower()).suffixes):
        if suffix in _SUFFIXES:
            return _SUFFIXES[suffix]
    with mpiloc.open(location.origin + first.path) as file:
        head = file.read(4)
        file.seek(max(0, first.size - 4))
        tail = file.read(3)
    if head == b"PAR1":
        return "parquet"
    if head[:3] == tail == b"ORC":
        return "orc"
    return "json" if head.removeprefix(b"\xef\xbb\xbf").startswith(b"{") else "csv"


def _table_lines(table: pa.Table, all_rows: int) -> Iterator[str]:
    columns = []
    for field, column in zip(table.schema, table.columns, strict=True):
        name, *values = map(_shown, [field.name, *python_values(column.combine_chunks())])
        width = max(map(len, [name, *values]))
        align = str.rjust if is_number(field.type) else str.ljust
        columns.append([align(text, width) for text in [name, "-" * width, *values]])
    yield from ("  ".join(cells).rstrip() for cells in zip(*columns, strict=True))
    cut = f", of which {len(table):,} are shown; -o writes all" if len(table) < all_rows else ""
    yield f"({all_rows:,} row{'s' * (all_rows != 1)}{cut})"


def _shown(value: object) -> str:
    """A terminal would obey the control characters in a value."""
    text = "NULL" if value is None else str(value)
    return "".join(letter if letter.isprintable() else repr(letter)[1:-1] for letter in text)
