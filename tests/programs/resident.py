"""Answers questions, one JSON line each, on all ranks together."""

import json
import sys
import traceback
from contextlib import contextmanager

from mpi4py import MPI

import mpiloc
from mpiloc.comm.aborting import abort
from mpiloc.comm.group import Group

WORLD = Group(MPI.COMM_WORLD)


def serve(answer):
    while (question := WORLD.from_root(lambda: json.loads(sys.stdin.readline() or "null"))) is not None:
        try:
            result = answer(question)
        except BaseException:
            abort(f"rank {WORLD.rank}: {traceback.format_exc()}", 1)
        if WORLD.rank == 0:
            print(json.dumps(result), flush=True)


@contextmanager
def raises(kind, phrase=""):
    """`kind` is a Python class, or one of MPI's error classes."""
    try:
        yield
    except MPI.Exception if isinstance(kind, int) else kind as error:  # noqa: B030
        assert not isinstance(kind, int) or error.Get_error_class() == kind, (error.Get_error_class(), str(error))
        assert phrase in str(error), str(error)
    else:
        raise AssertionError(f"nothing was raised, instead of {kind} with {phrase!r}")


def store(location, data, **layout):
    def write():
        with mpiloc.open(str(location), "wb", **layout) as file:
            file.write(data)

    WORLD.from_root(write)


def append(location, data):
    with mpiloc.open(str(location), "ab") as file:
        file.write(data)


def load(location):
    with mpiloc.open(str(location)) as file:
        return file.read()


def names_in(folder):
    return sorted(entry.path.rpartition("/")[2] for entry in folder.fs.listdir(folder.path))
