"""Reads files through a cache. A question has a way, a path, the cache and its size, and its answer the bytes seen."""

import os
import signal
import time

import numpy as np
import pyarrow as pa
from mpi4py import MPI
from resident import WORLD, serve

import mpiloc


class Values(mpiloc.Format):
    def read(self, split):
        yield pa.record_batch({"value": np.unique(np.frombuffer(split.read(split.end - split.start), np.uint8))})


def by_job(path, **cache):
    return mpiloc.Job().run(Values(path), split_size=700_000, progress=False, **cache).gather(everywhere=True)


def by_file(path, cache, cache_size):
    os.environ.update(MPILOC_CACHE=cache, MPILOC_CACHE_SIZE=str(cache_size))
    file = mpiloc.File.Open(MPI.COMM_WORLD, path)
    try:
        file.Read_at(0, data := np.empty(file.Get_size(), np.uint8))
    finally:
        file.Close()
    return [value for own in WORLD.allgather(np.unique(data).tolist()) for value in own]


def by_killed_reader(path, **cache):
    if (child := os.fork()) == 0:
        try:
            mpiloc.open(path, **cache).read()
        finally:
            os.kill(os.getpid(), signal.SIGKILL)
    time.sleep(0.001 * (child % 25))
    os.kill(child, signal.SIGKILL)
    os.waitpid(child, 0)
    return []


def answer(question):
    way, path, cache, size = question
    try:
        return sorted(set(globals()[f"by_{way}"](path, cache=cache, cache_size=size)))
    except (OSError, MPI.Exception) as error:
        return str(error)


serve(answer)
