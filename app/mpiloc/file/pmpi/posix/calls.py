"""The calls of src/posix, each a method of that name. A failure is the OSError that Linux would give."""

import errno
import os
import re
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from mpiloc.file.pmpi.posix import copies, descriptors, directories
from mpiloc.file.pmpi.posix.errors import Caller, Refusal
from mpiloc.file.pmpi.posix.names import Name, refuse_local_twin, status_of
from mpiloc.file.pmpi.posix.open_files import Mapping, OpenFile, OpenFiles
from mpiloc.sizes import MIB
from mpiloc.storage import Entry, Location
from mpiloc.storage.commit import Claim, remove_file

LONGEST_READ = 8 * MIB


@dataclass(frozen=True)
class Request:
    caller: Caller
    numbers: tuple[int, int]
    # What /proc shows for the descriptor that the call is about, or that its path is relative to.
    link: str
    path: str
    other_link: str
    other_path: str

    @cached_property
    def name(self) -> Name:
        return self._parse(self.link, self.path)

    @cached_property
    def other_name(self) -> Name:
        return self._parse(self.other_link, self.other_path)

    @cached_property
    def file_id(self) -> str:
        """Empty unless the call is about an open file."""
        return descriptors.file_id_in(self.link) or ""

    def _parse(self, link: str, path: str) -> Name:
        if not link:
            refuse_local_twin(path, self.caller.process)
        return Name.parse(link, path)


class Reply(NamedTuple):
    numbers: tuple[int, ...] = ()
    # The server closes its own once it is sent.
    descriptor: int | None = None


class Calls:
    def __init__(self, files: OpenFiles) -> None:
        self._files = files

    def open(self, request: Request) -> Reply:
        name = request.name
        flags, mode = request.numbers
        if flags & os.O_TMPFILE == os.O_TMPFILE:
            raise Refusal(errno.EOPNOTSUPP)
        if flags & os.O_DSYNC:
            raise OSError(errno.EINVAL, "HDFS cannot make each write durable: use fsync for O_SYNC", str(name))
        if flags & os.O_CREAT and name.needs_directory:
            raise Refusal(errno.EISDIR)
        entry = name.find()
        if entry is None and flags & os.O_CREAT and _create(name.location, mode & ~_umask(request.caller)):
            return Reply(descriptor=self._files.open(name.location, name.entry(), flags, request.caller))
        entry = entry or name.entry()
        if flags & os.O_CREAT and flags & os.O_EXCL:
            raise Refusal(errno.EEXIST)
        access = flags & os.O_ACCMODE
        if entry.is_directory:
            if access != os.O_RDONLY or flags & os.O_CREAT:
                raise Refusal(errno.EISDIR)
            return Reply(descriptor=descriptors.directory_for(name.scheme, name.authority, name.path))
        if flags & os.O_DIRECTORY:
            raise Refusal(errno.ENOTDIR)
        location = name.location
        if access != os.O_WRONLY and not flags & os.O_PATH:
            location.fs.check_access(location.path, write=False)
        if access != os.O_RDONLY or flags & os.O_TRUNC:
            location.fs.check_access(location.path, write=True)
        if flags & os.O_TRUNC:
            entry = self._truncate(location, entry, 0)
        return Reply(descriptor=self._files.open(location, entry, flags, request.caller))

    def read(self, request: Request) -> Reply:
        opening = self._files.opening(request.file_id)
        if opening.flags & os.O_ACCMODE == os.O_WRONLY or opening.flags & os.O_PATH:
            raise Refusal(errno.EBADF)
        offset, length = request.numbers
        return Reply(descriptor=descriptors.holding(opening.file.read(offset, min(length, LONGEST_READ))))

    def fetch(self, request: Request) -> Reply:
        return Reply(descriptor=self._files.opening(request.file_id).replace_placeholder(request.numbers[0]))

    def flags(self, request: Request) -> Reply:
        return Reply((self._files.opening(request.file_id).flags & (os.O_ACCMODE | descriptors.STATUS_FLAGS),))

    def set_flags(self, request: Request) -> None:
        opening = self._files.opening(request.file_id)
        opening.flags = opening.flags & ~descriptors.STATUS_FLAGS | request.numbers[0] & descriptors.STATUS_FLAGS

    def map(self, request: Request) -> None:
        file = self._files.file(request.file_id)
        if not file.is_mapped:
            file.openings.append(Mapping(file, request.caller))

    def sync(self, request: Request) -> None:
        if request.file_id:
            self._files.file(request.file_id).publish()
        elif request.path:
            self._files.publish(self._files.at(request.name.location))
        else:
            self._files.publish(self._files.where(lambda _: True))

    def sync_mapped(self, _: Request) -> None:
        self._files.publish(self._files.where(lambda file: file.is_mapped))

    def close(self, request: Request) -> None:
        """The server has just published what was closed in every process."""
        self._files.raise_failure(file_id=request.file_id)
        was_callers_last = bool(request.numbers[0])
        if was_callers_last:
            self._files.publish_for_opener(request.file_id, request.caller.process)

    def release(self, request: Request) -> None:
        """The process has ended a mapping, or is about to end."""
        self.sync_mapped(request)
        self._files.raise_failure(opener=request.caller.process)

    def stat(self, request: Request) -> Reply:
        if request.file_id:
            return _status_of_open(self._files.file(request.file_id))
        name = request.name
        entry = name.entry()
        if name.is_above_mounts:
            return Reply(status_of(entry, ""))
        if file := self._files.current(name.location, entry):
            entry = entry._replace(size=file.size)
        return Reply(status_of(entry, name.location.origin))

    def access(self, request: Request) -> None:
        mode = request.numbers[0]
        if request.file_id:
            return
        entry = request.name.entry()
        if mode & os.X_OK and not entry.permission & 0o111:
            raise Refusal(errno.EACCES)
        if mode & os.W_OK:
            request.name.location.fs.check_access(entry.path, write=True)
        if mode & os.R_OK and not entry.is_directory:
            request.name.location.fs.check_access(entry.path, write=False)

    def realpath(self, request: Request) -> Reply:
        request.name.entry()
        return Reply(descriptor=descriptors.holding(os.fsencode(str(request.name))))

    def space(self, request: Request) -> Reply:
        location = self._subject(request)
        return Reply(location.fs.capacity(location.path))

    def listdir(self, request: Request) -> Reply:
        listing = directories.listing(request.name.location)
        return Reply((len(listing),), descriptors.holding(listing))

    def mkdir(self, request: Request) -> None:
        if Name(request.name.scheme, request.name.authority, request.name.path).find():
            raise Refusal(errno.EEXIST)
        directories.make(request.name.location, request.numbers[0] & 0o777 & ~_umask(request.caller))

    def rmdir(self, request: Request) -> None:
        if not request.name.entry().is_directory:
            raise Refusal(errno.ENOTDIR)
        directories.remove(request.name.location)

    def unlink(self, request: Request) -> None:
        entry = request.name.entry()
        if entry.is_directory:
            raise Refusal(errno.EISDIR)
        location = request.name.location
        doomed = self._losing_name(location)
        remove_file(Claim(location, entry))
        for file in doomed:
            file.is_removed = True

    def rename(self, request: Request) -> None:
        may_replace = bool(request.numbers[0])
        new_name = request.other_name
        source = request.name.location
        target = new_name.location
        if source.origin != target.origin:
            raise Refusal(errno.EXDEV)
        # Linux looks at both directories first.
        request.name.parent.entry()
        new_name.parent.entry()
        moved = request.name.entry()
        replaced = new_name.find()
        if replaced and not may_replace:
            raise Refusal(errno.EEXIST)
        if source == target:
            return
        _check_rename(source, moved, target, replaced)
        if new_name.needs_directory and not moved.is_directory:
            raise Refusal(errno.ENOTDIR)
        moving = self._files.where(lambda file: _lies_in(file.location, source))
        # Or the old file would make way for one that has none of its bytes yet.
        self._files.publish(moving)
        doomed = self._losing_name(target)
        if replaced and replaced.is_directory:
            directories.remove(target)
        source.fs.rename(source.path, target.path, replace=may_replace and not moved.is_directory)
        for file in doomed:
            file.is_removed = True
        for file in moving:
            file.follow_rename(target.at(target.path + file.location.path.removeprefix(source.path)))

    def truncate(self, request: Request) -> None:
        entry = request.name.entry()
        if entry.is_directory:
            raise Refusal(errno.EISDIR)
        location = request.name.location
        location.fs.check_access(location.path, write=True)
        self._truncate(location, entry, request.numbers[0])

    def chmod(self, request: Request) -> None:
        permission = request.numbers[0] & 0o777
        location = self._subject(request)
        location.fs.set_permission(location.path, permission)
        for file in self._files.at(location):
            file.entry = file.entry._replace(permission=permission)

    def set_time(self, request: Request) -> None:
        location = self._subject(request)
        time = request.numbers[0]
        if time < -1:
            raise OSError(errno.EINVAL, "HDFS has no times before 1970", str(location))
        # A later publication would set the time again.
        self._files.publish(self._files.at(location))
        file = self._files.current(location, location.fs.stat(location.path))
        location.fs.touch(location.path, None if time == -1 else time)
        if file:
            file.entry = location.fs.stat(location.path)

    def _subject(self, request: Request) -> Location:
        """Give the place of a call's name or open file. Raise OSError if nothing is there."""
        if not request.file_id:
            request.name.entry()
            return request.name.location
        file = self._files.file(request.file_id)
        if file.is_removed:
            raise Refusal(errno.ENOENT)
        return file.location

    def _losing_name(self, location: Location) -> list[OpenFile]:
        files = self._files.at(location)
        for file in files:
            file.keep_content()
        return files

    def _truncate(self, location: Location, entry: Entry, size: int) -> Entry:
        files = self._files.at(location)
        if size:
            self._files.publish(files)
        if files or size or entry.size:
            copies.resize(location, size)
            entry = location.fs.stat(location.path)
        for file in files:
            file.follow_truncation(entry)
        return entry


def _create(location: Location, permission: int) -> bool:
    """Give False if another rank has been quicker. The site's umask counts as well as the program's."""
    try:
        location.create_empty()
    except OSError:
        if location.find():
            return False
        raise
    default = location.fs.stat(location.path).permission
    allowed = default | (default & 0o444) >> 2
    if permission & allowed != default:
        location.fs.set_permission(location.path, permission & allowed)
    return True


def _umask(caller: Caller) -> int:
    status = Path(f"/proc/{caller.process}/status").read_bytes()
    return int(re.findall(rb"^Umask:\s*(\d+)", status, re.MULTILINE)[0], 8)


def _lies_in(location: Location, top: Location) -> bool:
    return location.origin == top.origin and PurePosixPath(location.path).is_relative_to(top.path)


def _check_rename(source: Location, moved: Entry, target: Location, replaced: Entry | None) -> None:
    if _lies_in(target, source):
        raise Refusal(errno.EINVAL)
    if _lies_in(source, target):
        raise Refusal(errno.ENOTEMPTY)
    if replaced and replaced.is_directory != moved.is_directory:
        raise Refusal(errno.EISDIR if replaced.is_directory else errno.ENOTDIR)


def _status_of_open(file: OpenFile) -> Reply:
    entry = file.entry._replace(path=file.location.path, size=file.size)
    return Reply(status_of(entry, file.location.origin, links=0 if file.is_removed else 1))
