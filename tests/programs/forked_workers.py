"""forked_workers.py DIRECTORY: children read and write HDFS, while their parent has files open and connections idle."""

import os
import sys
from multiprocessing import get_context
from random import Random

import mpiloc

DATA = Random(1).randbytes(3_000_000)
URL, STAGED = f"{sys.argv[1]}/data", f"{sys.argv[1]}/draft"


def load(url):
    with mpiloc.open(url) as file:
        return file.read()


def work(number):
    with mpiloc.open(f"{URL}-{number}", "wb") as file:
        file.write(load(URL)[number:])
    inherited.seek(1_000_000 + number)
    return inherited.read(100_000), load(f"{URL}-{number}")


with mpiloc.open(URL, "wb", block_size="1MiB") as file:
    file.write(DATA)
staged = mpiloc.open(STAGED, "wb")
staged.write(DATA)
inherited = mpiloc.open(URL)
assert (inherited.read(1_000_000), load(URL)) == (DATA[:1_000_000], DATA)

with get_context("fork").Pool(3) as pool:
    assert pool.map(work, range(3)) == [(DATA[1_000_000 + number :][:100_000], DATA[number:]) for number in range(3)]
# This child ends as a program does, with all its finalizers.
if not (child := os.fork()):
    sys.exit(load(URL) != DATA)
assert os.waitpid(child, 0)[1] == 0

staged.close()
assert (inherited.read(), load(STAGED)) == (DATA[1_000_000:], DATA)
print("all is whole")
