"""A writer is killed before each change that it makes to publish an output, in turn.

A `case_` holds on any storage, and a `local_` only on a mounted one.
"""

import os
import re
import signal
from contextlib import contextmanager, suppress
from functools import partial
from itertools import count
from types import SimpleNamespace
from unittest.mock import patch

import pytest
from outputs import warned
from resident import load, names_in, store

from mpiloc import MpilocError
from mpiloc.storage.commit import OutputSpec, StagedOutput
from mpiloc.storage.listing import find_files, walk

DAYS = ["day=mon", "day=tue"]
# With no exchange, as on HDFS, a partition is missing between two renames. Readers are warned for three changes.
AROUND_A_GAP = 3


def begin(target, overwrite, folders):
    spec = OutputSpec(overwrite, ".csv", ["day"] if any(folders) else [])
    return StagedOutput.begin(target, spec, lambda part: True)


def write(output, folders, version):
    """A file that is not empty may take half a second to close, so each version has names of its own."""
    for folder in folders:
        for name in names_of(version):
            output.part(folder, name).create_empty()
    return output


def names_of(version):
    return [f"part-0000{number}.csv" for number in {"old": (0, 1), "new": (1, 2)}[version]]


def is_killed_at(change, target, overwrite, folders):
    return is_killed_in(change, lambda: write(begin(target, overwrite, folders), folders, "new"), StagedOutput.publish)


def is_killed_in(change, stage, publish):
    if not (child := os.fork()):
        publish_and_exit(change, stage, publish)
    status = os.waitpid(child, 0)[1]
    assert status in (0, signal.SIGKILL)
    return bool(status)


def publish_and_exit(change, stage, publish):
    try:
        output, changes = stage(), count()
        target = output.target

        def counted(method):
            def call(*arguments, **options):
                # Parts get their names one by one while they are still staged, and one kill among those is enough.
                if not str(arguments[0]).endswith("2.csv.staged") and next(changes) == change:
                    os.kill(os.getpid(), signal.SIGKILL)
                return method(*arguments, **options)

            return call

        for name in ("rename", "exchange", "remove"):
            setattr(target.fs, name, counted(getattr(target.fs, name)))
        with warned():
            publish(output)
        os._exit(0)
    finally:
        os._exit(1)


def versions_in(table):
    """Give each folder's version as mpiloc's readers find it, or None if they refuse the table."""
    try:
        with patch("mpiloc.storage.journal.PATIENCE_SECONDS", 0):
            files = find_files(table)
    except (MpilocError, FileNotFoundError):
        return None
    found = {}
    for file in files:
        found.setdefault(file.path.removeprefix(table.path).rpartition("/")[0].lstrip("/"), []).append(file.name)
    versions = {tuple(names_of(version)): version for version in ("old", "new")}
    return {folder: versions[tuple(names)] for folder, names in found.items()}


def sweep(folder, *, overwrite, old, new, below="", prepare=lambda table: None):
    """Give how many kills left the table unreadable until the next run."""
    before = dict.fromkeys(old, "old")
    written = [f"{below}{name}" for name in new]
    after = (before if below or overwrite == "partitions" else {}) | dict.fromkeys(written, "new")
    refusals = 0
    for change in range(100):
        table = folder / str(change) / "t"
        write(begin(table, False, old), old, "old").publish()
        (table / written[0] / "_users").create_empty()
        prepare(table)
        if not is_killed_at(change, table / below, overwrite, new):
            assert (change > 5, versions_in(table)) == (True, after)
            return refusals
        found = versions_in(table)
        refusals += found is None
        if found is not None:
            assert all(found.get(name) in (before.get(name), after.get(name)) for name in {*before, *after, *found})
        for entry in list(walk(table.parent)):
            if entry.name.endswith(".mpiloc-lock"):
                table.fs.remove(entry.path)
        # The next job repairs before it writes anything, even one that then fails.
        with warned():
            begin(table, "all", old).staging.discard()
        assert versions_in(table) in (before, after), change
        assert (table / below / "_SUCCESS").find() or versions_in(table) == before
        assert not [
            name for name in names_in(table) + names_in(table.parent) if re.search("journal|publish|UNFINISHED", name)
        ]
        # DuckDB's `**` would find a part in a hidden directory.
        assert not [at for at in walk(table) if at.name.endswith(".csv") and "/." in at.path.removeprefix(table.path)]
        assert sum(entry.name == "_users" for entry in walk(table.parent)) == 1
    raise AssertionError("the publication never ends")


@contextmanager
def pinned(folder):
    """Give what keeps a directory in its place. Off HDFS that takes a mount, and so root."""
    if folder.scheme == "hdfs":
        yield lambda table: table.fs._web._call("PUT", table.path, "SETQUOTA", namespacequota=1000)
    else:
        with patch.object(folder.fs, "is_pinned", lambda path: path.endswith("/t")):
            yield lambda table: None


def test_partitions(folder):
    refusals = sweep(folder, overwrite="partitions", old=DAYS, new=["day=tue", "day=wed"])
    assert refusals == AROUND_A_GAP * (folder.scheme == "hdfs")


def test_the_whole_table(folder):
    assert sweep(folder, overwrite="all", old=DAYS, new=["day=tue"]) == (folder.scheme == "hdfs")


def test_one_partition_as_the_output(folder):
    assert sweep(folder, overwrite=True, old=DAYS, new=[""], below="day=tue") == AROUND_A_GAP * (
        folder.scheme == "hdfs"
    )


def test_a_directory_that_must_stay(folder):
    with pinned(folder) as prepare:
        assert sweep(folder, overwrite=True, old=[""], new=[""], prepare=prepare) > 2


def test_a_killed_append_is_taken_back(folder):
    reader = SimpleNamespace(has_rows=lambda part: True, check_alike=lambda old, new: None)

    def staged(table, load):
        output = StagedOutput.begin(table, OutputSpec(False, ".csv", ["day"], append=load), reader.has_rows)
        for day in DAYS:
            output.part(day, f"part-{output.prefix}00000.csv").create_empty()
        return output

    def parts_in(table):
        with patch("mpiloc.storage.journal.PATIENCE_SECONDS", 0), suppress(MpilocError):
            return len(find_files(table))
        return None

    seen = set()
    for change in count():
        table = folder / str(change)
        write(begin(table, False, DAYS[:1]), DAYS[:1], "old").publish()
        if not is_killed_in(change, partial(staged, table, "load"), lambda output: output.append(reader)):
            break
        seen.add(parts_in(table))
        for lock in (folder / f".{change}.mpiloc-lock", table / ".mpiloc-lock"):
            table.fs.remove(lock.path)
        is_committed = parts_in(table) == 4 and not (table / ".mpiloc-journal").find()
        staged(table, True).staging.discard()
        assert parts_in(table) == (4 if is_committed else 2), change
        with warned():
            staged(table, "load").append(reader)
        assert parts_in(table) == 4
    assert seen == {None, 4}


@pytest.mark.local
def test_a_table_that_must_stay(folder):
    with pinned(folder) as prepare:
        assert not sweep(folder, overwrite="all", old=DAYS, new=["day=tue", "day=wed"], prepare=prepare)


@pytest.mark.local
def test_without_an_exchange(folder):
    with patch("mpiloc.storage.posix.filesystem._renameat2", return_value=False):
        assert sweep(folder, overwrite="partitions", old=DAYS, new=DAYS) == 2 * AROUND_A_GAP


@pytest.mark.local
def test_a_repair_spares_what_another_program_has_written_since(folder):
    table = folder / "t"
    for change in count():
        table.fs.remove(table.path)
        write(begin(table, False, DAYS), DAYS, "old").publish()
        assert is_killed_at(change, table, "partitions", DAYS)
        for lock in (folder / ".t.mpiloc-lock", table / ".mpiloc-lock"):
            table.fs.remove(lock.path)
        if versions_in(table)["day=mon"] == "new":
            break
    table.fs.remove((table / "day=tue").path)
    store(table / "day=tue/sparks.csv", b"later")
    begin(table, "partitions", DAYS).staging.discard()
    assert (names_in(table / "day=tue"), load(table / "day=tue/sparks.csv")) == (["sparks.csv"], b"later")
    assert names_in(table) == ["_SUCCESS", *DAYS]
