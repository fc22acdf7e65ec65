"""tpch.py ENGINE FOLDER ANSWERS [NAME=VALUE]...: runs TPC-H's 22 queries in one session, and checks their rows.

The engine `answers` saves DuckDB's rows in ANSWERS. The settings are mpiloc's options.
"""

import json
import math
import pickle
import sys
import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from decimal import Decimal
from pathlib import Path
from typing import Any

TABLES = ("customer", "lineitem", "nation", "orders", "part", "partsupp", "region", "supplier")
QUERIES = Path(__file__).with_suffix(".sql").read_text().split(";")[:-1]
MIB = 1 << 20

Rows = list[tuple[Any, ...]]
Engine = Callable[[str], Rows]

engine, folder, answers, *settings = sys.argv[1:]
paths = {table: f"{folder}/{table}.parquet" for table in TABLES}
reports: list[Any] = []
sessions = ExitStack()


def start_duckdb() -> Engine:
    import duckdb

    database = duckdb.connect(config={"preserve_insertion_order": False})
    database.execute("SET parquet_metadata_cache = true")
    for table, path in paths.items():
        database.read_parquet(path).create_view(table)
    return lambda query: list(database.execute(query).fetchall())


def on_session(spark: Any) -> Engine:
    for table, path in paths.items():
        spark.read.parquet(path if "://" in path else f"file://{path}").createTempView(table)
    return lambda query: list(map(tuple, spark.sql(query).collect()))


def start_spark() -> Engine:
    from spark_session import session

    spark = sessions.enter_context(session())
    # With these it learns the sizes of a join's sides as it runs, and hashes where it would sort.
    spark.conf.set("spark.sql.adaptive.enabled", "true")
    spark.conf.set("spark.sql.adaptive.autoBroadcastJoinThreshold", "32m")
    spark.conf.set("spark.sql.adaptive.maxShuffledHashJoinLocalMapThreshold", "512m")
    return on_session(spark)


def start_sail() -> Engine:
    from pysail.spark import SparkConnectServer
    from pyspark.sql import SparkSession

    server = SparkConnectServer()
    server.start()
    host, port = server.listening_address
    sessions.callback(server.stop)
    spark = SparkSession.builder.remote(f"sc://{host}:{port}").getOrCreate()
    # A client that outlives its server tries for ten minutes to reach it.
    sessions.callback(spark.stop)
    return on_session(spark)


def start_mpiloc() -> Engine:
    import mpiloc

    tables: dict[str, Any] = {table: mpiloc.parquet(path) for table, path in paths.items()}
    options: dict[str, Any] = dict(setting.split("=") for setting in settings)
    # The others have loaded their engines by now, too.
    mpiloc.sql("select 1").run(**options)

    def run(query: str) -> Rows:
        result = mpiloc.sql(query, **tables).run(**options)
        reports.append(result.report)
        return list(zip(*result.to_arrow().to_pydict().values(), strict=True))

    return run


def is_same(found: Any, expected: Any) -> bool:
    """Spark and Sail give a quotient of decimals six digits after the point."""
    if isinstance(expected, float):
        return math.isclose(found, expected, rel_tol=1e-9, abs_tol=1e-6 * isinstance(found, Decimal))
    return bool(found == expected)


def check(number: int, found: Rows, expected: Rows) -> None:
    """Rows that tie in the ORDER BY may come in any order."""
    pairs = zip(sorted(found), sorted(expected), strict=False)
    if len(found) != len(expected) or not all(all(map(is_same, *pair)) for pair in pairs):
        sys.exit(f"{engine} gives other rows than DuckDB for query {number}: {found[:3]}")


def figures_of(reports: Sequence[Any]) -> dict[str, float]:
    local = sum(each.local_bytes for each in reports)
    remote = sum(each.remote_bytes for each in reports)
    return {
        "local %": 100 * local / (local + remote),
        "shuffled MiB": sum(each.shuffle_bytes for each in reports) / MIB,
        "peak MiB": max(rank.peak_rss_bytes for each in reports for rank in each.ranks) / MIB,
    }


def main() -> None:
    with sessions:
        run = {"Spark": start_spark, "Sail": start_sail, "mpiloc": start_mpiloc}.get(engine, start_duckdb)()
        began = time.perf_counter()
        results = list(map(run, QUERIES))
        seconds = time.perf_counter() - began
    if engine == "answers":
        Path(answers).write_bytes(pickle.dumps(results))
        return
    if reports and sys.modules["mpi4py.MPI"].COMM_WORLD.rank:
        return
    for number, pair in enumerate(zip(results, pickle.loads(Path(answers).read_bytes()), strict=True), 1):
        check(number, *pair)
    print(json.dumps({"seconds": seconds, **(figures_of(reports) if reports else {})}))


main()
