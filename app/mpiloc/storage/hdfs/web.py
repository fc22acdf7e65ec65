"""The NameNode's REST interface, for what the native client lacks."""

import errno
import getpass
import os
import time
from collections.abc import Callable, Sequence
from contextlib import closing
from functools import cached_property
from typing import TYPE_CHECKING, Any, TypeVar
from urllib.parse import quote

from mpiloc.storage.hdfs.failures import from_java
from mpiloc.storage.hdfs.stalls import StallGuard
from mpiloc.timeouts import Timeout

if TYPE_CHECKING:
    import httpx

T = TypeVar("T")

CONNECT_SECONDS = 5
# Jetty refuses a request line above 64 KiB.
CONCAT_URL_BYTES = 30_000
# After two failures in a row, WebHDFS is left alone so many times as long as the last one took.
PAUSE_FACTOR = 5


def concat_batches(sources: Sequence[str]) -> list[Sequence[str]]:
    """Divide paths into lists that each fit one request."""
    step = max(1, CONCAT_URL_BYTES // max((len(quote(source, safe="")) + 3 for source in sources), default=1))
    return [sources[first : first + step] for first in range(0, len(sources), step)]


class _NoAnswer(Exception):
    pass


class WebHdfs:
    """A closed or foreign port, as opposed to a refusal by HDFS, is a ConnectionError."""

    def __init__(self, urls: Sequence[str], origin: str, guard: StallGuard) -> None:
        # The NameNode that last answered comes first.
        self._urls = list(urls)
        self._origin = origin
        self._guard = guard
        self._problem, self._paused_until = "", 0.0

    def located_blocks(self, path: str) -> dict[str, Any]:
        # The documented call, GETFILEBLOCKLOCATIONS, lacks the ids that name the replicas' files.
        located: dict[str, Any] = self._call("GET", path, "GET_BLOCK_LOCATIONS").json()["LocatedBlocks"]
        return located

    def is_encrypted(self, path: str) -> bool:
        return bool(self._call("GET", path, "GETFILESTATUS").json()["FileStatus"].get("encBit"))

    def file_id(self, path: str) -> int:
        return int(self._call("GET", path, "GETFILESTATUS").json()["FileStatus"]["fileId"])

    def check_writable(self, path: str) -> None:
        self._call("GET", path, "CHECKACCESS", fsaction="-w-")

    def concat(self, target: str, sources: Sequence[str]) -> None:
        self._call("POST", target, "CONCAT", sources=",".join(sources))

    def read(self, path: str, offset: int, length: int) -> bytes:
        return self._call("GET", path, "OPEN", offset=offset, length=length).content

    def bytes_after(self, path: str, offset: int) -> int:
        """Count what can be read from an offset on. Only a DataNode knows this of a block that is being written."""

        def length(response: "httpx.Response") -> int:
            return int(response.headers.get("content-length") or sum(map(len, response.iter_bytes())))

        return self._ask(length, "GET", path, "OPEN", offset=offset)

    def namenode_info(self) -> dict[str, Any]:
        self._call("GET", "/", "GETFILESTATUS")
        answer = self._client.get(f"{self._urls[0]}/jmx", params={"qry": "Hadoop:service=NameNode,name=NameNodeInfo"})
        if answer.is_error:
            raise ConnectionError(errno.EACCES, f"{answer.url} answers {answer.status_code}")
        info: dict[str, Any] = answer.json()["beans"][0]
        return info

    @cached_property
    def _client(self) -> "httpx.Client":
        import ssl

        import httpx

        # The system's authorities, or SSL_CERT_FILE's. Loading them takes longer than a small job's questions.
        trust = ssl.create_default_context() if "https:" in self._urls[0] else ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        # A proxy meant for the internet does not reach a cluster.
        timeout = httpx.Timeout(Timeout.WEBHDFS.seconds, connect=min(CONNECT_SECONDS, Timeout.WEBHDFS.seconds))
        return httpx.Client(timeout=timeout, verify=trust, follow_redirects=True, trust_env=False)

    def _call(self, method: str, path: str, operation: str, **arguments: str | int) -> "httpx.Response":
        def whole(response: "httpx.Response") -> "httpx.Response":
            response.read()
            return response

        return self._ask(whole, method, path, operation, **arguments)

    def _ask(
        self, use: Callable[["httpx.Response"], T], method: str, path: str, operation: str, **arguments: str | int
    ) -> T:
        query = {"op": operation, "user.name": os.environ.get("HADOOP_USER_NAME") or getpass.getuser(), **arguments}
        return self._guard.run(self._origin + path, lambda: self._ask_again_if_silent(use, method, path, query))

    def _ask_again_if_silent(
        self, use: Callable[["httpx.Response"], T], method: str, path: str, query: dict[str, str | int]
    ) -> T:
        if time.monotonic() >= self._paused_until:
            # A question may be put twice; a change may have been made although its answer was lost.
            for _ in range(2 if method == "GET" else 1):
                began = time.monotonic()
                try:
                    return self._ask_each_namenode(use, method, path, query)
                except _NoAnswer as error:
                    self._problem = str(error)
            if method == "GET" and query["op"] != "OPEN":  # which a DataNode answers
                self._paused_until = time.monotonic() + PAUSE_FACTOR * (time.monotonic() - began)
        raise ConnectionError(errno.EHOSTUNREACH, f"No answer from WebHDFS at {self._problem}", self._origin + path)

    def _ask_each_namenode(
        self, use: Callable[["httpx.Response"], T], method: str, path: str, query: dict[str, str | int]
    ) -> T:
        import httpx

        problems = []
        for url in self._urls:
            try:
                request = self._client.build_request(method, f"{url}/webhdfs/v1{quote(path)}", params=query)
                with closing(self._client.send(request, stream=True)) as response:
                    if response.is_error and b'"RemoteException"' in response.read():
                        remote = response.json()["RemoteException"]
                        if remote["exception"] in ("StandbyException", "ObserverRetryOnActiveException"):
                            problems.append(f"{url}: it is a standby")
                            continue
                        raise from_java(remote["exception"], remote.get("message") or "", self._origin + path)
                    response.raise_for_status()
                    self._urls = sorted(self._urls, key=url.__ne__)
                    return use(response)
            except httpx.HTTPError as error:
                problems.append(f"{url}: {error or type(error).__name__}".partition("\n")[0])
        raise _NoAnswer("; ".join(problems))
