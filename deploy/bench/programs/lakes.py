"""lakes.py make PARQUET FOLDER | lakes.py parquet|delta|iceberg URL: one table in three forms, and a query on it.

`make` registers the Parquet file in a Delta and an Iceberg table, so all three read the same blocks.
"""

import json
import sys
import tempfile
import time
from typing import Any

import pyarrow as pa
from pyarrow import parquet

import mpiloc
from mpiloc.storage import Location

QUERY = "select count(*) as n, sum(a)::varchar as a, sum(b) as b from t"


def make_delta(schema: pa.Schema, file: Location, table: Location) -> None:
    from deltalake import Schema
    from deltalake.transaction import AddAction, create_table_with_add_actions

    origin, settings = table.readable.for_object_store() or ("", {})
    added = AddAction(origin + file.path, file.readable.stat(file.path).size, {}, 0, True, "{}")
    create_table_with_add_actions(
        origin + table.path, Schema.from_arrow(schema), [added], "overwrite", storage_options=settings
    )


def make_iceberg(schema: pa.Schema, file: Location, warehouse: Location) -> str:
    from pyiceberg.catalog.sql import SqlCatalog

    with tempfile.TemporaryDirectory() as scratch:
        settings = {"uri": f"sqlite:///{scratch}/catalogue", "py-io-impl": "iceberg_files.Files"}
        catalogue = SqlCatalog("bench", warehouse=str(warehouse), **settings)
        catalogue.create_namespace("bench")
        table = catalogue.create_table("bench.rows", schema)
        table.add_files([str(file)])
        return table.metadata_location


def make(file: Location, folder: Location) -> dict[str, str]:
    folder.fs.remove(folder.path)
    with mpiloc.open(str(file)) as opened:
        schema = parquet.read_schema(opened)
    make_delta(schema, file, folder / "delta")
    return {"parquet": str(file), "delta": str(folder / "delta"), "iceberg": make_iceberg(schema, file, folder)}


def measure(kind: str, url: str) -> dict[str, Any]:
    """The first run also imports the libraries."""
    seconds = []
    for _ in range(4):
        began = time.perf_counter()
        result = mpiloc.sql(QUERY, t=getattr(mpiloc, kind)(url)).run()
        seconds.append(time.perf_counter() - began)
    report = result.report
    local = 100 * report.local_bytes / (report.local_bytes + report.remote_bytes)
    figures = {"seconds": sum(seconds[1:]) / 3, "first seconds": seconds[0], "local %": local}
    return {"rows": result.gather(), "figures": figures}


if sys.argv[1] == "make":
    print(json.dumps(make(*map(Location.parse, sys.argv[2:]))))
elif (measured := measure(*sys.argv[1:]))["rows"]:
    print(json.dumps(measured))
