"""The connector's own code on local files. tests/integration runs the same programs on HDFS."""

import pytest
from hypothesis import given, settings

from tests.strategies import FILE_PROGRAMS
from tests.support import PROGRAMS, mpiexec, resident


@pytest.mark.parametrize(("ranks", "examples"), [(1, 150), (2, 150), (5, 8), (8, 3)])
def test_random_programs_match_the_mpi_library(ranks, examples, tmp_path):
    with resident([*mpiexec(ranks), PROGRAMS / "file_differential.py", tmp_path / "ours", tmp_path / "theirs"]) as ask:

        @settings(max_examples=examples)
        @given(FILE_PROGRAMS)
        def check(program):
            assert ask(program) == []

        check()
