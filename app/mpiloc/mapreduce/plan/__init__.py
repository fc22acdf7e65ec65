"""What will run for a job, decided once: a mapper for each input, and the exchanges that follow.

inputs -> mappers -> [combiner -> partitioner => shuffle => reducer -> finish]... -> sink
"""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from mpiloc.mapreduce.budget import Budget
from mpiloc.mapreduce.inputs.sources import Source
from mpiloc.mapreduce.plan.columns import ColumnPlanner
from mpiloc.mapreduce.plan.model import Plan, Request, Stages
from mpiloc.mapreduce.plan.pairs import plan_map, plan_pairs
from mpiloc.mapreduce.spool import SpillArea

if TYPE_CHECKING:
    from mpiloc.comm.group import Group


def make_plan(job: Request, sources: Sequence[Source], group: "Group", budget: Budget, area: SpillArea) -> Plan:
    """Not collective."""
    if job.key_columns is not None:
        return ColumnPlanner(job, sources, group, budget, area).plan()
    return plan_pairs(job, sources, Stages(job, group, budget, area)) if job.shuffles else plan_map(job, sources)
