"""Delta Lake, Iceberg and ORC give the rows that their writers read."""

import json
import tarfile
import tempfile
import threading
from concurrent.futures import ThreadPoolExecutor
from datetime import date
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from resident import WORLD, load, raises, store

import mpiloc
from mpiloc import COUNT, SUM, Job, MpilocError, delta, iceberg, orc, parquet, scan, sql

QUIET = {"progress": False}
with tarfile.open(Path(__file__).parent / "../programs/spark_tables.tar.xz") as archive:
    SPARKS = {member.name: archive.extractfile(member).read() for member in archive if member.isfile()}


def copy_of(name, folder):
    """Of a table that Spark has written."""

    def write(member):
        target = folder / member.removeprefix("warehouse/")
        target.fs.makedirs(target.parent.path)
        with target.fs.create(target.path) as file:
            file.write(SPARKS[member])

    def write_all():
        with ThreadPoolExecutor(16) as pool:
            list(pool.map(write, [member for member in SPARKS if member.startswith(f"warehouse/{name}/")]))

    WORLD.from_root(write_all)
    return str(folder / name)


def sparks_rows(name):
    (data,) = (data for member, data in SPARKS.items() if member.startswith(f"answers/{name}/"))
    return pq.read_table(pa.BufferReader(data))


def by_id(rows):
    return sorted(rows, key=lambda row: row["id"])


def check(source, expected):
    """A job, a query and a scan read in different ways."""
    wanted = by_id(expected.to_pylist())
    for result in (Job().run(source, split_size=2000, **QUIET), sql("from t", t=source).run(**QUIET)):
        found = result.to_arrow(everywhere=True)
        assert (found.column_names, by_id(found.to_pylist())) == (expected.column_names, wanted), str(found)[:2000]
    shares = WORLD.allgather([row for batch in scan(source, seed=1) for row in batch.to_pylist()])
    assert by_id(row for share in shares for row in share) == wanted
    assert len(scan(source, batch_size=1, equal=True)) == len(wanted) // WORLD.size


def ids_of(source, condition="true"):
    return [
        row["id"]
        for row in sql(f"select id from t where {condition} order by 1", t=source).run(**QUIET).gather(everywhere=True)
    ]


def test_sparks_delta_tables(folder):
    for name in ("delta_vectors", "delta_names", "delta_ids"):
        path = copy_of(name, folder)
        check(delta(path), sparks_rows(name))
    check(delta(path, version=1), sparks_rows(f"{name}_first"))


def test_sparks_iceberg_tables(folder):
    for name in ("iceberg_2", "iceberg_3"):
        path = copy_of(name, folder)
        check(iceberg(path), sparks_rows(name))
    first = json.loads(load(folder / name / "metadata/v2.metadata.json"))["current-snapshot-id"]
    check(iceberg(path, snapshot=first), sparks_rows(f"{name}_first"))


def test_sparks_orc(folder):
    rows = sparks_rows("orc")
    # ORC's timestamps have no zone.
    check(orc(copy_of("orc", folder)), rows.set_column(5, "moment", rows["moment"].cast(pa.timestamp("us"))))


@pytest.mark.local
def test_columns_and_filters_skip_files(folder):
    for name, read in (("delta_names", delta), ("iceberg_2", iceberg)):
        path, rows = copy_of(name, folder), sparks_rows(name).to_pylist()
        expected = sorted(row["id"] for row in rows if row["area"] == "north" and row["day"] == date(2031, 1, 2))
        assert ids_of(read(path), "area = 'north' and day = date '2031-01-02'") == expected != []
        narrowed = read(path, columns=["id"], filter=[("area", "=", "north"), ("day", "=", date(2031, 1, 2))])
        assert ids_of(narrowed) == expected
        assert by_id(Job().run(narrowed, **QUIET).gather(everywhere=True)) == [{"id": each} for each in expected]
        assert Job(reduce={"n": COUNT}).run(read(path), **QUIET).gather(everywhere=True) == [{"n": len(rows)}]
    path = str(folder / "delta_names")
    whole = Job().run(delta(path), **QUIET).report.input_bytes
    assert Job().run(delta(path, filter=[("area", "=", "north")]), **QUIET).report.input_bytes < whole / 2
    assert sql("from t where area = 'north'", t=delta(path)).run(**QUIET).report.input_bytes < whole / 2


@pytest.mark.local
def test_what_cannot_be_honoured_is_refused_by_name(folder):
    vectors = copy_of("delta_vectors", folder)
    for source, phrase in (
        (delta(copy_of("delta_variant", folder)), "variant"),
        (delta(vectors, version=99), "missing"),
        (delta(copy_of("delta_ids", folder / "x%20y")), "percent"),
        (delta(vectors, columns=["nope"]), "nope"),
        (parquet(vectors), "mpiloc.delta("),
        (parquet(copy_of("iceberg_2", folder)), "mpiloc.iceberg("),
        (iceberg(str(folder / "iceberg_2"), snapshot=7), "Snapshot not found"),
        (iceberg(vectors), "no Iceberg table"),
        (delta(str(folder / "iceberg_2")), "Delta Lake"),
    ):
        with raises(MpilocError, phrase):
            Job().run(source, **QUIET)
    features = {"readerFeatures": ["timeMachine"], "writerFeatures": ["timeMachine"]}
    commit = {"protocol": {"minReaderVersion": 3, "minWriterVersion": 7, **features}}
    store(folder / "delta_vectors/_delta_log" / f"{9:020}.json", json.dumps(commit).encode())
    with raises(MpilocError, "timeMachine"):
        Job().run(delta(vectors), **QUIET)
    with raises(FileNotFoundError):
        Job().run(delta(str(folder / "none")), **QUIET)


@pytest.mark.local
def test_orc_values_that_would_change_are_refused(folder):
    for name, phrase in (("orc_far_times", "out of range"), ("orc_julian", "Julian")):
        share = scan(orc(copy_of(name, folder)))
        try:
            refusal = f"{len(list(share))} batches"
        except MpilocError as error:
            refusal = str(error)
        assert any(phrase in each for each in WORLD.allgather(refusal))


def rows_from(start, end):
    ids = range(start, end)
    return pa.table({"id": ids, "region": [["a", "b c", None][each % 3] for each in ids], "n": [1] * len(ids)})


def url_for_writers(location):
    return f"hdfs://namenode:8020{location.path}" if location.scheme else location.path


def test_a_table_of_deltalake(folder):
    def write():
        from deltalake import DeltaTable, write_deltalake

        url = url_for_writers(folder / "t")
        write_deltalake(url, rows_from(0, 30), partition_by=["region"])
        DeltaTable(url).delete("id % 4 = 0")
        DeltaTable(url).update(new_values={"n": 5}, predicate="id > 20")
        write_deltalake(url, rows_from(30, 33).append_column("note", [list("xyz")]), mode="append", schema_mode="merge")
        write_deltalake(url_for_writers(folder / "empty"), rows_from(0, 1), partition_by=["region"])
        DeltaTable(url_for_writers(folder / "empty")).delete()
        return DeltaTable(url).to_pyarrow_table()

    expected = WORLD.from_root(write)
    check(delta(str(folder / "t")), expected)
    assert ids_of(delta(str(folder / "t"), version=0)) == list(range(30))
    assert ids_of(delta(str(folder / "empty")), "region = 'a'") == []


@pytest.mark.local
def test_icebergs_defaults_and_partitions_of_doubles(folder):
    def write():
        from pyiceberg.types import StringType

        with tempfile.TemporaryDirectory() as scratch:
            rows = pa.table({"id": [1, 2], "share": [0.1, 0.5]})
            table = new_iceberg_table(folder, scratch, rows.schema)
            with table.update_spec() as spec:
                spec.add_identity("share")
            table.append(rows)
            with table.update_schema() as schema:
                schema.add_column("note", StringType(), default_value="old")
            table.append(pa.table({"id": [3], "share": [0.5], "note": pa.array([None], pa.string())}))
            return iceberg(table), table.scan().to_arrow()

    source, expected = WORLD.from_root(write)
    check(source, expected)
    assert (ids_of(source, "share = 0.1"), ids_of(source, "note = 'old'")) == ([1], [1, 2])


def new_iceberg_table(folder, scratch, schema=None):
    from pyiceberg.catalog.sql import SqlCatalog

    settings = {"uri": f"sqlite:///{scratch}/catalogue", "py-io-impl": "iceberg_files.Files"}
    catalogue = SqlCatalog("own", warehouse=url_for_writers(folder), **settings)
    catalogue.create_namespace("space")
    return catalogue.create_table("space.t", schema or rows_from(0, 1).schema)


def test_a_table_of_pyiceberg(folder):
    def write():
        with tempfile.TemporaryDirectory() as scratch:
            table = new_iceberg_table(folder, scratch)
            empty = table.metadata_location
            table.append(rows_from(0, 30))
            with table.update_spec() as spec:
                spec.add_identity("region")
            table.append(rows_from(30, 40))
            table.delete("id < 3 or id == 35")
            with table.update_schema() as schema:
                schema.rename_column("n", "amount")
            with mpiloc.open(str(folder / "plain.parquet"), "wb") as file:
                pq.write_table(pa.table({"id": [50], "region": ["a"], "amount": [9]}), file)
            table.add_files([url_for_writers(folder / "plain.parquet")])
            return iceberg(table), table.scan().to_arrow(), empty

    source, expected, empty = WORLD.from_root(write)
    check(source, expected)
    assert ids_of(iceberg(empty)) == []
    with raises(MpilocError, "catalogue"):
        Job().run(iceberg(str(folder / "space/t")), **QUIET)


def check_while_committing(commit, current):
    """Each commit replaces all the rows, so a mixture of two would show."""
    is_done = threading.Event()

    def keep_committing():
        number = 1
        while not is_done.is_set():
            number += 1
            commit(rows_from(0, 9).set_column(2, "n", [[number] * 9]))

    with ThreadPoolExecutor() as pool:
        WORLD.from_root(lambda: commit(rows_from(0, 9)))
        writer = pool.submit(keep_committing if WORLD.rank == 0 else int)
        seen = set()
        try:
            while len(seen) < 3:
                job = Job(by="n", reduce={"rows": COUNT, "ids": SUM("id")})
                (row,) = job.run(WORLD.from_root(current), **QUIET).gather(everywhere=True)
                assert (row["rows"], row["ids"]) == (9, 36)
                assert WORLD.rank or not writer.done(), writer.exception()
                seen.add(row["n"])
        finally:
            is_done.set()


def test_delta_while_a_writer_commits(folder):
    def commit(rows):
        from deltalake import write_deltalake

        write_deltalake(url_for_writers(folder / "t"), rows, mode="overwrite", partition_by=["region"])

    check_while_committing(commit, lambda: delta(str(folder / "t")))


def test_iceberg_while_a_writer_commits(folder):
    with tempfile.TemporaryDirectory() as scratch:
        table = new_iceberg_table(folder, scratch) if WORLD.rank == 0 else None
        check_while_committing(lambda rows: table.overwrite(rows), lambda: iceberg(table.catalog.load_table("space.t")))
