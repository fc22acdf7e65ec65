"""growth.py make|run CASE SIZE FOLDER: writes a case's input once, or runs its job on one rank of 32 MiB."""

import json
import sys
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple, cast

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from mpiloc import SUM, Job, Result, csv, json_lines, parquet

OPTIONS: dict[str, Any] = {"memory": "32MiB", "progress": False}
VECTOR_LENGTH = 10_000
CSV_ROWS = 200
FILES_A_FOLDER = 100


class Case(NamedTuple):
    make: Callable[[Path, int], None] | None
    # Gives the job's result, and whether it is right.
    run: Callable[[Path, int], tuple[Result, bool]]


def make_ids(path: Path, rows: int) -> None:
    path.write_text("".join(json.dumps({"n": n, "seen": {f"user{n}": 1}}) + "\n" for n in range(rows)))


def sum_beside_ids(path: Path, rows: int) -> tuple[Result, bool]:
    return total_of(Job(reduce={"total": SUM("n")}).run(json_lines(path), **OPTIONS), sum(range(rows)))


def map_beside_ids(path: Path, rows: int) -> tuple[Result, bool]:
    result = Job(map=lambda row: [("total", row["n"])], reduce=SUM).run(json_lines(path), **OPTIONS)
    return result, list(result) == [("total", sum(range(rows)))]


def make_vectors(path: Path, rows: int) -> None:
    """Each has a single 1, and they are all in one row group."""
    piece = pa.FixedSizeListArray.from_arrays(np.eye(100, VECTOR_LENGTH).ravel(), VECTOR_LENGTH)
    pq.write_table(pa.table({"vector": pa.chunked_array([piece] * (rows // 100))}), path)


def sum_vectors(path: Path, rows: int) -> tuple[Result, bool]:
    def add_up(batch: pa.RecordBatch) -> pa.RecordBatch:
        return totals([np.from_dlpack(cast(pa.ListArray, batch["vector"]).flatten()).sum()])

    return total_of(Job(map_batch=add_up, reduce={"total": SUM("n")}).run(parquet(path), **OPTIONS), rows)


def make_columns(path: Path, columns: int) -> None:
    header = ",".join(f"c{number}" for number in range(columns))
    rows = (",".join([str(100 + row)] * columns) for row in range(CSV_ROWS))
    path.write_text("\n".join([header, *rows]) + "\n")


def sum_columns(path: Path, columns: int) -> tuple[Result, bool]:
    def add_up(batch: pa.RecordBatch) -> pa.RecordBatch:
        return totals([sum(np.from_dlpack(column).sum() for column in batch.columns)])

    result = Job(map_batch=add_up, reduce={"total": SUM("n")}).run(csv(path), **OPTIONS)
    return total_of(result, columns * sum(range(100, 100 + CSV_ROWS)))


def make_files(path: Path, files: int) -> None:
    for number in range(files):
        folder = path / f"day={number // FILES_A_FOLDER}"
        folder.mkdir(parents=True, exist_ok=True)
        (folder / f"part-{number}.csv").write_text(f"n,tree\n{number},ash\n")


def sum_files(path: Path, files: int) -> tuple[Result, bool]:
    return total_of(Job(reduce={"total": SUM("n")}).run(csv(path), **OPTIONS), sum(range(files)))


def sort_rows(rows: int, columns: int) -> tuple[Result, bool]:
    keys = np.random.default_rng(1).permutation(rows)

    def batches(_: pa.RecordBatch) -> Iterator[pa.RecordBatch]:
        for own in keys.reshape(-1, 2000):
            yield pa.record_batch({f"c{number}": own + number for number in range(columns)})

    result = Job(map_batch=batches, sort=True).run(Result.of([0]), **OPTIONS)
    last = np.concatenate([np.array(batch.column(columns - 1)) for batch in result.spool])
    return result, np.array_equal(last, np.arange(rows) + columns - 1)


def totals(numbers: list[Any]) -> pa.RecordBatch:
    return pa.record_batch({"n": np.array(numbers, np.int64)})


def total_of(result: Result, expected: int) -> tuple[Result, bool]:
    return result, result.head() == [{"total": expected}]


CASES = {
    "ids-sum": Case(make_ids, sum_beside_ids),
    "ids-map": Case(make_ids, map_beside_ids),
    "vectors": Case(make_vectors, sum_vectors),
    "columns": Case(make_columns, sum_columns),
    "files": Case(make_files, sum_files),
    "sort-400": Case(None, lambda _, rows: sort_rows(rows, 400)),
    "sort-1600": Case(None, lambda _, rows: sort_rows(rows, 1600)),
}

action, name, size, folder = sys.argv[1:]
case = CASES[name]
path = Path(folder) / f"growth-{name}-{size}"
if action == "make":
    if case.make and not path.exists():
        unfinished = path.with_suffix(".unfinished")
        case.make(unfinished, int(size))
        unfinished.rename(path)
    sys.exit()

# MPI's start and the imports are not the job's.
Job(reduce={"total": SUM("n")}, map_batch=lambda _: totals([0])).run(Result.of([0]), **OPTIONS)
Job(sort=True).run(Result.of([(0, 0)]), **OPTIONS)
pa.array([0]).take([0])
began = time.process_time()
result, is_right = case.run(path, int(size))
seconds = time.process_time() - began
if not is_right:
    sys.exit(f"{name}: wrong answer")
print(json.dumps({"processor seconds": seconds, "peak MiB": result.report.ranks[0].peak_rss_bytes / (1 << 20)}))
