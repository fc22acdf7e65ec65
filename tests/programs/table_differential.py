"""table_differential.py DIRECTORY: runs random queries on random tables, and compares each answer with DuckDB's."""

import json
import math
import sys
from datetime import date, datetime, time
from decimal import Decimal
from pathlib import Path
from random import Random

import duckdb
import pyarrow as pa
import pyarrow.parquet as pq
from pyarrow import csv
from resident import WORLD, serve

import mpiloc
from mpiloc import Job, Result

# Floats are sums of few powers of two, so that the order of adding does not matter.
COLUMNS = {
    "small": (pa.int8(), lambda random: random.randint(-2, 2)),
    "id": (pa.int64(), lambda random: random.choice([7, random.randrange(10**4), random.randrange(10**4) - 2**40])),
    "unsigned": (pa.uint64(), lambda random: random.choice([0, 3, 2**63, 2**64 - 1 - random.randrange(50)])),
    "real": (pa.float64(), lambda random: random.choice([0.0, -0.0, random.randint(-400, 400) / 8])),
    "price": (pa.decimal128(18, 2), lambda random: Decimal(random.choice([10, -20, 10**17 + 1])).scaleb(-2)),
    "text": (pa.string(), lambda random: random.choice(["", "é", 'a,"b"\n', "x" * 40, str(random.random())])),
    "day": (pa.date32(), lambda random: date(random.choice([1900, 2031]), 1, random.randint(1, 9))),
    "clock": (pa.time64("us"), lambda random: time(random.randrange(24), 0, 0, 5)),
    "moment": (pa.timestamp("us"), lambda random: datetime(1969, 12, 31, 0, 0, random.randrange(9), 1)),
    "flag": (pa.bool_(), lambda random: random.random() < 0.5),
}
NUMBERS = ["small", "id", "unsigned", "real", "price"]
SQL = {
    "COUNT": "count(",
    "COUNT_DISTINCT": "count(distinct ",
    "SUM": "sum(",
    "MIN": "min(",
    "MAX": "max(",
    "MEAN": "avg(",
}


def random_table(random, rows):
    nulls = {name: random.choice([0, 0, 0.2, 0.2, 1]) for name in COLUMNS}
    return pa.table(
        {
            name: pa.array([None if random.random() < nulls[name] else draw(random) for _ in range(rows)], kind)
            for name, (kind, draw) in COLUMNS.items()
        }
    )


def source_of(table, form, path):
    if form == "result":
        return Result.of(table.take(pa.array(range(WORLD.rank, len(table), WORLD.size), pa.int64())))
    if form == "csv":
        WORLD.from_root(lambda: csv.write_csv(table, path))
        return mpiloc.csv(path, schema=table.schema)
    if form == "json":
        lines = (json.dumps(row, default=str) + "\n" for row in table.to_pylist())
        WORLD.from_root(lambda: path.write_text("".join(lines)))
        return mpiloc.json_lines(path, schema=table.schema)
    coded = table.set_column(5, "text", table["text"].dictionary_encode() if form == "coded" else table["text"])
    WORLD.from_root(lambda: pq.write_table(coded, path, row_group_size=max(3, len(table) // 7)))
    return mpiloc.parquet(path)


def comparable(row):
    return tuple((value is None, 0 if value is None else value) for value in row)


def alike(one, other):
    return one == other or (
        isinstance(one, float) and other is not None and math.isclose(one, other, rel_tol=1e-12, abs_tol=1e-9)
    )


def answer(query):
    random, folder = Random(query["seed"]), Path(sys.argv[1])
    left, right = (random_table(random, rows) for rows in query["rows"])
    source, names, origin = source_of(left, query["forms"][0], folder / "left"), list(COLUMNS), "select * from l"
    if query["how"]:
        # Beside a key of many values, the pairs stay few.
        on = random.sample(list(COLUMNS), random.randint(1, 2) if len(left) * len(right) < 10**5 else 1)
        on = on if len(left) * len(right) < 10**5 else list({"id", "text", "moment", *on})
        on.sort()
        source = mpiloc.join(source, source_of(right, query["forms"][1], folder / "right"), on, query["how"])
        others = [name for name in COLUMNS if name not in on]
        names += [f"{name}_right" for name in others]
        added, condition = (
            "".join(f", r.{name} as {name}_right" for name in others),
            " and ".join(f"l.{name} = r.{name}" for name in on),
        )
        origin = f"select l.*{added} from l {query['how']} join r on {condition}"
    by = random.sample(names, query["keys"])
    numbers = [name for name in names if name.removesuffix("_right") in NUMBERS]
    chosen = [(name, random.choice(numbers if name in ("SUM", "MEAN") else names)) for name in query["aggregates"]]
    reduce = {f"a{number}": getattr(mpiloc, name)(column) for number, (name, column) in enumerate(chosen)}
    columns = [*by, *(f"{SQL[name]}{column})" for name, column in chosen), "count(*)"] if chosen else names
    sort = bool(by) and query["sort"]
    limit = query["limit"] if sort else None
    mapped = {"map_batch": lambda batch: batch} if query["maps"] and len(left) and not query["how"] else {}
    job = Job(by=by or None, reduce=reduce | {"n": mpiloc.COUNT} if chosen else None, sort=sort, limit=limit, **mapped)
    result = job.run(
        source, memory=query["memory"], split_size=max(query["split_size"], len(left) * 20), progress=False
    )
    table = result.to_arrow()
    if WORLD.rank:
        return None

    database = duckdb.connect(config={"threads": 1})
    database.register("l", left).register("r", right)
    order = " order by " + ", ".join(f"{name} {'desc' if sort == 'descending' else 'asc'} nulls last" for name in by)
    sql = f"select {', '.join(columns)} from ({origin})" + (f" group by {', '.join(by)}" if by and chosen else "")
    expected = database.execute(sql + order * bool(sort)).fetchall()
    found = list(zip(*(column.to_pylist() for column in table.columns), strict=True))
    assert table.column_names == ([*by, *reduce, "n"] if chosen else names), sql
    if sort:
        places = [table.column_names.index(name) for name in by]
        keys, wanted = ([[row[at] for at in places] for row in rows] for rows in (found, expected[:limit]))
        assert keys == wanted, sql
    if limit is not None and not chosen:
        assert set(found) <= set(expected), sql
    else:
        for own, theirs in zip(sorted(found, key=comparable), sorted(expected[:limit], key=comparable), strict=True):
            assert all(map(alike, own, theirs)), (sql, own, theirs)
    return {"rows": len(found), "spilled": result.report.spill_bytes > 0}


serve(answer)
