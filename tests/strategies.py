"""Strategies that the tests on local files share with those on HDFS."""

from hypothesis import strategies as st

WORDS = st.sampled_from(
    [b"a", b"fig", b"r\xe9", b"\x00", b"\x1c\x85\xa0", b"twelve-bytes", b"thirteen-byte", b"x" * 700]
)
SPACES = st.sampled_from([b" ", b"\n", b"\r\n", b"\t", b"\x0b", b"\x0c", b"\r", b"  \n\n"])
TEXTS = st.lists(WORDS | SPACES | st.binary(max_size=3).map(lambda data: b"w" + data), max_size=60).map(b"".join)
PLACEMENTS = st.sampled_from(["optimal", "paper", "blind"])

_SEEDS = st.integers(0, 2**32)
_WRITES = st.sampled_from(
    ["overlapping", "overlapping", "again", "read", "scattered", "run", "view", "ordered", "shared", "resize", "sync"]
)
_READS = st.sampled_from(["plain", "view", "view", "ordered", "shared"])
# programs/file_differential.py expands each step's seed into calls.
FILE_PROGRAMS = st.fixed_dictionaries(
    {
        "old_size": st.none() | st.sampled_from([0, 5, 3000, 9000, 40_000]),
        "mode": st.sampled_from(["MODE_RDWR", "MODE_RDWR", "MODE_WRONLY"]),
        "append": st.booleans(),
        "block_size": st.sampled_from([1024, 4096, 1 << 20]),
        "buffer_size": st.sampled_from([1, 600, 1 << 20]),
        "seed": _SEEDS,
        "writes": st.lists(st.tuples(_WRITES, _SEEDS), min_size=2, max_size=7),
        "reads": st.lists(st.tuples(_READS, _SEEDS), min_size=1, max_size=4),
    }
)

INTEGERS = st.integers(-(2**63), 2**64 - 1) | st.integers(-3, 3) | st.integers(2**53 - 2, 2**53 + 2)
BYTES = st.binary(max_size=20) | st.lists(st.sampled_from([b"\0", b"\xff", b"a", b"prefix-of-16-byte"])).map(b"".join)
SCALARS = st.none() | st.booleans() | INTEGERS | st.floats() | BYTES | st.text(max_size=8)
VALUES = st.recursive(SCALARS, lambda inner: st.lists(inner, max_size=3) | st.lists(inner, max_size=3).map(tuple))
