"""The NameNode's REST interface, for what the native client lacks."""

import errno
import getpass
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from typing import TYPE_CHECKING, Any
from urllib.parse import quote

from mpiloc.storage.hdfs.failures import from_java

if TYPE_CHECKING:
    import httpx

TIMEOUT_SECONDS = 20
# Jetty refuses a request line above 64 KiB.
CONCAT_URL_BYTES = 30_000


class WebHdfs:
    """A closed or foreign port, as opposed to a refusal by HDFS, is a ConnectionError."""

    def __init__(self, url: str, origin: str) -> None:
        self._url = url
        self._origin = origin

    def located_blocks(self, path: str) -> dict[str, Any]:
        # The documented call, GETFILEBLOCKLOCATIONS, lacks the ids that name the replicas' files.
        located: dict[str, Any] = self._call("GET", path, "GET_BLOCK_LOCATIONS").json()["LocatedBlocks"]
        return located

    def is_encrypted(self, path: str) -> bool:
        return bool(self._call("GET", path, "GETFILESTATUS").json()["FileStatus"].get("encBit"))

    def check_writable(self, path: str) -> None:
        self._call("GET", path, "CHECKACCESS", fsaction="-w-")

    def concat(self, target: str, sources: Sequence[str]) -> None:
        step = max(1, CONCAT_URL_BYTES // max((len(quote(source, safe="")) + 3 for source in sources), default=1))
        for first in range(0, len(sources), step):
            self._call("POST", target, "CONCAT", sources=",".join(sources[first : first + step]))

    def read(self, path: str, offset: int, length: int) -> bytes:
        return self._call("GET", path, "OPEN", offset=offset, length=length).content

    def bytes_after(self, path: str, offset: int) -> int:
        """Count what can be read from an offset on. Only a DataNode knows this of a block that is being written."""
        with self._response("GET", path, "OPEN", offset=offset) as response:
            return int(response.headers.get("content-length") or sum(map(len, response.iter_bytes())))

    @cached_property
    def _client(self) -> "httpx.Client":
        import httpx

        # A proxy meant for the internet does not reach a cluster.
        return httpx.Client(timeout=TIMEOUT_SECONDS, follow_redirects=True, trust_env=False)

    def _call(self, method: str, path: str, operation: str, **arguments: str | int) -> "httpx.Response":
        with self._response(method, path, operation, **arguments) as response:
            response.read()
            return response

    @contextmanager
    def _response(self, method: str, path: str, operation: str, **arguments: str | int) -> Iterator["httpx.Response"]:
        import httpx

        query = {"op": operation, "user.name": os.environ.get("HADOOP_USER_NAME") or getpass.getuser(), **arguments}
        try:
            with self._client.stream(method, f"{self._url}/webhdfs/v1{quote(path)}", params=query) as response:
                if response.is_error and b'"RemoteException"' in response.read():
                    remote = response.json()["RemoteException"]
                    raise from_java(remote["exception"], remote.get("message") or "", self._origin + path)
                yield response.raise_for_status()
        except httpx.HTTPError as error:
            reason = str(error).partition("\n")[0]
            message = f"No answer from WebHDFS at {self._url}: {reason}"
            raise ConnectionError(errno.EHOSTUNREACH, message, self._origin + path) from None
