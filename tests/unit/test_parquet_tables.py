import operator
from dataclasses import replace
from datetime import date, datetime
from decimal import Decimal
from random import Random

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pyarrow.parquet import encryption

from mpiloc import MpilocError, parquet
from mpiloc.engine.scheduling.tasks import locate_inputs
from mpiloc.formats.split_file import ReadTally
from mpiloc.storage import Block
from tests.unit.reading import batches_of, records_of


def save(folder, files, **options):
    for name, columns in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        pq.write_table(pa.table(columns), folder / name, **options)


def table_of(source):
    """It takes batches of one schema only."""
    return pa.Table.from_batches(batches_of(source))


def test_directories_become_columns_at_the_end(tmp_path):
    names = [
        "region=a%2Fb/_day=1/zip=007/on=2024-02-29",
        "region=__HIVE_DEFAULT_PARTITION__/_day=-2/zip=10/on=2025-01-01",
    ]
    save(top := tmp_path / "above=all", {f"{name}/part": {"sold": [at]} for at, name in enumerate(names)})
    assert [list(row.items()) for row in records_of(parquet(top))] == [
        [("sold", 1), ("region", None), ("_day", -2), ("zip", "10"), ("on", date(2025, 1, 1))],
        [("sold", 0), ("region", "a/b"), ("_day", 1), ("zip", "007"), ("on", date(2024, 2, 29))],
    ]
    assert records_of(parquet(top / "region=a*", columns=["_day", "region"])) == [{"_day": 1, "region": "a/b"}]
    assert records_of(parquet(top / names[0])) == [{"sold": 0}]


def test_columns_are_matched_by_name_and_their_types_reconciled(tmp_path):
    first = {"shop": pa.array([1], pa.int32()), "sold": [10], "note": [None], "at": [{"x": 1}]}
    save(tmp_path, {"a": first, "b": {"new": [True], "sold": [2.5], "shop": [2**40], "note": ["n"], "at": [{"y": 2}]}})
    assert table_of(parquet(tmp_path)).to_pydict() == {
        "shop": [1, 2**40],
        "sold": [10.0, 2.5],
        "note": [None, "n"],
        "at": [{"x": 1, "y": None}, {"x": None, "y": 2}],
        "new": [None, True],
    }
    assert table_of(parquet(tmp_path, columns=["new"])).to_pydict() == {"new": [None, True]}
    with pytest.raises(MpilocError, match="has no column 'old', only"):
        records_of(parquet(tmp_path, columns=["old"]))


def test_a_value_is_never_changed_to_fit_the_other_files(tmp_path):
    save(tmp_path, {"a": {"id": [2**53 + 1], "code": [7]}, "b": {"id": [0.5], "code": ["x"]}})
    assert records_of(parquet(tmp_path, columns=["code"])) == [{"code": 7}, {"code": "x"}]
    with pytest.raises(MpilocError, match="/a: id does not fit double"):
        records_of(parquet(tmp_path))


def test_decimals_are_neither_rounded_nor_pruned_by_a_float(tmp_path):
    save(tmp_path, {"a": {"rate": [Decimal("0.10")]}})
    assert records_of(parquet(tmp_path, filter=[("rate", ">=", 0.1)])) == [{"rate": Decimal("0.10")}]
    save(tmp_path, {"b": {"rate": pa.array([0.5], pa.float32())}})
    assert records_of(parquet(tmp_path)) == [{"rate": 0.1}, {"rate": 0.5}]
    save(tmp_path, {"c": {"rate": [Decimal("0.1000000000000000001")]}})
    with pytest.raises(MpilocError, match=r"/c: rate does not fit double.*would be rounded"):
        records_of(parquet(tmp_path))


def test_rows_are_there_without_columns_and_beyond_pythons_dates(tmp_path):
    save(tmp_path, {"a": {"day": pa.array([0, 9_000_000], pa.date32())}})
    assert records_of(parquet(tmp_path, columns=[])) == [{}, {}]
    assert records_of(parquet(tmp_path, columns=[], filter=[("day", ">", date(2000, 1, 1))])) == [{}]


def test_the_files_own_labels_may_outgrow_their_narrow_index(tmp_path):
    labels = [[f"{file} {number}" for number in range(100)] for file in range(4)]
    kind = pa.dictionary(pa.int8(), pa.string())
    save(tmp_path, {str(file): {"label": pa.array(each, kind)} for file, each in enumerate(labels)})
    assert table_of(parquet(tmp_path)).combine_chunks()["label"].to_pylist() == [at for each in labels for at in each]


def test_int96_keeps_the_dates_that_stand_for_never(tmp_path):
    times = [datetime(9999, 12, 31), datetime(1, 1, 1), datetime(2024, 5, 6, 7, 8, 9, 10)]
    save(tmp_path, {"a": {"until": times}}, use_deprecated_int96_timestamps=True, store_schema=False)
    assert table_of(parquet(tmp_path))["until"].to_pylist() == times


def test_a_changed_bit_in_a_page_with_a_checksum_names_the_file(tmp_path):
    save(tmp_path, {"a": {"n": range(1000)}}, write_page_checksum=True, compression="none", use_dictionary=False)
    data = bytearray((tmp_path / "a").read_bytes())
    data[4000] ^= 1
    (tmp_path / "a").write_bytes(data)
    with pytest.raises(MpilocError, match=r"/a cannot be read as Parquet.*(CRC|checksum)"):
        records_of(parquet(tmp_path))


@pytest.fixture(scope="module")
def sales(tmp_path_factory):
    random, folder, rows = Random(1), tmp_path_factory.mktemp("sales"), []
    for shop in (1, 2, None):
        part = [
            {"n": n, "price": random.choice([None, float("nan"), 1.0, 1.0]), "tag": random.choice([None, "a", "b"])}
            for n in range(12)
        ]
        name = f"shop={shop or '__HIVE_DEFAULT_PARTITION__'}/part"
        save(folder, {name: pa.Table.from_pylist(part)}, row_group_size=2)
        rows += [row | {"shop": shop} for row in part]
    return folder, rows


COMPARISONS = {
    "=": operator.eq,
    "!=": operator.ne,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
    "in": lambda value, values: value in values,
    "not in": lambda value, values: value not in values,
}
VALUES = {"n": st.integers(-1, 12), "shop": st.integers(0, 3), "price": st.just(1.0), "tag": st.sampled_from("abc")}
CONDITIONS = st.tuples(st.sampled_from(list(VALUES)), st.sampled_from(list(COMPARISONS))).flatmap(
    lambda at: st.tuples(*map(st.just, at), st.lists(VALUES[at[0]], max_size=3) if "in" in at[1] else VALUES[at[0]])
)


@given(st.lists(st.lists(CONDITIONS, min_size=1, max_size=3), min_size=1, max_size=2), st.integers(200, 9000))
def test_a_filter_keeps_the_rows_that_sql_would(sales, conditions, split_size):
    def meets(row, name, comparison, value):
        # In SQL, NaN is the greatest number.
        own = float("inf") if row[name] != row[name] else row[name]
        return own is not None and COMPARISONS[comparison](own, value)

    folder, rows = sales
    kept = [row for row in rows if any(all(meets(row, *condition) for condition in each) for each in conditions)]
    found = records_of(parquet(folder, columns=["shop", "n"], filter=conditions), split_size)
    assert found == [{"shop": row["shop"], "n": row["n"]} for row in kept]


def test_a_filter_spares_partitions_and_row_groups(sales):
    records_of(parquet(sales[0]), tally=(whole := ReadTally()))
    records_of(parquet(sales[0], filter=[("shop", "=", 2), ("n", ">=", 10)]), tally=(part := ReadTally()))
    assert 0 < part.local_bytes < whole.local_bytes / 12


@pytest.mark.parametrize(
    ("condition", "phrase"),
    [
        ("n > 3", "filter= takes a list"),
        ([("n", "~", 3)], "not with '~'"),
        ([("tag", "=", None)], "which no row would meet"),
        ([("tag", "in", "ab")], "takes a list"),
        ([("shop", "=", "two")], "cannot compare shop with its values: .*'two'"),
        ([("town", "=", 2)], "has no column 'town'"),
    ],
)
def test_a_wrong_filter_is_explained(sales, condition, phrase):
    with pytest.raises(MpilocError, match=phrase):
        records_of(parquet(sales[0], filter=condition))


def straddling_in(path, block_size):
    """What the survey would find, if the file lay in blocks of this size."""
    ((_, file),) = locate_inputs({0: parquet(path)}, [])
    blocks = [Block(at, min(block_size, file.size - at), ()) for at in range(0, file.size, block_size)]
    return parquet(path).survey([replace(file, blocks=blocks)])[0][0].straddling


def test_the_survey_finds_the_row_groups_that_cross_an_edge(tmp_path):
    save(tmp_path, {"f": {"a": range(3000), "b": range(3000)}}, row_group_size=1000)
    starts = [pq.read_metadata(tmp_path / "f").row_group(at).column(0).dictionary_page_offset for at in (1, 2)]
    assert straddling_in(tmp_path / "f", sum(starts) // 2)[0] == tuple(starts)
    assert straddling_in(tmp_path / "f", starts[1] - 10) == ()


def test_the_clear_columns_of_a_partly_encrypted_file_are_read(tmp_path):
    class KeysInClear(encryption.KmsClient):
        def wrap_key(self, key, master_key):
            return key.hex()

    settings = encryption.EncryptionConfiguration("footer", column_keys={"key": ["secret"]}, plaintext_footer=True)
    keys = encryption.CryptoFactory(lambda _: KeysInClear())
    properties = keys.file_encryption_properties(encryption.KmsConnectionConfig(), settings)
    save(tmp_path, {"f": {"secret": range(1000), "n": range(1000)}}, encryption_properties=properties)
    assert straddling_in(tmp_path / "f", 4096) == ()
    assert records_of(parquet(tmp_path, columns=["n"], filter=[("n", "=", 7)])) == [{"n": 7}]
    assert len(records_of(parquet(tmp_path, columns=[]), 4096)) == 1000
    for options in ({}, {"columns": ["n"], "filter": [("secret", "=", 7)]}):
        with pytest.raises(MpilocError, match="the column 'secret' is encrypted"):
            records_of(parquet(tmp_path, **options))


@pytest.mark.parametrize("kind", [pa.list_(pa.float64()), pa.list_(pa.float64(), 10_000), pa.binary(80_000)], ids=str)
def test_vectors_that_are_small_only_while_encoded_come_in_short_batches(tmp_path, kind):
    zeros = bytes(80_000) if kind == pa.binary(80_000) else [0.0] * 10_000
    save(tmp_path, {"f": {"vector": pa.repeat(pa.scalar(zeros, kind), 250)}})
    batches = list(batches_of(parquet(tmp_path)))
    assert sum(map(len, batches)) == 250
    assert max(batch.nbytes for batch in batches) < 9 << 20


def test_columns_of_one_name_do_no_harm_unless_they_are_read(tmp_path):
    pq.write_table(pa.table([[1], [2], ["x"]], ["a", "b", "a"]), tmp_path / "f")
    assert records_of(parquet(tmp_path, columns=["b"])) == [{"b": 2}]
    with pytest.raises(MpilocError, match="2 columns named 'a'"):
        records_of(parquet(tmp_path))


def test_a_small_row_group_straddles_even_by_a_few_bytes(tmp_path):
    save(tmp_path, {"f": {"a": range(20_000), "b": range(20_000)}}, row_group_size=1000)
    starts = [pq.read_metadata(tmp_path / "f").row_group(at).column(0).dictionary_page_offset for at in (15, 16)]
    assert straddling_in(tmp_path / "f", starts[0] + 10) == (tuple(starts),)
