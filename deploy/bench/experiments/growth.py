"""Inputs whose shape, and not their size, could exhaust a rank: each at one size and at ten times it."""

from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

from deploy.bench.lab import Lab
from deploy.bench.model import Cell, Claim, Experiment, figure, ratio

_BUDGET_MIB = 32
_TIME = "processor seconds"
_FACTORS = {"1 x": 1, "10 x": 10}


class _Case(NamedTuple):
    """`size` counts rows, columns or files."""

    name: str
    size: int
    runs: int | None = None


_FILES = "CSV files"
_NARROW = "a sort of 400 columns"
_WIDE = "a sort of 1,600 columns"
_CASES = {
    "a sum beside JSON keyed by ids": _Case("ids-sum", 7000),
    "a map beside JSON keyed by ids": _Case("ids-map", 7000),
    "sparse vectors in Parquet": _Case("vectors", 5000),
    "a CSV's columns": _Case("columns", 500),
    _FILES: _Case("files", 5000, runs=1),
    _NARROW: _Case("sort-400", 2000),
    _WIDE: _Case("sort-1600", 2000),
}


def _cells(lab: Lab) -> Iterator[Cell]:
    program = "python", lab.program("growth")
    for group, case in _CASES.items():
        for series, factor in _FACTORS.items():
            arguments = case.name, case.size * factor, f"{lab.folder}/data"
            lab.run(*program, "make", *arguments)
            yield Cell(group, series, partial(lab.answer_of, *program, "run", *arguments), case.runs)


def _claims() -> Iterator[Claim]:
    for group in _CASES:
        # Rank 0 holds the list of the files beside its budget.
        if group != _FILES:
            for series in _FACTORS:
                peak = figure(group, series, "peak MiB")
                yield Claim(f"the peak MiB of {group}, {series}", peak, most=_BUDGET_MIB + 200)
        # At their smaller size the sorts spill little or nothing, so they are compared with each other.
        if group not in (_NARROW, _WIDE):
            growth = ratio(_TIME, (group, "10 x"), (group, "1 x"))
            yield Claim(f"the processor time for ten times the size: {group}", growth, most=12)
    for series in _FACTORS:
        widening = ratio(_TIME, (_WIDE, series), (_NARROW, series))
        yield Claim(f"the processor time for a sort of four times the columns, {series}", widening, most=7)


GROWTH = Experiment(
    name="growth",
    title="Memory and time at ten times the size",
    method=f"One rank of {_BUDGET_MIB} MiB runs each job at its size and at ten times it: 7,000 rows of JSON with an "
    "unused object keyed by ids; 5,000 sparse vectors of 10,000 numbers in Parquet; 200 rows of CSV with 500 columns; "
    "5,000 CSV files of one row; and a sort of 2,000 rows. The time is the job's own, without the imports.",
    plotted=_TIME,
    cells=_cells,
    claims=list(_claims()),
)
