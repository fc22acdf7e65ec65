"""The image has no pandas, so this part of the storage contract runs on local files only."""

import pandas as pd

import mpiloc

FRAME = pd.DataFrame({"n": range(500), "text": ["é"] * 500})


def test_csv_through_file_objects(tmp_path):
    with mpiloc.open(tmp_path / "t.csv", "wb") as file:
        FRAME.to_csv(file, index=False)
    with mpiloc.open(tmp_path / "t.csv") as file:
        assert pd.read_csv(file).equals(FRAME)


def test_parquet_through_the_file_system(tmp_path):
    FRAME.to_parquet(f"{tmp_path}/t.parquet", filesystem=mpiloc.filesystem("file:///"))
    assert pd.read_parquet(f"{tmp_path}/t.parquet", filesystem=mpiloc.filesystem("file:///")).equals(FRAME)
