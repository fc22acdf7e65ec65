"""Prints docs/api.md, which it makes of the docstrings. `make docs` runs it."""

import inspect
import re
import sys
from collections.abc import Iterable, Iterator
from typing import Any

import mpi4py

import mpiloc

_SECTIONS = {
    "Files": "File Block Split open filesystem",
    "Jobs": "Job Result Report COUNT COUNT_DISTINCT SUM MIN MAX MEAN count input_position split_words",
    "SQL": "sql Query",
    "Training loops": "scan Share",
    "Inputs": "lines passages fasta fastq sequences fixed_width npy parquet csv json_lines "
    "orc delta iceberg files join Format SplitFile",
    "Outputs": "tsv jsonl to_text to_parquet to_csv to_fixed_width",
    "Errors": "MpilocError MpilocWarning",
}
_HEAD = """# API reference

`make docs` writes this page from the docstrings. Every name is in the package `mpiloc`. `from mpiloc import *` leaves
out `File`, whose import starts MPI, and `csv`, `join` and `open`. `help(mpiloc.NAME)` gives the whole docstring,
which says whether a call is collective, and how it fails."""
# Their values differ between MPI libraries.
_MPI_DEFAULTS = {"amode": "MODE_RDONLY", "etype": "BYTE", "info": "INFO_NULL", "whence": "SEEK_SET"}
# Users call the methods of these. Those of formats and sinks are for the engine.
_WITH_METHODS = ("File", "Split", "Job", "Query", "Share", "Result", "Report", "Format", "SplitFile")
# Only mpiloc makes these.
_WITHOUT_ARGUMENTS = ("File", "Query", "Share", "Result", "Report", "SplitFile", "MpilocError", "MpilocWarning")


def paragraphs() -> Iterator[str]:
    if unlisted := set(dir(mpiloc)) - {"__version__", *" ".join(_SECTIONS.values()).split()}:
        sys.exit(f"{min(unlisted)} is in no section of the reference")
    yield _HEAD
    for title, names in _SECTIONS.items():
        yield f"## {title}"
        for text, family in _families((name, getattr(mpiloc, name)) for name in names.split()):
            lines = [f"- {', '.join(_entry(name, value) for name, value in family.items())}: {_summary(text)}"]
            for name in family.keys() & _WITH_METHODS:
                lines += _methods(family[name])
            yield "\n".join(lines)


def _entry(name: str, value: object) -> str:
    is_called = (inspect.isclass(value) or inspect.isfunction(value)) and name not in _WITHOUT_ARGUMENTS
    return f"`{_call(name, value) if is_called else name}`"


def _summary(docstring: str) -> str:
    """Give the first sentence."""
    return re.split(r"(?<=\.) (?=[A-Z`])", " ".join(docstring.split()))[0]


def _methods(kind: type) -> Iterator[str]:
    members = ((name, getattr(kind, name)) for name in vars(kind) if not name.startswith("_"))
    for text, family in _families((name, value) for name, value in members if inspect.isroutine(value)):
        calls = ", ".join(f"`{_call(name, value)}`" for name, value in family.items())
        yield f"  - {calls}: {_summary(text)}"


def _families(named: Iterable[tuple[str, Any]]) -> Iterable[tuple[str, dict[str, Any]]]:
    """Names that share a docstring share an entry."""
    families: dict[str, dict[str, Any]] = {}
    for name, value in named:
        text = inspect.cleandoc(value.__doc__ or "") or sys.exit(f"{name} has no docstring")
        families.setdefault(text, {})[name] = value
    return families.items()


def _call(name: str, value: Any) -> str:
    """Without the types."""
    parameters = [
        each.replace(annotation=each.empty)
        if each.default is each.empty or each.name not in _MPI_DEFAULTS
        else each.replace(annotation=each.empty, default=f"MPI.{_MPI_DEFAULTS[each.name]}")
        for each in inspect.signature(value).parameters.values()
        if each.name != "self"
    ]
    return re.sub(r"'(MPI\.\w+)'", r"\1", f"{name}{inspect.Signature(parameters)}")


if __name__ == "__main__":
    mpi4py.rc.initialize = False
    print(*paragraphs(), sep="\n\n")
