"""plan_tpch.py FOLDER FACTOR RANKS: cuts TPC-H's queries for tables FACTOR times as large, with a rank on each host.

The bytes are the planner's estimates, since nothing is run.
"""

import json
import sys
from contextlib import ExitStack, closing
from dataclasses import replace
from pathlib import Path
from typing import Any

from mpi4py import MPI

import mpiloc
from mpiloc.comm.group import Group
from mpiloc.engine.inputs import Site, find_inputs
from mpiloc.engine.options import Options
from mpiloc.engine.plan import Broadcast, Distribution, Gather, Keep, PlanBuilder
from mpiloc.engine.spool import SpillArea
from mpiloc.sql.compiler import Compiler
from mpiloc.sql.distribution import Distributor
from mpiloc.sql.fragments import Cutter, Fragment
from mpiloc.sql.sources import formats_in
from mpiloc.sql.tables import Table

GB = 10**9
# `nation` and `region` do not grow with the scale.
FIXED_ROWS = 25

folder = Path(sys.argv[1])
factor = float(sys.argv[2])
ranks = int(sys.argv[3])
totals = dict.fromkeys(("shuffled GB", "broadcast GB", "gathered GB", "on one rank"), 0.0)


class CountingCutter(Cutter):
    def _cut(self, fragment: Fragment, distribution: Distribution, **details: Any) -> Fragment:
        size = self.size_of(fragment) / GB
        if isinstance(distribution, Broadcast):
            totals["broadcast GB"] += size * (ranks - 1)
        elif not isinstance(distribution, Keep):
            totals["gathered GB" if isinstance(distribution, Gather) else "shuffled GB"] += size * (ranks - 1) / ranks
        return super()._cut(fragment, distribution, **details)


def enlarged(table: Table) -> Table:
    return replace(table, rows=table.rows * factor) if round(table.rows) > FIXED_ROWS else table


def cut(query: mpiloc.Query, group: Group) -> None:
    options = Options.of({"memory": "4GiB"})
    with ExitStack() as resources:
        scans, _ = find_inputs(formats_in([query]), [group.host], group)
        site = Site(group, options, options.budget, SpillArea(options.scratch), resources, scans)
        compiled = Compiler(site, site.budget).compile(query)
        builder = PlanBuilder(())
        cutter = CountingCutter(builder, compiled.database, compiled.optimised.types, ranks)
        distributor = Distributor(cutter, list(map(enlarged, compiled.tables)), options.join)
        last = distributor.last_stage(compiled.optimised.selection, compiled.schema)
    totals["on one rank"] += any("one rank" in note for stage in (*builder.stages, last) for note in stage.notes)


tables: dict[str, Any] = {path.stem: mpiloc.parquet(path) for path in folder.glob("*.parquet")}
with closing(Group(MPI.COMM_WORLD)) as world:
    for text in Path(__file__).with_name("tpch.sql").read_text().split(";")[:-1]:
        cut(mpiloc.sql(text, **tables), world)
stored = factor * sum(path.stat().st_size for path in folder.glob("*.parquet"))
moved = sum(size for name, size in totals.items() if name.endswith("GB"))
print(json.dumps({"network GB": moved, **totals, "Parquet GB": stored / GB}))
