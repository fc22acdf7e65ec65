"""Data in and out of HDFS: over SFTP to the shared volume, and from there by all the nodes at once."""

import os
import posixpath
import stat
import sys
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from paramiko import SFTPClient
from rich.progress import BarColumn, DownloadColumn, Progress, TimeRemainingColumn, TransferSpeedColumn

from deploy.launcher import Launcher
from deploy.testbed import console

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
    sftp = launcher.connection.sftp()
    with launcher.scratch() as scratch:
        landing = f"{scratch}/{source.resolve().name if source.is_dir() else source.name}"
        _move_all("upload", sftp.put, list(_uploads(sftp, source, landing)))
        launcher.check("mpiloc", "copy", landing, url, f"--replication={replication}", f"--block-size={block}")


def get(launcher: Launcher, source: str, dest: Path) -> None:
    sftp = launcher.connection.sftp()

    def download(remote: str, local: str, callback: Callable[[int, int], object]) -> None:
        # An interrupted download must not pass for the file, nor destroy an earlier one.
        draft = Path(local).with_name(f".download-{os.getpid()}")
        try:
            sftp.get(remote, str(draft), callback)
            draft.replace(local)
        finally:
            draft.unlink(missing_ok=True)

    with launcher.scratch() as scratch:
        landing = f"{scratch}/data"
        launcher.check("mpiloc", "copy", hdfs_url(source), landing)
        if dest.is_dir() and not stat.S_ISDIR(sftp.stat(landing).st_mode or 0):
            dest /= posixpath.basename(source)
        elif (dest / "_SUCCESS").exists():
            # Parts of an earlier job with more ranks would be taken for parts of this one.
            stale = {part.name for part in dest.glob("part-*")} - set(sftp.listdir(landing))
            if stale:
                sys.exit(f"{dest} holds another job's output ({min(stale)}): remove it, or name a new DEST.")
        dest.parent.mkdir(parents=True, exist_ok=True)
        # _SUCCESS comes last, as it did on HDFS.
        _move_all("download", download, sorted(_downloads(sftp, landing, dest), key=lambda move: "_SUCCESS" in move[0]))


def _uploads(sftp: SFTPClient, local: Path, remote: str) -> Iterator[Move]:
    if local.is_dir():
        sftp.mkdir(remote)
        for child in sorted(local.iterdir()):
            yield from _uploads(sftp, child, f"{remote}/{child.name}")
    else:
        yield str(local), remote, local.stat().st_size


def _downloads(sftp: SFTPClient, remote: str, local: Path) -> Iterator[Move]:
    status = sftp.stat(remote)
    if stat.S_ISDIR(status.st_mode or 0):
        local.mkdir(exist_ok=True)
        for name in sftp.listdir(remote):
            yield from _downloads(sftp, f"{remote}/{name}", local / name)
    else:
        yield remote, str(local), status.st_size or 0


def _move_all(
    title: str, move: Callable[[str, str, Callable[[int, int], object]], object], moves: Sequence[Move]
) -> None:
    columns = (title, BarColumn(), DownloadColumn(binary_units=True), TransferSpeedColumn(), TimeRemainingColumn())
    with Progress(*columns, console=console) as progress:
        task, before = progress.add_task(title, total=sum(size for *_, size in moves)), 0

        def show(done: int, _: int) -> None:
            progress.update(task, completed=before + done)

        for source, target, size in moves:
            move(source, target, show)
            before += size
