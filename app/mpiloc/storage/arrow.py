"""`mpiloc.filesystem`. Importing `pyarrow.fs` takes long, so jobs that do not call it are spared."""

from typing import TYPE_CHECKING

from mpiloc.errors import MpilocError
from mpiloc.storage.locations import Location

if TYPE_CHECKING:
    from pyarrow import fs


def filesystem(url: str = "hdfs:///") -> "fs.FileSystem":
    """Give a `pyarrow.fs` file system for `hdfs:///` or `hdfs://host:port/`. Not collective.

    Raises MpilocError for a URL with a path. Its files are read and written as those of `mpiloc.open` are.
    """
    from pyarrow import fs

    from mpiloc.storage.arrow_handler import Handler

    root = Location.parse(f"{url}/")
    if root.path != "/":
        raise MpilocError(f"{url} names a path; a file system is hdfs:/// or hdfs://host:port/")
    return fs.PyFileSystem(Handler(root))
