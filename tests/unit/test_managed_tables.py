import errno
from unittest.mock import patch

import pytest

from mpiloc import MpilocError, csv, json_lines, lines, npy, parquet
from mpiloc.storage import Location
from mpiloc.storage.managed_tables import PlainFiles
from mpiloc.storage.posix.filesystem import PosixFileSystem
from tests.unit.reading import records_of

UUID = "8a9f3c1e-07b2-4d55-9c1a-3e5f7a9b1c2d"
# Each with a file of its log, and one of its rows.
TABLES = [
    ("Delta Lake", "_delta_log/00000000000000000000.json", "day=1/part-0"),
    ("Hudi", ".hoodie/hoodie.properties", "2031/02/part-0"),
    ("Spark stream", "_spark_metadata/0", "day=1/part-0"),
    ("Iceberg", "metadata/v2.metadata.json", "data/day=1/part-0"),
    ("Iceberg", f"metadata/00001-{UUID}.gz.metadata.json", "data/part-0"),
    ("Hive ACID", "base_0000001/_orc_acid_version", "delta_0000002_0000002_0000/part-0"),
    ("Hive ACID", "_log", "base_0000005_v0000123/part-0"),
    ("Hive ACID", "_log", "delete_delta_12000000_12000001/bucket_00000"),
    ("Hive ACID", "_log", "delta_1_1/4c4e2b1a9f-8d2c00000000_17_data.0.parq"),
]


def save(folder, *names):
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text("row\n")


@pytest.mark.parametrize(("kind", "log", "data"), TABLES)
def test_a_managed_table_is_refused_by_name_however_it_is_reached(tmp_path, kind, log, data):
    save(table := tmp_path / "lake/t", log, data)
    file = table / data
    (tmp_path / "link").symlink_to(file.parent)
    globs = [file.parent / "*", tmp_path / "lake/*" / data, tmp_path / "lake/**" / file.name]
    for path in (table, table.parent, file.parent, file, tmp_path / "link", *globs):
        for source in (parquet, csv, json_lines, lines, npy):
            with pytest.raises(MpilocError, match=f"lake/t is .*{kind}"):
                records_of(source(path))


def test_the_files_from_before_a_table_became_transactional_are_refused(tmp_path):
    save(tmp_path, "000000_0", "delete_delta_0000002_0000002_0000/bucket_00000")
    with pytest.raises(MpilocError, match="Hive ACID"):
        records_of(lines(tmp_path / "0*"))


def test_ordinary_directories_are_read(tmp_path):
    folders = ["data", "metadata", "delta_1", "base_2", "base_20310101", "delta_20310101_20310102"]
    save(tmp_path, *(f"{folder}/part-0" for folder in folders), "metadata/a.metadata.json", "_delta_log")
    assert records_of(lines(tmp_path)) == ["row"] * 7
    assert records_of(lines(tmp_path / "data")) == ["row"]


def test_a_table_beside_the_input_does_no_harm_and_its_log_can_be_read(tmp_path):
    save(tmp_path, "t/_delta_log/0.json", "t/part-0", "plain/a.txt")
    for path in ("**/*.txt", "t/../plain", "t/_delta_log"):
        assert records_of(lines(tmp_path / path)) == ["row"]


def test_directories_above_the_input_need_not_be_readable(tmp_path):
    save(tmp_path, "metadata/private", "in/a")
    listdir = PosixFileSystem.listdir

    # Permissions do not bind root, as which the tests may run.
    def only_the_input(self, path):
        if not path.endswith("/in"):
            raise PermissionError(errno.EACCES, "Permission denied", path)
        return listdir(self, path)

    with patch.object(PosixFileSystem, "listdir", only_the_input):
        assert records_of(lines(tmp_path / "in")) == ["row"]


def test_more_files_and_partitions_take_no_more_questions(tmp_path):
    def questions(count):
        save(tmp_path / str(count), *(f"day={day}/{part}" for day in range(count) for part in range(count)))
        with patch.object(PosixFileSystem, "stat", autospec=True, side_effect=PosixFileSystem.stat) as stat:
            assert len(PlainFiles().find(Location.parse(tmp_path / str(count)))) == count * count
        return stat.call_count

    assert questions(1) == questions(10)
