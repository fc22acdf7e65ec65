"""Which views are refused, beside ROMIO's verdict."""

from itertools import product

import pytest
from handles import DATA, opened
from mpi4py import MPI
from resident import store


def verdict(fh, etype, filetype):
    try:
        fh.Set_view(0, etype, filetype)
    except MPI.Exception as error:
        return error.Get_error_class()
    return MPI.SUCCESS


@pytest.mark.local
def test_views_are_refused_as_romio_refuses_them(folder):
    store(folder / "ours", DATA)
    store(folder / "theirs", DATA)
    for amode in (MPI.MODE_RDONLY, MPI.MODE_WRONLY, MPI.MODE_RDWR):
        ours = opened(folder / "ours", amode)
        theirs = MPI.File.Open(MPI.COMM_SELF, (folder / "theirs").path, amode)
        verdicts = set()
        for lengths, starts in product([(2, 2, 2), (4, 0, 2)], product([-8, 0, 1, 8, 16], repeat=3)):
            datatype = MPI.INT.Create_indexed(lengths, starts).Commit()
            plain = MPI.INT.Create_contiguous(sum(lengths)).Commit()
            for etype, filetype in ((MPI.INT, datatype), (datatype, plain)):
                expected = verdict(theirs, etype, filetype)
                assert verdict(ours, etype, filetype) == expected, (amode, lengths, starts, etype == datatype)
                verdicts.add(expected)
            datatype.Free()
            plain.Free()
        assert verdicts == {MPI.SUCCESS, MPI.ERR_IO}
        ours.Close()
        theirs.Close()
