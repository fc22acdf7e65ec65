"""A job's plan.

only a map      map => output
pairs           map, combine => shuffle, and sort or aggregate; reduce => output
by=             map, make a key of the columns => shuffle, and sort; reduce => output
aggregates      a query. After a user's map, each batch is aggregated by itself, and the query takes what that leaves
"""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from mpiloc.engine.inputs import Request, Site
from mpiloc.engine.plan import Identity, Plan
from mpiloc.mapreduce.pair_plans import PairPlanner
from mpiloc.sql.sources import Source, definition_of, formats_in, is_table

if TYPE_CHECKING:
    from mpiloc.mapreduce.job import Job


def request_for(job: "Job", sources: Sequence[Source]) -> Request:
    def plan(site: Site) -> Plan:
        if job.key_columns is None:
            return PairPlanner(job, sources, site).plan()
        from mpiloc.mapreduce.column_plans import ColumnPlanner

        return ColumnPlanner(job, sources, site).plan()

    keys = job.key_columns, job.partition, job.sort, job.limit
    definition = keys, job.reduce, job.reduce_batches, definition_of(sources)
    identity = Identity((job.map, job.map_batch, job.combine), definition, job.code_version)
    copies_tables = not (job.has_map or job.shuffles) and all(map(is_table, sources))
    return Request(formats_in(sources), plan, identity, is_table=job.key_columns is not None or copies_tables)
