import sys

import pytest

from mpiloc.mapreduce.checkpoint.state import State, choose_states
from mpiloc.placement import Split
from tests.support import run

NOTEBOOK = """
import functools, os, re, threading
import sys, types

settings = sys.modules["settings"] = types.ModuleType("settings")
settings.__file__ = "/nowhere/settings.py"
import numpy as np
from mpiloc import Job, lines
from mpiloc.mapreduce.checkpoint.identity import digest_of_job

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
print(digest_of_job((job, lines("in", encoding="latin-1")), []))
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


def test_of_states_that_overlap_the_largest_that_is_whole_is_taken():
    def footer(*ranges, needs=()):
        return State([Split(0, *each, ()) for each in ranges], list(needs), {}, None).to_footer()

    footers = {
        "earlier": footer((0, 10)),
        "later": footer((0, 10), (50, 10), needs=["rows"]),
        "rows": {},
        "latest": footer((0, 30), (50, 10), needs=["rows", "lost"]),
        "done twice": footer((40, 11)),
        "beside": footer((10, 5), (60, 1)),
    }
    assert list(choose_states(footers)) == ["later", "beside"]
