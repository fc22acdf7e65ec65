"""Runs every `python` and `sh` block of the manual on the testbed."""

import re

import pytest

from tests.support import CHECKOUT

PAGES = [CHECKOUT / "README.md", *sorted(CHECKOUT.glob("docs/*.md"))]
BLOCKS = {
    f"{page.stem}-{number}": block.groups()
    for page in PAGES
    for number, block in enumerate(re.finditer(r"^```(python|sh)\n(.*?)^```", page.read_text(), re.M | re.S))
}


@pytest.fixture(scope="module")
def books(cluster):
    (cluster.work / "book.txt").write_text("to be or not to be\n" * 1000)
    cluster.sh("mpiloc copy -n 1 book.txt hdfs:///books/book.txt")


@pytest.mark.parametrize(("language", "code"), BLOCKS.values(), ids=BLOCKS)
def test_example_runs(cluster, books, language, code):
    (cluster.work / "example").write_text(code)
    done = cluster.sh("mpiexec -n 3 python example" if language == "python" else "bash -e example")
    assert "Traceback" not in done.stderr
