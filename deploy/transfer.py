"""Data in and out of HDFS: over SFTP to the shared volume, and from there by all the nodes at once."""

import os
import posixpath
import re
import stat
import sys
from collections.abc import Callable, Sequence
from pathlib import Path

from paramiko import SFTPAttributes, SFTPClient
from rich.progress import BarColumn, DownloadColumn, Progress, TimeRemainingColumn, TransferSpeedColumn

from deploy.launcher import Launcher
from deploy.testbed import console
from mpiloc.runtime import cleanup
from mpiloc.storage import Location
from mpiloc.storage.commit import StagedTree
from mpiloc.storage.commit.trees import is_marker
from mpiloc.storage.listing import walk

# Source, target and size.
Move = tuple[str, str, int]


def hdfs_url(path: str) -> str:
    if not path.startswith(("/", "hdfs:", "lustre:", "file:")):
        sys.exit(f"{path} is not an HDFS path: begin it with a slash.")
    return f"hdfs://{path}" if path.startswith("/") else path


def stage(launcher: Launcher, source: Path, dest: str, *, replication: int | str, block: int | str) -> None:
    if not (source.is_file() or source.is_dir()):
        sys.exit(f"{source} is neither a file nor a directory.")
    url = hdfs_url(dest)
    if source.is_file() and dest.endswith("/"):
        url += source.name
    top = Location.parse(source.absolute())
    entries = [top.fs.stat(top.path), *(walk(top) if source.is_dir() else ())]
    name = source.resolve().name if source.is_dir() else source.name
    for text in (url, name, *(entry.path.removeprefix(top.path) for entry in entries)):
        if re.search("[\udc80-\udcff]", text):
            sys.exit(f"HDFS takes only names in UTF-8, and {os.fsencode(text)!r} is not: rename it.")
    sftp = launcher.connection.sftp()
    with launcher.scratch() as scratch:
        landing = f"{scratch}/{name}"
        moves = []
        for entry in entries:
            remote = landing + entry.path.removeprefix(top.path)
            if entry.is_directory:
                sftp.mkdir(remote)
            else:
                moves.append((entry.path, remote, entry.size))
        _move_all("upload", sftp.put, moves)
        launcher.check("mpiloc", "copy", landing, url, f"--replication={replication}", f"--block-size={block}")


def get(launcher: Launcher, source: str, dest: Path) -> None:
    sftp = launcher.connection.sftp()
    with cleanup.termination.raising(), launcher.scratch() as scratch:
        landing = f"{scratch}/data"
        launcher.check("mpiloc", "copy", hdfs_url(source), landing)
        found = _list_remote(sftp, landing)
        is_directory = {name: stat.S_ISDIR(status.st_mode or 0) for name, status in found.items()}
        if dest.is_dir() and not is_directory[""]:
            dest /= posixpath.basename(source)
        tree = StagedTree.begin(Location.parse(dest.absolute()).canonical(), is_directory)
        try:
            moves = [
                (f"{landing}/{name}".rstrip("/"), tree.staged_files[name].path, found[name].st_size or 0)
                for name in sorted(found, key=is_marker)
                if not is_directory[name]
            ]
            _move_all("download", sftp.get, moves)
            for _, staged, _ in moves:
                Location.parse(staged).fs.flush(staged)
            tree.publish()
        except BaseException:
            tree.discard()
            raise


def _list_remote(sftp: SFTPClient, top: str) -> dict[str, SFTPAttributes]:
    """By their paths from the top, which is the empty one; each directory before its content."""
    found = [("", sftp.stat(top))]
    for name, status in found:
        if stat.S_ISDIR(status.st_mode or 0):
            try:
                found += [(posixpath.join(name, at.filename), at) for at in sftp.listdir_attr(f"{top}/{name}")]
            except UnicodeError as error:
                sys.exit(f"Only names in UTF-8 can be fetched: {error}.")
    return dict(found)


def _move_all(
    title: str, move: Callable[[str, str, Callable[[int, int], object]], object], moves: Sequence[Move]
) -> None:
    columns = (title, BarColumn(), DownloadColumn(binary_units=True), TransferSpeedColumn(), TimeRemainingColumn())
    with Progress(*columns, console=console) as progress:
        task = progress.add_task(title, total=sum(size for *_, size in moves))
        before = 0

        def show(done: int, _: int) -> None:
            progress.update(task, completed=before + done)

        for source, target, size in moves:
            move(source, target, show)
            before += size
