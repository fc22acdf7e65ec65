"""Queries against one DuckDB process. Rank 0 runs in Berlin's time zone, and the other ranks in others."""

import re
import subprocess
import sys
from random import Random

import duckdb
import pyarrow.parquet as pq
import pytest

from mpiloc.formats.duck import Stream
from tests.sql.answers import rows_of
from tests.sql.generator import Generator
from tests.sql.tables import random_table
from tests.support import CHECKOUT, PROGRAMS, SCRIPTS, resident

ZONE = "Europe/Berlin"
ROWS = {"a": 60, "b": 45, "c": 0}
QUERIES_A_TEST = 20


def queries_in(path):
    texts = re.split(r";$", path.read_text(), flags=re.MULTILINE)[:-1]
    return [re.sub(r"^--.*", "", text, flags=re.MULTILINE).strip() for text in texts]


def ranks_in_zones(ranks):
    program = [sys.executable, PROGRAMS / "sql_answers.py"]
    others = [":", "-n", ranks - 1, "-env", "TZ", "Asia/Tokyo", *program] if ranks > 1 else []
    return resident([SCRIPTS / "mpiexec", "-n", 1, "-env", "TZ", ZONE, *program, *others])


def oracle_of(tables):
    database = duckdb.connect(config={"threads": 1})
    database.execute(f"SET TimeZone = '{ZONE}'")
    for name, table in tables.items():
        database.from_arrow(Stream(table.schema, table.to_batches)).create(name)
    return database


class Tables:
    def __init__(self, folder, seed, rows):
        tables = {name: random_table(f"{seed} {name}", count) for name, count in rows.items()}
        self.paths = {name: str(folder / f"{name}-{seed}.parquet") for name in tables}
        for name, table in tables.items():
            pq.write_table(table, self.paths[name], row_group_size=4)
        self.oracle = oracle_of(tables)

    def check(self, ask, query, is_ordered, forms=("parquet",) * 3, **options):
        """Give the steps of all the stages."""
        expected = self.oracle.sql(query).to_arrow_table()
        tables = {name: (form, path) for (name, path), form in zip(self.paths.items(), forms, strict=True)}
        answer = ask({"query": query, "tables": tables, "is_ordered": is_ordered, "options": options})
        assert answer["rows"] == rows_of(expected, is_ordered=is_ordered), (query, options)
        return [step for stage in answer["report"]["stages"] for step in stage["steps"]]


@pytest.fixture(scope="module")
def ask():
    with ranks_in_zones(3) as ask:
        yield ask


@pytest.fixture(scope="module")
def tables(tmp_path_factory):
    return Tables(tmp_path_factory.mktemp("sql"), 0, ROWS)


@pytest.mark.parametrize("query", queries_in(CHECKOUT / "tests/sql/queries.sql"), ids=lambda query: query[:70])
def test_chosen_queries(ask, tables, query):
    remark = re.match(r"(/\*.*?\*/)?", query)[0]
    for forms, join in ((["parquet"] * 3, "shuffle"), (["result", "parquet", "result"], "broadcast")):
        steps = tables.check(ask, query, "ordered" in remark, forms, join=join, split_size=3000)
        assert any("runs on one rank" in step for step in steps) == ("one rank" in remark), steps


def check_drawn_queries(ask, folder, seed):
    random = Random(seed)
    tables = Tables(
        folder, seed, {"a": random.choice([2, 40, 70]), "b": random.choice([1, 30]), "c": random.choice([0, 9])}
    )
    have_rows = are_cut = 0
    for number in range(QUERIES_A_TEST):
        query, is_ordered = Generator(f"{seed} {number}").query()
        options = {
            "join": random.choice(["auto", "broadcast", "shuffle"]),
            "split_size": random.choice([1500, 1 << 20]),
            "memory": random.choice(["1MiB", "1GiB"]),
            "threads": random.choice([1, 1, 2]),
        }
        forms = random.choices(["parquet", "parquet", "result"], k=3)
        steps = tables.check(ask, query, is_ordered, forms, **options)
        are_cut += "the whole query" not in steps
        have_rows += bool(tables.oracle.sql(query).to_arrow_table().num_rows)
    assert have_rows >= QUERIES_A_TEST // 4
    assert are_cut >= QUERIES_A_TEST - 1


@pytest.mark.parametrize("seed", range(1, 9))
def test_drawn_queries(ask, tmp_path, seed):
    check_drawn_queries(ask, tmp_path, seed)


@pytest.fixture(scope="module")
def tpch(tmp_path_factory):
    """At scale 0.02, with several row groups in each of the larger tables."""
    folder = tmp_path_factory.mktemp("tpch")
    flags = ["--scale-factor", "0.02", "--row-group-bytes", "200000", "--output-dir", folder]
    subprocess.run([SCRIPTS / "tpchgen-cli", "parquet", *flags], check=True, timeout=60)
    paths = {path.stem: str(path) for path in folder.iterdir()}
    oracle = duckdb.connect(config={"threads": 1})
    for name, path in paths.items():
        oracle.read_parquet(path).create_view(name)
    queries = queries_in(CHECKOUT / "deploy/bench/programs/tpch.sql")
    return paths, {query: oracle.sql(query).to_arrow_table() for query in queries}


@pytest.mark.parametrize(("ranks", "join"), [(1, "auto"), (3, "auto"), (3, "shuffle"), (8, "auto")])
def test_tpch(tpch, ranks, join):
    paths, answers = tpch
    tables = {name: ("parquet", path) for name, path in paths.items()}
    assert len(answers) == 22
    with ranks_in_zones(ranks) as ask:
        for query, expected in answers.items():
            answer = ask({"query": query, "tables": tables, "is_ordered": True, "options": {"join": join}})
            assert (answer["names"], answer["rows"]) == (expected.column_names, rows_of(expected, is_ordered=True)), (
                query
            )
            assert not [step for stage in answer["report"]["stages"] for step in stage["steps"] if "one rank" in step]
