"""tables.py QUERY LINEITEM OTHER OUT [REPORT]: one of the table queries, on TPC-H's tables."""

import sys

from mpiloc import COUNT, MAX, MEAN, SUM, Job, csv, join, parquet, to_parquet
from mpiloc.sql.sources import Source

query, lineitem, other, output, *report = sys.argv[1:]
source: Source
if query == "few groups":
    measures = {
        "quantity": SUM("l_quantity"),
        "price": MEAN("l_extendedprice"),
        "discount": MAX("l_discount"),
        "n": COUNT,
    }
    job = Job(by=["l_returnflag", "l_linestatus"], reduce=measures)
    source = csv(lineitem)
elif query == "many groups":
    measures = {"quantity": SUM("l_quantity"), "price": MEAN("l_extendedprice"), "n": COUNT}
    job = Job(by=["l_partkey", "l_suppkey"], reduce=measures)
    source = parquet(lineitem)
else:
    by, on = (
        ("o_custkey", {"l_orderkey": "o_orderkey"}) if query == "join" else ("s_nationkey", {"l_suppkey": "s_suppkey"})
    )
    job = Job(by=by, reduce={"price": SUM("l_extendedprice")})
    source = join(parquet(lineitem), parquet(other), on)
# The peers' codec, and as in the other races one replica.
job.run(source, to_parquet(output, compression="snappy"), replication=1, report=report[0] if report else None)
