"""Rank 0's work before the map: find the input, ask where it lies, and share it out."""

import warnings
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from mpiloc.errors import MpilocWarning
from mpiloc.formats.base import Format
from mpiloc.mapreduce.options import Options
from mpiloc.placement import Split, align, as_one, blocks_of, cut, place, place_whole
from mpiloc.sizes import KIB, MIB, parse_size
from mpiloc.storage import HostNames, Location, StoredFile
from mpiloc.storage.listing import locate_all


class Task(NamedTuple):
    """A split, with its file, and the number of the job's input that the file belongs to."""

    source: int
    file: StoredFile
    split: Split


class Share(NamedTuple):
    """A rank's tasks, and the other ranks that have tasks of which its host holds a replica."""

    tasks: list[Task]
    holders: list[int]


def locate_inputs(formats: Mapping[int, Format], rank_hosts: Sequence[str]) -> list[tuple[int, StoredFile]]:
    """Give each file with the number of its input."""
    hosts = HostNames(rank_hosts)
    inputs = [
        (number, file)
        for number, source in formats.items()
        for path in source.paths
        for file in locate_all(Location.parse(path), hosts)[1]
    ]
    for number, file in inputs:
        formats[number].check(file)
    return inputs


def plan_job(
    formats: Mapping[int, Format], inputs: Sequence[tuple[int, StoredFile]], rank_hosts: Sequence[str], options: Options
) -> list[Share]:
    files = [file for _, file in inputs]
    blocks: list[Split] = []
    whole: list[Split] = []
    for number, (source, file) in enumerate(inputs):
        if formats[source].can_split(file.url):
            blocks += blocks_of(file, number)
        elif file.size:
            whole.append(as_one(blocks_of(file, number)))
    _warn_of_strangers([*blocks, *whole], rank_hosts)
    longest = _split_size(options, sum(block.length for block in blocks) // len(rank_hosts))
    divided = place(blocks, rank_hosts, options.placement)
    undivided = place_whole(whole, rank_hosts, blind=options.placement == "blind")
    plan = [[*large, *align(cut(small, longest), files)] for large, small in zip(undivided, divided, strict=True)]
    holders: dict[str, dict[int, None]] = {host: {} for host in rank_hosts}
    for rank, splits in enumerate(plan):
        for host in {host for split in splits for host in split.hosts} & holders.keys():
            holders[host][rank] = None
    return [
        Share(_tasks(splits, inputs), [at for at in holders[host] if at != rank])
        for rank, (host, splits) in enumerate(zip(rank_hosts, plan, strict=True))
    ]


def _tasks(splits: Sequence[Split], inputs: Sequence[tuple[int, StoredFile]]) -> list[Task]:
    """Each rank is sent its own part of a file's block list, so that the plan does not grow with the ranks."""
    ranges: dict[int, list[tuple[int, int]]] = {}
    for split in splits:
        ranges.setdefault(split.file, []).append((split.offset, split.end))
    files = {number: inputs[number][1].around(own) for number, own in ranges.items()}
    return [Task(inputs[split.file][0], files[split.file], split) for split in splits]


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
