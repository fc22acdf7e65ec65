"""The storage layer in the shape that `pyarrow.fs` wants."""

import errno
import os
from collections.abc import Mapping

import pyarrow as pa
from pyarrow import fs

from mpiloc.storage.cache.settings import CacheSettings
from mpiloc.storage.fileobject import open_readable
from mpiloc.storage.listing import walk
from mpiloc.storage.locations import Location
from mpiloc.storage.opening import open_file
from mpiloc.storage.protocol import Entry


class Handler(fs.FileSystemHandler):
    def __init__(self, root: Location) -> None:
        self._root = root

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Handler) and other._root == self._root

    def __ne__(self, other: object) -> bool:
        return not self == other

    def _at(self, path: str) -> Location:
        return Location.parse(f"{self._root.origin}/{path.lstrip('/')}")

    def get_type_name(self) -> str:
        return "mpiloc"

    def normalize_path(self, path: str) -> str:
        return self._at(path).path

    def get_file_info(self, paths: list[str]) -> list[fs.FileInfo]:
        return [_info(path, self._at(path).find()) for path in paths]

    def get_file_info_selector(self, selector: fs.FileSelector) -> list[fs.FileInfo]:
        base = self._at(selector.base_dir)
        if selector.allow_not_found and not base.find():
            return []
        self._check(base, directory=True)
        entries = walk(base) if selector.recursive else base.readable.listdir(base.path)
        # Arrow expects the answers to begin as its question did.
        prefix = selector.base_dir.rstrip("/")
        return [_info(prefix + entry.path.removeprefix(base.path.rstrip("/")), entry) for entry in entries]

    def create_dir(self, path: str, recursive: bool) -> None:
        if not recursive:
            self._check(self._at(path).parent, directory=True)
        self._root.fs.makedirs(self._at(path).path)

    def delete_dir(self, path: str) -> None:
        self._root.fs.remove(self._check(self._at(path), directory=True))

    def delete_dir_contents(self, path: str, missing_dir_ok: bool = False) -> None:
        if not missing_dir_ok or self._at(path).find():
            for entry in self._root.fs.listdir(self._check(self._at(path), directory=True)):
                self._root.fs.remove(entry.path)

    def delete_root_dir_contents(self) -> None:
        raise PermissionError(errno.EPERM, "mpiloc does not empty a whole file system", str(self._root))

    def delete_file(self, path: str) -> None:
        self._root.fs.remove(self._check(self._at(path), directory=False))

    def move(self, src: str, dest: str) -> None:
        self._root.fs.rename(self._at(src).path, self._at(dest).path, replace=True)

    def copy_file(self, src: str, dest: str) -> None:
        with self.open_input_file(src) as source, open_file(str(self._at(dest)), "wb") as target:
            while data := source.read(1 << 20):
                target.write(data)

    def open_input_file(self, path: str) -> pa.NativeFile:
        return pa.PythonFile(open_readable(self._at(path), CacheSettings.of()), "r")

    open_input_stream = open_input_file

    def open_output_stream(self, path: str, metadata: Mapping[str, str] | None) -> pa.NativeFile:
        return pa.PythonFile(open_file(str(self._at(path)), "wb"), "w")

    def open_append_stream(self, path: str, metadata: Mapping[str, str] | None) -> pa.NativeFile:
        return pa.PythonFile(open_file(str(self._at(path)), "ab"), "w")

    def _check(self, location: Location, *, directory: bool) -> str:
        if location.readable.stat(location.path).is_directory != directory:
            number = errno.ENOTDIR if directory else errno.EISDIR
            raise OSError(number, os.strerror(number), str(location))
        return location.path


def _info(path: str, entry: Entry | None) -> fs.FileInfo:
    if entry is None:
        return fs.FileInfo(path, fs.FileType.NotFound)
    if entry.is_directory:
        return fs.FileInfo(path, fs.FileType.Directory, mtime_ns=entry.modified)
    return fs.FileInfo(path, fs.FileType.File, size=entry.size, mtime_ns=entry.modified)
