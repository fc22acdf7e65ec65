"""Word count, a record at a time: mpiexec python word_count.py INPUT OUT"""

import sys
from collections.abc import Iterator

from mpiloc import SUM, Job, lines, tsv


def words(line: str) -> Iterator[tuple[str, int]]:
    for word in line.split():
        yield word, 1


Job(map=words, reduce=SUM).run(lines(sys.argv[1]), tsv(sys.argv[2]))
