"""Rank 0's work before the map: find the input, ask where it lies, and share it out."""

import warnings
from bisect import bisect_right
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import accumulate, chain
from typing import Any, NamedTuple

from mpiloc.engine.options import Options
from mpiloc.errors import MpilocWarning
from mpiloc.formats.base import Format, WideFile
from mpiloc.placement import Split, align, as_one, blocks_and_straddlers, blocks_of, cut, place_mixed, without
from mpiloc.placement.optimal import LEAST_GAIN_BYTES
from mpiloc.runtime.threads import collector_paused
from mpiloc.sizes import KIB, MIB, parse_size
from mpiloc.storage import HostNames, Location, StoredFile
from mpiloc.storage.listing import ask_about_each, locate_all
from mpiloc.storage.managed_tables import PlainFiles

# A sort's sample of a rank's input is the heads of so many of its splits. They are mapped first, and only once.
SAMPLED_SPLITS = 32
SAMPLED_HEAD_BYTES = 64 * KIB
# A little less than those make, since they end with whole records.
SAMPLE_BYTES = SAMPLED_SPLITS * SAMPLED_HEAD_BYTES * 63 // 64


class Task(NamedTuple):
    """A split, with its file, and the number of the job's input that the file belongs to."""

    source: int
    file: StoredFile
    split: Split


class Assignment(NamedTuple):
    """A rank's tasks, and the other ranks that have tasks of which its host holds a replica."""

    tasks: list[Task]
    holders: list[int]
    job_bytes: int
    # Whether any rank has a task that it would not begin at once.
    has_waiting_tasks: bool

    @property
    def own_bytes(self) -> int:
        return sum(task.split.length for task in self.tasks)


def locate_inputs(formats: Mapping[int, Format], rank_hosts: Sequence[str]) -> list[tuple[int, StoredFile]]:
    """Give each file with the number of its input. Raise MpilocError for one of a table such as Delta's."""
    hosts = HostNames(rank_hosts)
    plain_files = PlainFiles()
    paths = [(number, Location.parse(path)) for number, source in formats.items() for path in source.paths]

    def locate(path: tuple[int, Location]) -> list[tuple[int, StoredFile]]:
        number, location = path
        return [(number, file) for file in locate_all(location, hosts, plain_files.find)[1]]

    inputs = list(chain.from_iterable(ask_about_each(paths[0][1], locate, paths))) if paths else []
    for number, file in inputs:
        formats[number].check(file)
    return inputs


def survey_inputs(
    formats: Mapping[int, Format], inputs: Sequence[tuple[int, StoredFile]]
) -> tuple[list[tuple[int, StoredFile]], dict[int, Any]]:
    """Give the files that the formats want read, and what each format has found out."""
    found = {number: source.survey([file for at, file in inputs if at == number]) for number, source in formats.items()}
    wanted = [(number, file) for number, (files, _) in found.items() for file in files]
    return wanted, {number: survey for number, (_, survey) in found.items()}


# It may make millions of tuples, none of them garbage.
@collector_paused
def plan_job(
    formats: Mapping[int, Format],
    inputs: Sequence[tuple[int, StoredFile]],
    rank_hosts: Sequence[str],
    options: Options,
    finished: Sequence[Split] = (),
    *,
    samples: bool = False,
    least_gain_bytes: int = LEAST_GAIN_BYTES,
    least_split: int = 0,
) -> list[Assignment]:
    """Leave out what is `finished`. With `samples`, each rank's first tasks are spread over all of its input."""
    blocks: list[Split] = []
    whole: list[Split] = []
    # The other planners take the blocks as they are.
    hosts = set(rank_hosts) if options.placement == "optimal" else set()
    for number, (source, file) in enumerate(inputs):
        if formats[source].is_splittable(file):
            blocks += blocks_and_straddlers(file, number, hosts)
        elif file.size:
            whole.append(as_one(blocks_of(file, number)))
    if not options.cache_settings:
        _warn_of_unmatched_hosts([*blocks, *whole], rank_hosts)
    blocks = without(blocks, finished)
    whole = without(whole, finished)
    least = max([least_split, *(file.least_split for _, file in inputs if isinstance(file, WideFile))])
    share = sum(block.length for block in blocks) // len(rank_hosts)
    longest = _split_size(options, share, least, samples)
    # An end that moved to a stripe's edge might move into what is finished.
    begun = {split.file for split in finished}
    files = [replace(file, stripes=()) if number in begun else file for number, (_, file) in enumerate(inputs)]
    is_cached = any(file.cached_blocks for file in files)
    placed = place_mixed(
        whole, blocks, rank_hosts, options.placement, is_cached=is_cached, least_gain_bytes=least_gain_bytes
    )
    plan = []
    for undivided, divided in placed:
        splits = list(align(cut(divided, longest), files, share))
        heads, splits = _cut_heads(splits) if samples else ([], splits)
        plan.append([*heads, *undivided, *splits])
    job_bytes = sum(split.length for split in [*blocks, *whole])
    holders: dict[str, dict[int, None]] = {host: {} for host in rank_hosts}
    for rank, splits in enumerate(plan):
        for host in {host for split in splits for host in split.hosts} & holders.keys():
            holders[host][rank] = None
    has_waiting_tasks = any(len(splits) > 1 for splits in plan)
    return [
        Assignment(_tasks(splits, inputs), [at for at in holders[host] if at != rank], job_bytes, has_waiting_tasks)
        for rank, (host, splits) in enumerate(zip(rank_hosts, plan, strict=True))
    ]


def _tasks(splits: Sequence[Split], inputs: Sequence[tuple[int, StoredFile]]) -> list[Task]:
    """Each rank is sent its own part of a file's block list, so that the plan does not grow with the ranks."""
    ranges: dict[int, list[tuple[int, int]]] = {}
    for split in splits:
        ranges.setdefault(split.file, []).append((split.offset, split.end))
    files = {number: inputs[number][1].around(own) for number, own in ranges.items()}
    return [Task(inputs[split.file][0], files[split.file], split) for split in splits]


def _cut_heads(splits: Sequence[Split]) -> tuple[list[Split], list[Split]]:
    """Give the heads of the splits that hold evenly spaced bytes, in an order that scatters them, and all the rest."""
    ends = list(accumulate(split.length for split in splits))
    spots = (ends[-1] * (13 * step % SAMPLED_SPLITS) // SAMPLED_SPLITS for step in range(SAMPLED_SPLITS))
    chosen = dict.fromkeys(bisect_right(ends, spot) for spot in spots) if splits else {}
    heads = {at: splits[at].part(0, min(splits[at].length, SAMPLED_HEAD_BYTES)) for at in chosen}
    taken = (heads[at].length if at in heads else 0 for at in range(len(splits)))
    rest = [split.part(head, split.length - head) for split, head in zip(splits, taken, strict=True)]
    return list(heads.values()), [split for split in rest if split.length]


def _split_size(options: Options, bytes_per_rank: int, least: int, samples: bool) -> int:
    if options.split_size is not None:
        return parse_size(options.split_size)
    return min(16 * MIB, max(64 * KIB, least, bytes_per_rank // (SAMPLED_SPLITS if samples else 16)))


def _warn_of_unmatched_hosts(blocks: Sequence[Split], rank_hosts: Sequence[str]) -> None:
    holders = {host for block in blocks for host in block.hosts}
    if holders and holders.isdisjoint(rank_hosts):
        warnings.warn(
            f"no rank runs on a host that holds the input (ranks on {rank_hosts[0]}..., blocks on {min(holders)}...), "
            "so 0% of it is read locally",
            MpilocWarning,
            stacklevel=2,
        )
