"""sql_answers.py: runs each question's query on its tables, and gives the rows, the plan and the report."""

import json
import sys
from pathlib import Path

import pyarrow.parquet as pq
from resident import WORLD, serve

import mpiloc

sys.path.insert(0, str(Path(__file__).parents[1] / "sql"))
from answers import rows_of


def source_of(form, path):
    if form != "result":
        return getattr(mpiloc, form)(path)
    table = pq.read_table(path)
    start, end = (len(table) * rank // WORLD.size for rank in (WORLD.rank, WORLD.rank + 1))
    return mpiloc.Result.of(table[start:end])


def answer(question):
    tables = {name: source_of(*table) for name, table in question["tables"].items()}
    result = mpiloc.sql(question["query"], **tables).run(progress=False, **question["options"])
    table = result.to_arrow()
    rows = rows_of(table, is_ordered=question["is_ordered"])
    return {"names": table.column_names, "rows": rows, "report": json.loads(result.report.to_json())}


serve(answer)
