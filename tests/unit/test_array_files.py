"""Libraries that seek while they write, through `mpiloc.open`. Each file is read back without it."""

import h5py
import numpy as np
from scipy.io import netcdf_file

import mpiloc

GRID = np.arange(1_000_000.0).reshape(1000, 1000)


def test_h5py_writes_and_updates(tmp_path):
    with mpiloc.open(tmp_path / "a.h5", "w+b") as file, h5py.File(file, "w") as h5:
        h5["plain"] = GRID
        h5.create_dataset("packed", data=GRID[:100], compression="gzip")
    with mpiloc.open(tmp_path / "a.h5", "r+b") as file, h5py.File(file, "r+") as h5:
        h5["packed"][5] = h5["plain"][7]
        h5.attrs["step"] = 2
    with h5py.File(tmp_path / "a.h5") as h5:
        assert np.array_equal(h5["plain"], GRID)
        assert np.array_equal(h5["packed"][4:7], GRID[[4, 7, 6]])
        assert h5.attrs["step"] == 2


def test_scipy_writes_and_updates_netcdf(tmp_path):
    with netcdf_file(mpiloc.open(tmp_path / "a.nc", "w+b"), "w") as nc:
        nc.createDimension("side", 1000)
        nc.createVariable("grid", "d", ("side", "side"))[:] = GRID
    with netcdf_file(mpiloc.open(tmp_path / "a.nc", "r+b"), "a") as nc:
        nc.title = "a longer header"
    with netcdf_file(tmp_path / "a.nc", mmap=False) as nc:
        assert np.array_equal(nc.variables["grid"].data, GRID)
        assert nc.title == b"a longer header"
