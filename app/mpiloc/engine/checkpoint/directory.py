"""A job's directory among the checkpoints: what a run finds there, and takes up."""

import os
import warnings
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Self

from mpiloc.comm.group import Group
from mpiloc.engine.batches import Batches
from mpiloc.engine.checkpoint.digester import digest
from mpiloc.engine.checkpoint.files import IntactFile, verified
from mpiloc.engine.checkpoint.observer import first_changed
from mpiloc.engine.checkpoint.state import State, choose_states
from mpiloc.errors import MpilocError, MpilocWarning, describe
from mpiloc.formats.base import PathLike
from mpiloc.placement import Split, as_one, blocks_of, place_whole
from mpiloc.storage import HostNames, Location, StoredFile
from mpiloc.storage.commit.staging import is_bookkeeping
from mpiloc.storage.places import holds


@dataclass(frozen=True)
class CheckpointDirectory:
    """Jobs that share a DIR have a directory each. A file's name begins with digests of its input, job and stage."""

    location: Location
    digests: str
    run: str

    @classmethod
    def open(
        cls, parent: PathLike, output: PathLike | None, paths: Sequence[PathLike], of_input: str, of_job: str
    ) -> Self:
        """Make the directory, and clear it, with a warning, of what a job that has since changed left there."""
        folder = Location.parse(parent).canonical()
        if output and not is_bookkeeping(folder.name) and holds(Location.parse(output).canonical(), folder):
            raise MpilocError(f"the checkpoint {folder} cannot lie inside the output, which appears whole at the end")
        named = [output] if output else paths
        places = [str(Location.parse(path).canonical()) for path in named]
        # A script may run several jobs on one input.
        name = digest(places if output else [*places, of_job])
        location = folder / f"_checkpoint-{name}"
        digests = f"{of_input}-{of_job}"
        folder.fs.makedirs(location.path, 0o700)
        directory = cls(location, digests, os.urandom(4).hex())
        if stale := [entry for entry in folder.fs.listdir(location.path) if not entry.name.startswith(digests)]:
            changed = "program, or its arguments," if stale[0].name.startswith(of_input) else "input"
            directory.clear(f"the {changed}")
        return directory

    def for_stage(self, key: str) -> Self:
        return replace(self, digests=f"{self.digests}-{digest(key)}")

    def clear(self, changed: str) -> None:
        warnings.warn(f"{changed} has changed since {self.location} was written: starting anew", MpilocWarning, 2)
        for entry in self.location.fs.listdir(self.location.path):
            self.location.fs.remove(entry.path)

    def stem(self, rank: int) -> Location:
        return self.location / f"{self.digests}-{self.run}-{rank}"

    def files_by_rank(self, hosts: Sequence[str]) -> list[list[StoredFile]]:
        """Give each file to a rank that holds it, as far as that keeps them even."""
        fs = self.location.fs
        names = HostNames(hosts)
        files = list[StoredFile]()
        for entry in fs.listdir(self.location.path):
            # A rank of the last run that was cut off may still be at work, and a killed one's last block be lost.
            with suppress(OSError):
                files += [fs.locate(entry, names)] if entry.size and entry.name.startswith(self.digests) else []
        whole = [as_one(blocks_of(file, number)) for number, file in enumerate(files) if file.size]
        return [[files[split.file] for split in splits] for splits in place_whole(whole, hosts, blind=False)]

    def remove(self) -> None:
        try:
            self.location.fs.remove(self.location.path)
        except OSError as error:
            warnings.warn(f"the checkpoint stays: {describe(error)}", MpilocWarning, 2)


@dataclass(frozen=True)
class Restored:
    """What a rank takes up from earlier runs: some of the files, and the states among those."""

    files: Sequence[IntactFile] = ()
    states: Sequence[State] = ()
    # On rank 0: the ranges of all the ranks' states.
    finished: Sequence[Split] = ()
    split_count: int = 0

    @classmethod
    def find(cls, directory: CheckpointDirectory, group: Group, hosts: Sequence[str]) -> Self:
        """Collective. Each file is checked in full, so that a damaged one only means work to do again."""
        by_rank: list[list[StoredFile]] = []
        with group.sharing_errors():
            if group.rank == 0:
                by_rank = directory.files_by_rank(hosts)
            elif not directory.location.fs.is_visible(directory.location.path):
                raise MpilocError(
                    f"{group.host} does not see --checkpoint, {directory.location.parent}: "
                    "it must be on a shared file system"
                )
        own = group.scatter(by_rank)
        with group.sharing_errors():
            intact = {file.url.rpartition("/")[2]: found for file in own if (found := verified(file, group.host))}
        footers = group.gather({name: file.footer for name, file in intact.items()})
        chosen = choose_states({name: footer for each in footers for name, footer in each.items()})
        if changed := _changed_since(list(chosen.values()), group):
            group.from_root(lambda: directory.clear(changed))
            return cls()
        split_count = group.broadcast(max((state.split_count for state in chosen.values()), default=0))
        needed = group.broadcast({*chosen, *(name for state in chosen.values() for name in state.rows_files)})
        files = [file for name, file in intact.items() if name in needed]
        states = [State.from_footer(file.footer) for file in files if "ranges" in file.footer]
        return cls(files, states, [each for state in chosen.values() for each in state.ranges], split_count)

    @property
    def input_bytes(self) -> int:
        return sum(state.input_bytes for state in self.states)

    @property
    def counters(self) -> Counter[str]:
        total = Counter[str]()
        for state in self.states:
            total.update(state.counters)
        return total

    def rows(self, host: str) -> Batches:
        for file in self.files:
            yield from file.batches(host)


def _changed_since(states: Sequence[State], group: Group) -> str | None:
    """Name something that rank 0's states have read, and that some rank now finds otherwise. Collective."""
    observed = group.broadcast(sorted({each for state in states for each in state.observed.items()}))
    return next(filter(None, group.allgather(first_changed(observed))), None)
