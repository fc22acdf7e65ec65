"""Each vertex's distance from a start, over lines of `from to`: mpiexec python breadth_first.py EDGES START OUT

The graph stays in the ranks' memory, and each job takes the search one step further.
"""

import sys
from collections.abc import Iterator

from mpiloc import Job, count, lines, tsv

# A vertex's distance, if it has one, and the neighbours that have not yet been told.
State = tuple[int | None, list[str]]


def edge(line: str) -> Iterator[tuple[str, State]]:
    if line.strip():
        source, target = line.split()
        yield source, (0 if source == sys.argv[2] else None, [target])


def expand(row: tuple[str, State]) -> Iterator[tuple[str, State]]:
    vertex, (distance, neighbours) = row
    if distance is None:
        yield row
        return
    count("edges followed", len(neighbours))
    yield vertex, (distance, [])
    for neighbour in neighbours:
        yield neighbour, (distance + 1, [])


def nearest(vertex: str, states: Iterator[State]) -> State:
    distances, neighbours = zip(*states, strict=True)
    known = [distance for distance in distances if distance is not None]
    return min(known, default=None), [neighbour for some in neighbours for neighbour in some]


def reached(row: tuple[str, State]) -> Iterator[tuple[str, int]]:
    vertex, (distance, _) = row
    if distance is not None:
        yield vertex, distance


graph = Job(map=edge, reduce=nearest).run(lines(sys.argv[1]))
while True:
    graph = Job(map=expand, reduce=nearest).run(graph)
    if not graph.report.counters.get("edges followed"):
        break
Job(map=reached).run(graph, tsv(sys.argv[3]))
