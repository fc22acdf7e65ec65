"""The files that hold each word, as JSON Lines in the order of the words: mpiexec python inverted_index.py INPUT OUT"""

import re
import sys
from collections.abc import Iterator

from mpiloc import Job, input_position, jsonl, lines


def words(line: str) -> Iterator[tuple[str, list[str]]]:
    file, _ = input_position()
    for word in re.findall(r"\w+", line.lower()):
        yield word, [file]


def union(word: str, lists: Iterator[list[str]]) -> list[str]:
    return sorted({file for files in lists for file in files})


Job(map=words, combine=union, reduce=union, sort=True).run(lines(sys.argv[1]), jsonl(sys.argv[2]))
