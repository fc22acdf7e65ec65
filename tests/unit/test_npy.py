import io

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from mpiloc import MpilocError, npy
from tests.unit.reading import records_of


def saved(array, **options):
    np.save(file := io.BytesIO(), array, **options)
    return file.getvalue()


@given(
    st.sampled_from(["<f4", ">i8", "u1", "f2", "?", "<U3", "S2", "M8[us]"]),
    st.tuples(st.integers(0, 9), st.lists(st.integers(1, 3), max_size=2)),
    st.sampled_from("CF"),
    st.integers(1, 200),
)
def test_every_split_size_gives_whole_rows(read, dtype, shape, order, split_size):
    shape = (shape[0], *shape[1])
    array = np.arange(np.prod(shape)).reshape(shape).astype(dtype, order=order)
    rows = read(npy, saved(array), split_size)
    assert [row.tolist() if array.ndim > 1 else row for row in rows] == array.tolist()


def test_a_structured_array_has_named_columns(read):
    array = np.array([(1, [0.5, 1.5]), (2, [2.5, 3.5])], [("名", ">u2"), ("point", "f8", 2)])
    with pytest.warns(UserWarning, match="format 3.0"):
        rows = read(npy, saved(array), 7)
    assert [(row["名"], row["point"].tolist()) for row in rows] == [(1, [0.5, 1.5]), (2, [2.5, 3.5])]


@pytest.mark.parametrize(
    ("data", "phrase"),
    [
        (saved(np.zeros((4, 2)))[:-1], "needs 192"),
        (saved(np.array([{}])), "holds object"),
        (saved(np.zeros(2, complex)), "holds complex128"),
        (b"PK\x03\x04 and so on", "is not a .npy file"),
    ],
)
def test_what_cannot_be_read_is_named(read, data, phrase):
    with pytest.raises(MpilocError, match=phrase):
        read(npy, data)


def test_the_files_must_have_like_rows(tmp_path):
    np.save(tmp_path / "a", np.zeros((2, 3)))
    np.save(tmp_path / "b", np.zeros((2, 4)))
    with pytest.raises(MpilocError, match=r"a.npy has rows of float64 in the shape \(3,\), but"):
        records_of(npy(tmp_path))
