"""Rank 0's work before the map: find the input, ask where it lies, and share it out."""

import warnings
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

from mpiloc.errors import MpilocWarning
from mpiloc.formats.base import Format
from mpiloc.mapreduce.options import Options
from mpiloc.placement import Split, blocks_of, cut, place
from mpiloc.sizes import KIB, MIB, parse_size
from mpiloc.storage import HostNames, Location, StoredFile, find_files

# A NameNode answers many questions at once in little more time than one.
PARALLEL_QUESTIONS = 8


class Task(NamedTuple):
    """A split, with its file, and the number of the job's input that the file belongs to."""

    source: int
    file: StoredFile
    split: Split


def find_inputs(source: Format, rank_hosts: Sequence[str]) -> list[StoredFile]:
    hosts = HostNames(rank_hosts)
    files: list[StoredFile] = []
    for location in map(Location.parse, source.paths):
        entries = find_files(location)
        with ThreadPoolExecutor(PARALLEL_QUESTIONS) as pool:
            each = pool.map if location.is_hdfs else map
            files += each(location.fs.locate, entries, [hosts] * len(entries))
    return files


def plan_tasks(
    inputs: Sequence[tuple[int, StoredFile]], rank_hosts: Sequence[str], options: Options
) -> list[list[Task]]:
    blocks = [block for number, (_, file) in enumerate(inputs) for block in blocks_of(file, number)]
    _warn_of_strangers(blocks, rank_hosts)
    longest = _split_size(options, sum(block.length for block in blocks) // len(rank_hosts))
    plan = place(blocks, rank_hosts, options.placement)
    return [[Task(*inputs[split.file], split) for split in cut(splits, longest)] for splits in plan]


def _split_size(options: Options, bytes_per_rank: int) -> int:
    if options.split_size is not None:
        return parse_size(options.split_size)
    return min(16 * MIB, max(64 * KIB, bytes_per_rank // 16))


def _warn_of_strangers(blocks: Sequence[Split], rank_hosts: Sequence[str]) -> None:
    holders = {host for block in blocks for host in block.hosts}
    if holders and holders.isdisjoint(rank_hosts):
        warnings.warn(
            f"no rank runs on a host that holds the input (ranks on {rank_hosts[0]}..., blocks on {min(holders)}...), "
            "so 0% of it is read locally",
            MpilocWarning,
            stacklevel=2,
        )
