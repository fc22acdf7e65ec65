"""Replacing the partitions of a table. One rank, so that a job's errors raise.

A `case_` holds on any storage, and a `local_` only on a mounted one.
"""

import errno
import time
from datetime import datetime
from functools import partial
from pathlib import Path
from unittest.mock import patch

import pyarrow as pa
import pyarrow.dataset
import pyarrow.parquet as pq
import pytest
from outputs import days_in, kept_in, warned, write_days, write_output
from resident import load, names_in, raises, store

import mpiloc
from mpiloc import Job, MpilocError, Result, csv, parquet, to_csv, to_parquet
from mpiloc.apps.copy import copy_in_parallel
from mpiloc.storage.commit import StagedOutput, StagedTree

DAYS = ["mon", "tue", "wed"]
OLD = [(day, "old") for day in DAYS]
NEW_TUESDAY = [("mon", "old"), ("tue", "new"), ("wed", "old")]


def store_parquet(location, **columns):
    with mpiloc.open(str(location), "wb") as file:
        pq.write_table(pa.table(columns), file)


def by_every_reader(table):
    """Give the rows, once mpiloc, pyarrow and, on a mount, DuckDB agree on them. pyarrow skips what Spark skips."""
    rows = days_in(table)
    files = mpiloc.filesystem("hdfs:///") if table.scheme == "hdfs" else None
    found = pyarrow.dataset.dataset(table.path, partitioning="hive", filesystem=files).to_table().to_pylist()
    assert sorted((row["day"], row["version"]) for row in found) == rows
    if table.is_mounted:
        import duckdb

        for glob in ("", "/**/*.parquet", "/*/*.parquet"):
            query = "select day, version from read_parquet(?, hive_partitioning=true) order by all"
            assert duckdb.execute(query, [table.path + glob]).fetchall() == rows
    return rows


def test_overwrite_true_drops_no_partition(folder):
    table = folder / "t"
    write_days(table, DAYS, "old")
    for days in (["tue"], []):
        with raises(
            MpilocError, 'overwrite="partitions" replaces only the partitions that it writes, and overwrite="all"'
        ):
            write_days(table, days, "new", True)
    assert (days_in(table), names_in(folder)) == (OLD, ["t"])
    write_days(table, [*DAYS, "thu"], "new", True)
    assert days_in(table) == [(day, "new") for day in sorted([*DAYS, "thu"])]


def test_partitions_or_all(folder):
    table = folder / "t"
    with warned() as caught:
        write_days(table, DAYS, "old", "partitions")
        store(table / "_notes", b"stay")
        write_days(table, ["tue"], "new", "partitions")
        write_days(table, [], "none", "partitions")
        assert by_every_reader(table) == NEW_TUESDAY
        assert names_in(table) == ["_SUCCESS", "_notes", "day=mon", "day=tue", "day=wed"]
        table.fs.remove((table / "_notes").path)
        write_days(table, ["tue"], "newer", "all")
    assert (days_in(table), names_in(folder), caught) == ([("tue", "newer")], ["t"], [])


def test_partitions_of_two_levels(folder):
    table = folder / "t"
    for days, version in ((DAYS, "old"), (["tue"], "new"), (["tue", "tue"], "old")):
        rows = pa.table({"day": days, "version": [version] * len(days), "n": range(len(days))})
        sink = to_parquet(str(table), partition_by=["day", "version"])
        Job().run(Result.of(rows), sink, overwrite="partitions", progress=False)
    assert days_in(table) == [("mon", "old"), ("tue", "new"), ("tue", "old"), ("tue", "old"), ("wed", "old")]


def test_a_first_night_with_no_rows(folder):
    for name, sink, source in (("p", to_parquet, parquet), ("c", partial(to_csv, suffix=".csv.gz"), csv)):
        for days in ([], [], ["mon"]):
            write_days(folder / name, days, "new", "partitions", sink=sink)
        assert (days_in(folder / name, source), names_in(folder / name)) == ([("mon", "new")], ["_SUCCESS", "day=mon"])


def test_partitions_go_only_into_a_table_of_the_same_columns(folder):
    write_days(folder / "flat", DAYS, "old", partition_by=None)
    write_days(folder / "other", DAYS, "old", partition_by=["version"])
    for name in ("flat", "other"):
        with raises(MpilocError, "is not partitioned by ['day']"):
            write_days(folder / name, ["tue"], "new", "partitions")
        assert days_in(folder / name) == OLD
    store(folder / "hive/000000_0", b"a row")
    with raises(MpilocError, "as it holds 000000_0"):
        write_days(folder / "hive", ["tue"], "new", "partitions")
    write_days(folder / "parquet", DAYS, "old")
    with raises(MpilocError, "has parts of another format"):
        write_days(folder / "parquet", ["tue"], "new", "partitions", sink=to_csv)
    with raises(MpilocError, "needs a sink with partition_by"):
        write_output(folder / "flat", overwrite="partitions")
    with raises(MpilocError, 'overwrite= is True, False, "partitions" or "all"'):
        write_output(folder / "flat", overwrite="no")


def test_a_partition_is_one_however_it_is_escaped(folder):
    table = folder / "t"
    for name in ("day=good%20friday", "day=good friday"):
        store_parquet(table / name / "0.parquet", version=["old"])
    with warned():
        write_days(table, ["good friday"], "new", "partitions")
    assert by_every_reader(table) == [("good friday", "new")]


def test_a_partition_is_one_however_its_value_is_written(folder):
    values = {"01": 1, "7": 7.0, "2031-01-02 00%3A00%3A00": datetime(2031, 1, 2), "True": True}
    for number, (text, value) in enumerate(values.items()):
        table = folder / str(number)
        store_parquet(table / f"day={text}/0.parquet", version=["old"])
        rows = Result.of(pa.table({"day": [value], "version": ["new"]}))
        with warned():
            Job().run(rows, to_parquet(str(table), partition_by="day"), overwrite="partitions", progress=False)
        assert [version for _, version in days_in(table)] == ["new"], text
    for day in ("01", "1"):
        write_days(folder / "text", [day], "new", "partitions")
    assert days_in(folder / "text") == [("01", "new"), ("1", "new")]


def test_one_partition_as_the_output(folder):
    for name in ("pandas", "ours"):
        table = folder / name / "t"
        if name == "ours":
            write_days(table, DAYS, "old")
        for day in DAYS * (name == "pandas"):
            store_parquet(table / f"day={day}/data.parquet", version=["old"])
        with warned() as caught:
            Job().run(Result.of(pa.table({"version": ["new"]})), to_parquet(str(table / "day=tue")), overwrite=True)
        assert by_every_reader(table) == NEW_TUESDAY
        assert [each for each in names_in(table) if each != "_SUCCESS"] == [f"day={day}" for day in DAYS]
        assert len(caught) == len(names_in(table.parent)) - 1 == (name == "pandas")
    assert names_in(folder / "pandas" / kept_in(folder / "pandas")) == ["data.parquet.kept"]


def test_a_table_whose_directories_are_not_named_for_a_column(folder):
    table = folder / "t"
    for day in DAYS:
        store_parquet(table / day / "data.parquet", day=[day], version=["old"])
    with warned():
        write_days(table / "tue", ["tue"], "new", True, partition_by=None, suffix=".snappy.parquet")
    assert by_every_reader(table) == NEW_TUESDAY


def test_staged_rows_are_seen_by_no_reader(folder):
    table, seen = folder / "t", []
    for day in DAYS:
        store_parquet(table / day / "data.parquet", day=[day], version=["old"])

    def looking_first(publish):
        return lambda staged: (seen.append(by_every_reader(table)), publish(staged))

    with patch.object(StagedOutput, "publish", looking_first(StagedOutput.publish)):
        write_days(table / "thu", ["thu"], "new", partition_by=None)
    with patch.object(StagedTree, "publish", looking_first(StagedTree.publish)):
        copy_in_parallel(str(table / "thu"), str(table / "again"))
    assert seen == [OLD, sorted([*OLD, ("thu", "new")])]


def test_an_edited_part_is_kept_after_other_nights(folder):
    table = folder / "t"
    write_days(table, DAYS, "old")
    time.sleep(0.02)
    store_parquet(table / "day=mon/part-00000.parquet", version=["mended"])
    edit = load(table / "day=mon/part-00000.parquet")
    with warned() as caught:
        for day in ("tue", "wed", "mon"):
            write_days(table, [day], "new", "partitions")
    assert (len(caught), by_every_reader(table)) == (1, [(day, "new") for day in DAYS])
    assert load(folder / kept_in(folder) / "day=mon/part-00000.parquet.kept") == edit


def test_jobs_conflict_only_over_one_partition(folder):
    table = folder / "t"
    with warned() as caught:
        for version in ("old", "new"):
            write_days(
                table, ["mon"], version, "partitions", partial(write_days, table, ["tue"], version, "partitions")
            )
    with raises(FileExistsError, "another job has written it meanwhile"):
        write_days(table, ["mon", "tue"], "late", "partitions", lambda: write_days(table, ["tue"], "2", "partitions"))
    assert (days_in(table), names_in(folder), caught) == ([("mon", "new"), ("tue", "2")], ["t"], [])


def test_a_failed_rename_puts_every_partition_back(folder):
    table = folder / "t"
    write_days(table, DAYS, "old")
    rename = table.fs.rename

    def refusing(source, target, **options):
        if target == (table / "day=zoo").path:
            raise OSError(errno.EDQUOT, "Quota exceeded")
        rename(source, target, **options)

    with patch.object(table.fs, "rename", refusing), raises(OSError, "Quota exceeded"):
        write_days(table, ["fri", "tue", "zoo"], "new", "partitions")
    assert (by_every_reader(table), names_in(folder)) == (OLD, ["t"])
    assert names_in(table) == ["_SUCCESS", "day=mon", "day=tue", "day=wed"]


def test_the_partitions_of_a_managed_table_are_not_replaced(folder):
    store_parquet(folder / "t/day=mon/data.parquet", version=["old"])
    store(folder / "t/_delta_log/00000000000000000000.json", b"")
    for write in (
        lambda: write_days(folder / "t", DAYS, "new", "partitions"),
        lambda: write_output(folder / "t/day=mon"),
    ):
        with raises(MpilocError, "is a Delta Lake table, whose partitions only its own writers can replace"):
            write()
    assert names_in(folder / "t/day=mon") == ["data.parquet"]
    for name in (
        "iceberg/metadata/v1.metadata.json",
        "iceberg/data/0.parquet",
        "acid/day=mon/base_0000005/bucket_00000",
    ):
        store(folder / name, b"")
    with raises(MpilocError, "is an Iceberg table"):
        write_output(folder / "iceberg/data")
    with raises(MpilocError, "is a Hive ACID table"):
        write_days(folder / "acid", ["mon"], "new", "partitions")


@pytest.mark.local
def test_a_year_that_is_a_link_to_an_archive(folder):
    def write(version):
        write_days(folder / "t", DAYS[:1], version, "partitions", partition_by=["version", "n"], extra={"n": [1]})

    write("2020")
    Path(folder.path, "t/version=2020").rename(Path(folder.path, "archive"))
    Path(folder.path, "t/version=2020").symlink_to(Path(folder.path, "archive"))
    write("2021")
    with raises(MpilocError, "version=2020 is a link"):
        write("2020")
    assert days_in(folder / "t") == [("mon", "2020"), ("mon", "2021")]


@pytest.mark.local
def test_a_partition_that_is_a_link(folder):
    table = folder / "t"
    write_days(table, DAYS, "old")
    Path(table.path, "day=wed").rename(Path(folder.path, "archive"))
    Path(table.path, "day=wed").symlink_to(Path(folder.path, "archive"))
    with raises(MpilocError, "would drop day=wed from"):
        write_days(table, ["mon", "tue"], "new", True)
    with warned():
        write_days(table, ["wed"], "new", "partitions")
    assert days_in(table) == [*OLD[:2], ("wed", "new")]
    assert names_in(folder / "archive") == ["part-00000.parquet"]
