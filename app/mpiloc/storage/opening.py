"""`mpiloc.open`."""

import dis
import io
import os
import sys
import traceback
import warnings
from types import TracebackType
from typing import Any, Literal, cast, overload

from mpiloc.errors import MpilocWarning
from mpiloc.sizes import KIB, parse_size
from mpiloc.storage.cache.settings import CacheSettings
from mpiloc.storage.commit import claim_file, writing
from mpiloc.storage.fileobject import RandomAccessFile, WritableFile, open_readable
from mpiloc.storage.locations import Location

_MODES = ("rb", "wb", "ab", "r+b", "w+b", "rb+", "wb+", "r", "w", "a", "rt", "wt", "at")


@overload
def open_file(
    url: str | os.PathLike[str],
    mode: Literal["rb"] = "rb",
    *,
    cache: str | os.PathLike[str] | None = None,
    cache_size: int | str | None = None,
) -> io.BufferedReader: ...
@overload
def open_file(
    url: str | os.PathLike[str],
    mode: Literal["wb", "ab", "r+b", "w+b", "rb+", "wb+"],
    *,
    replication: int | None = None,
    block_size: int | str | None = None,
) -> WritableFile: ...
@overload
def open_file(
    url: str | os.PathLike[str],
    mode: Literal["r", "w", "a", "rt", "wt", "at"],
    *,
    replication: int | None = None,
    block_size: int | str | None = None,
    cache: str | os.PathLike[str] | None = None,
    cache_size: int | str | None = None,
    encoding: str = "utf-8",
    errors: str | None = None,
    newline: str | None = None,
) -> io.TextIOWrapper: ...
def open_file(
    url: str | os.PathLike[str],
    mode: str = "rb",
    *,
    replication: int | None = None,
    block_size: int | str | None = None,
    cache: str | os.PathLike[str] | None = None,
    cache_size: int | str | None = None,
    **text: Any,
) -> io.BufferedReader | WritableFile | io.TextIOWrapper:
    """Open a file: `rb`, `r+b` or `w+b` (seekable), `wb` or `ab`, or as UTF-8 text with `r`, `w` or `a`.

    A file that is written appears whole at close. The old one stays if a `with` block raises, and close raises
    FileExistsError if another writer has changed it meanwhile. A read raises OSError if the file has been replaced.
    Only `ab` and `a` write into the file itself, and keep what they have added. `cache` is a directory on this
    host that keeps the blocks which `rb` and `r` read; it and `cache_size` default to their environment variables.
    """
    if mode not in _MODES:
        raise ValueError(
            f"the mode must be 'rb', 'wb', 'ab', 'r+b' or 'w+b', or 'r', 'w' or 'a' for text, not {mode!r}"
        )
    if text and "b" in mode:
        raise ValueError(f"the binary mode {mode!r} takes no {min(text)}")
    location = Location.parse(url)
    file: io.BufferedReader | WritableFile
    size = None if block_size is None else parse_size(block_size)
    if "+" in mode:
        return _open_for_update(location, replication, size, keep="r" in mode)
    if "r" in mode:
        file = io.BufferedReader(open_readable(location, CacheSettings.of(cache, cache_size)), 64 * KIB)
    elif "a" in mode and (entry := location.find()):
        file = WritableFile(str(location), location.fs.append(location.path), entry.size)
    else:
        claim = claim_file(location.canonical())
        file = _Replacement(str(location), writing(claim, replication=replication, block_size=size))
    if "b" in mode:
        return file
    kind = _TextReplacement if isinstance(file, _Replacement) else io.TextIOWrapper
    return kind(file, **{"encoding": "utf-8"} | text)  # type: ignore[arg-type]


def _open_for_update(
    location: Location, replication: int | None, block_size: int | None, *, keep: bool
) -> WritableFile:
    # It takes NumPy, which the other modes are spared.
    from mpiloc.storage.staged.single import rewriting

    if keep:
        location.fs.stat(location.path)
    claim = claim_file(location.canonical())
    file = _Update(str(location), rewriting(claim, replication=replication, block_size=block_size))
    if not keep:
        file.truncate(0)
    return file


class _Replacement(WritableFile):
    """A wrapper, such as `io.TextIOWrapper`, closes its file in the same way whether or not its `with` block raised."""

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self._error_at_open = sys.exception()

    def close(self) -> None:
        error = sys.exception()
        if self.closed or error is None or error is self._error_at_open or not _is_leaving_with_block(error):
            super().close()
            return
        self.__exit__(type(error), error, error.__traceback__)
        warnings.warn(f"{self.name} is not written, since a `with` block around it has raised", MpilocWarning, 2)


class _Update(_Replacement, RandomAccessFile):
    pass


class _TextReplacement(io.TextIOWrapper):
    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, trace: TracebackType | None
    ) -> None:
        if error:
            cast(WritableFile, self.buffer).__exit__(kind, error, trace)
        self.close()

    def __del__(self) -> None:
        """Unlike its base class, it does not close: a file that was never closed is dropped."""


def _is_leaving_with_block(error: BaseException) -> bool:
    """Tell a `with` statement's exit from an `except` clause that closes the file on purpose."""
    if isinstance(error, GeneratorExit) or (isinstance(error, SystemExit) and not error.code):
        return False
    exit_call = dis.opmap["WITH_EXCEPT_START"]
    return any(frame.f_code.co_code[frame.f_lasti] == exit_call for frame, _ in traceback.walk_stack(sys._getframe()))
