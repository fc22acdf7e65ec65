"""pyarrow's calls on one bucket, with Python's errors."""

import errno
import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from pyarrow import ArrowInvalid, fs

from mpiloc.errors import MpilocError
from mpiloc.runtime.forks import PerProcess

_BUCKET = re.compile(r"[\w.-]+", re.ASCII)
# pyarrow gives the service's error only as text.
_ERRNO_OF_CODE = {
    "ACCESS_DENIED": errno.EACCES,
    "INVALID_ACCESS_KEY_ID": errno.EACCES,
    "SIGNATURE_DOES_NOT_MATCH": errno.EACCES,
    "NO_SUCH_BUCKET": errno.ENOENT,
    "NO_SUCH_KEY": errno.ENOENT,
    "NETWORK_CONNECTION": errno.ECONNREFUSED,
}


class Bucket:
    """A path is a key after a slash."""

    def __init__(self, origin: str) -> None:
        self.origin = origin
        self._name = origin.removeprefix("s3://")
        if not _BUCKET.fullmatch(self._name):
            # It may hold a secret, and so is not shown.
            raise MpilocError("an s3:// path names no bucket: write s3://bucket/key, and keys in AWS's own settings")
        # Only this way of making it finds the bucket's region, and follows AWS_ENDPOINT_URL.
        self._client = PerProcess(lambda: fs.FileSystem.from_uri(origin)[0])

    def info(self, path: str) -> fs.FileInfo:
        with self.errors_of(path):
            return self._client.get().get_file_info(self._key(path))

    def below(self, path: str, *, recursive: bool) -> list[fs.FileInfo]:
        with self.errors_of(path):
            return list(self._client.get().get_file_info(fs.FileSelector(self._key(path), recursive=recursive)))

    def open(self, path: str) -> Any:
        """It asks for the object's headers, which needs the right to read it."""
        with self.errors_of(path):
            return self._client.get().open_input_file(self._key(path))

    def path_of(self, info: fs.FileInfo) -> str:
        return str(info.path).removeprefix(self._name) or "/"

    @contextmanager
    def errors_of(self, path: str) -> Iterator[None]:
        try:
            yield
        except (OSError, ArrowInvalid) as error:
            named = (number for code, number in _ERRNO_OF_CODE.items() if f"AWS Error {code}" in str(error))
            number = getattr(error, "errno", None) or next(named, errno.EIO)
            raise OSError(number, getattr(error, "strerror", None) or str(error), self.origin + path) from None

    def _key(self, path: str) -> str:
        return self._name + path.rstrip("/")
