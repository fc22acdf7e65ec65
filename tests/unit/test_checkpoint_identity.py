import os
import sys
import time

import pytest

from mpiloc.engine.checkpoint.identity import digest_of_input
from mpiloc.engine.checkpoint.state import State, choose_states
from mpiloc.placement import Split
from mpiloc.storage import Location
from tests.support import run

NOTEBOOK = """
import functools, os, re, threading
import sys, types

settings = sys.modules["settings"] = types.ModuleType("settings")
settings.__file__ = "/nowhere/settings.py"
import numpy as np
from mpiloc import Job, lines
from mpiloc.engine.checkpoint.identity import MapIdentity, digest_of_job

STOP, LOCK, TABLE, WORD = {"a", "the", "of", "and"}, threading.Lock(), np.arange(3), re.compile("a+")

class Node:
    pass

LOOP = Node()
LOOP.neighbours, settings.FLOOR = {LOOP}, 11

@functools.cache
def helper(word):
    return helper(word[1:]) if word else 1

class Scaler:
    LIMIT = 5
    def __init__(self, factor):
        self.factor = factor
    @staticmethod
    def offset():
        return 7
    def __call__(self, value):
        return min(self.LIMIT, value * self.factor) + self.offset()

def mapper(scale):
    def split(line, separator=","):
        with LOCK:
            print(LOOP, settings.FLOOR)
            return [(word, scale(helper(word) + TABLE[1])) for word in WORD.findall(line) if word not in STOP]
    return split

job = Job(map=functools.partial(mapper(Scaler(2)), separator=";"))
print(digest_of_job(MapIdentity.of((job, lines("in", encoding="latin-1"))), None, []))
"""


def digest(program, seed=0):
    """From standard input, where there is no file to compare."""
    return run(sys.executable, "-", input=program.encode(), env={"PYTHONHASHSEED": str(seed)}).stdout


@pytest.fixture(scope="module")
def original():
    return digest(NOTEBOOK)


def test_the_same_program_has_the_same_digest_in_every_process(original):
    assert digest(NOTEBOOK, seed=5) == original


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ('"of"', '"off"'),
        ("arange(3)", "arange(1, 4)"),
        ('"a+"', '"a*"'),
        ('"a+"', '"a+", re.I'),
        ("else 1", "else 2"),
        ("LIMIT = 5", "LIMIT = 6"),
        ("return 7", "return 8"),
        ("Scaler(2)", "Scaler(3)"),
        ('";"', '":"'),
        ("latin-1", "cp1252"),
        ("{LOOP}, 11", "{LOOP}, 12"),
    ],
)
def test_whatever_a_function_refers_to_counts(original, old, new):
    assert digest(NOTEBOOK.replace(old, new)) != original


PRELUDE = """
import collections, dataclasses, datetime, decimal, enum, functools, gzip, json, logging, math, os, random, re, sqlite3
import subprocess, sys, threading, time, typing
from os import environ
from os.path import basename, exists
from pathlib import Path
import numpy as np, pyarrow as pa, pyarrow.compute as pc, pyarrow.parquet as pq
from numpy import sqrt
import mpiloc
from mpiloc.apps.pattern_files import Pattern
from mpiloc.apps.protein import protein_job
from mpiloc.apps.wordcount import WORDCOUNT
from mpiloc.engine.checkpoint.identity import MapIdentity

class Kind(enum.Enum):
    A = 1

class Pair(typing.NamedTuple):
    key: str

@dataclasses.dataclass(frozen=True)
class Settings:
    sizes: list[int] = dataclasses.field(default_factory=list)
    @functools.cached_property
    def total(self):
        return sum(self.sizes)

class Bytes(mpiloc.Format):
    def read(self, split):
        yield pa.record_batch({"byte": list(split.read(1))})

@functools.cache
def home():
    return environ.get("HOME")

def imports(line):
    import socket

home()
LOG, WORD, LOCK, DB = logging.getLogger("job"), re.compile("a"), threading.Lock(), sqlite3.connect(":memory:")
TABLE, PRICE, DAY, now = pa.table({"a": [1]}), decimal.Decimal(1), datetime.date.min, datetime.datetime.now
"""
OBSERVABLE = [
    "lambda x: (json.loads(x), math.sqrt(x), sqrt(x), np.sum(x), pc.add(x, 1), collections.Counter(x), x.input)",
    "lambda x: (Kind.A, Pair(x), Settings([1]), LOG.info(x), WORD, LOCK, TABLE, PRICE, DAY, print(x, file=sys.stderr))",
    "lambda x: (open(x).read(), gzip.open(x), Path(x).read_text(), np.load(x))",
    "lambda x: (os.environ[x], environ[x], os.getenv(x))",
    "lambda x: (os.path.basename(x), basename(x), mpiloc.count(x), mpiloc.input_position(), time.sleep(1))",
    "Bytes(Path('in')), WORDCOUNT, protein_job([Pattern('p', 'N-{P}')], scanprosite=True)",
    "mpiloc.csv('in', schema={'a': 'string'}, filter=[('a', 'in', ['b'])]), mpiloc.json_lines('in'), mpiloc.npy('in')",
    "mpiloc.parquet('in', filter=[('a', '>', DAY)]), mpiloc.sequences('in'), mpiloc.fixed_width('in', width=1)",
    "mpiloc.lines('in', delimiter=';'), mpiloc.passages('in', encoding='utf-16')",
    "mpiloc.fasta('in'), mpiloc.fastq('in')",
]
UNOBSERVABLE = {
    "lambda x: time.time()": "time.time",
    "lambda x: datetime.date.today()": "today()",
    "lambda x: now()": "now()",
    "lambda x: random.random()": "random",
    "lambda x: np.random.rand()": "numpy.random",
    "lambda x: subprocess.run(x)": "subprocess",
    "lambda x: os.listdir(x)": "os.listdir",
    "lambda x: os.path.getsize(x)": "os.getsize",
    "lambda x: exists(x)": "exists",
    "lambda x: Path(x).exists()": "exists()",
    "lambda x: pq.read_table(x)": "pyarrow.parquet",
    "lambda x: pa.memory_map(x)": "pyarrow.memory_map",
    "lambda x: mpiloc.open(x)": "mpiloc.open",
    "functools.partial(mpiloc.open, 'a')": "open_file",
    "lambda x: hash(x)": "hash",
    "lambda x: eval(x)": "eval",
    "lambda x: DB.execute(x)": "sqlite3.Connection",
    "lambda x, rest=(n for n in 'a'): x": "cannot be pickled",
    "lambda x: home()": "what home() has cached",
    "imports": "socket",
}


def test_what_could_change_unnoticed_is_named():
    calls = "".join(f"print(MapIdentity.of(({each})).unobservable)\n" for each in [*OBSERVABLE, *UNOBSERVABLE])
    answers = run(sys.executable, "-", input=(PRELUDE + calls).encode()).stdout.splitlines()
    assert answers[: len(OBSERVABLE)] == ["None"] * len(OBSERVABLE)
    for (code, cause), answer in zip(UNOBSERVABLE.items(), answers[len(OBSERVABLE) :], strict=True):
        assert cause in answer, code


def test_of_states_that_overlap_the_largest_that_is_whole_is_taken():
    def footer(*ranges, needs=()):
        return State([Split(0, *each, ()) for each in ranges], list(needs), {}, None, {}, 0).to_footer()

    footers = {
        "earlier": footer((0, 10)),
        "later": footer((0, 10), (50, 10), needs=["rows"]),
        "rows": {},
        "latest": footer((0, 30), (50, 10), needs=["rows", "lost"]),
        "done twice": footer((40, 11)),
        "beside": footer((10, 5), (60, 1)),
    }
    assert list(choose_states(footers)) == ["later", "beside"]


def test_an_input_that_is_rewritten_with_its_size_and_time_kept_has_changed(tmp_path):
    def digest():
        at = Location.parse(path)
        return digest_of_input([(0, at.fs.locate(at.find(), None))])

    (path := tmp_path / "in").write_bytes(b"old\n" * 9000)
    before, times = digest(), (path.stat().st_atime_ns, path.stat().st_mtime_ns)
    assert digest() == before
    time.sleep(0.02)
    path.write_bytes(b"old\n" * 2000 + b"new\n" + b"old\n" * 6999)
    os.utime(path, ns=times)
    assert digest() != before
