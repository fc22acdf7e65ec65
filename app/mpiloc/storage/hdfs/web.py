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
# So long a NameNode that has said that it is active is believed.
ACTIVE_SECONDS = 2


def concat_batches(sources: Sequence[str]) -> list[Sequence[str]]:
    """Divide paths into lists that each fit one request."""
    step = max(1, CONCAT_URL_BYTES // max((len(quote(source, safe="")) + 3 for source in sources), default=1))
    return [sources[first : first + step] for first in range(0, len(sources), step)]


class _NoAnswer(Exception):
    pass


class WebHdfs:
    """A closed or foreign port, as opposed to a refusal by HDFS, is a ConnectionError."""

    def __init__(self, urls: Sequence[str], origin: str, guard: StallGuard, *, uses_kerberos: bool = False) -> None:
        # The NameNode that last answered comes first.
        self._urls = list(urls)
        self._origin = origin
        self._guard = guard
        self._uses_kerberos = uses_kerberos
        self._problem, self._paused_until, self._active_until = "", 0.0, 0.0

    def located_blocks(self, path: str, **byte_range: int) -> dict[str, Any]:
        # The documented call, GETFILEBLOCKLOCATIONS, lacks the ids that name the replicas' files.
        located: dict[str, Any] = self._call("GET", path, "GET_BLOCK_LOCATIONS", **byte_range).json()["LocatedBlocks"]
        return located

    def is_encrypted(self, path: str) -> bool:
        return bool(self._call("GET", path, "GETFILESTATUS").json()["FileStatus"].get("encBit"))

    def is_erasure_coded(self, path: str) -> bool:
        return bool(self._call("GET", path, "GETFILESTATUS").json()["FileStatus"].get("ecBit"))

    def file_id(self, path: str) -> int:
        return int(self._call("GET", path, "GETFILESTATUS").json()["FileStatus"]["fileId"])

    def trash_minutes(self) -> int:
        return int(self._call("GET", "/", "GETSERVERDEFAULTS").json()["FsServerDefaults"]["trashInterval"])

    def trash_root(self, path: str) -> str:
        return str(self._call("GET", path, "GETTRASHROOT").json()["Path"])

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

        from mpiloc.storage.hdfs.kerberos import Spnego

        # The system's authorities, or SSL_CERT_FILE's. Loading them takes longer than a small job's questions.
        trust = ssl.create_default_context() if "https:" in self._urls[0] else ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        # A proxy meant for the internet does not reach a cluster.
        timeout = httpx.Timeout(Timeout.WEBHDFS.seconds, connect=min(CONNECT_SECONDS, Timeout.WEBHDFS.seconds))
        return httpx.Client(timeout=timeout, verify=trust, auth=Spnego(), trust_env=False)

    def _call(self, method: str, path: str, operation: str, **arguments: str | int) -> "httpx.Response":
        def whole(response: "httpx.Response") -> "httpx.Response":
            response.read()
            return response

        return self._ask(whole, method, path, operation, **arguments)

    def _ask(
        self, use: Callable[["httpx.Response"], T], method: str, path: str, operation: str, **arguments: str | int
    ) -> T:
        if self._uses_kerberos:
            user = {"doas": name} if (name := os.environ.get("HADOOP_PROXY_USER")) else {}
        else:
            user = {"user.name": os.environ.get("HADOOP_USER_NAME") or getpass.getuser()}
        query = {"op": operation, **user, **arguments}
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
                if self._is_other_than_active(url):
                    raise _NoAnswer("it is a standby")
                with closing(self._send(method, f"{url}/webhdfs/v1{quote(path)}", query)) as response:
                    self._check(response, path)
                    self._urls = sorted(self._urls, key=url.__ne__)
                    return use(response)
            except (httpx.HTTPError, _NoAnswer) as error:
                problems.append(f"{url}: {error or type(error).__name__}".partition("\n")[0])
        raise _NoAnswer("; ".join(problems))

    def _is_other_than_active(self, url: str) -> bool:
        """An Observer answers too, from what it knew a while ago."""
        if len(self._urls) == 1 or (url == self._urls[0] and time.monotonic() < self._active_until):
            return False
        if self._client.get(f"{url}/isActive").status_code == 405:
            return True
        self._active_until = time.monotonic() + ACTIVE_SECONDS
        return False

    def _send(self, method: str, url: str, query: dict[str, str | int]) -> "httpx.Response":
        # The NameNode refuses an offset past the length that it knows, which a writer's hflush does not update.
        asked = query | {"offset": 0} if query["op"] == "OPEN" else query
        response = self._client.send(self._client.build_request(method, url, params=asked), stream=True)
        for _ in range(3):
            if not response.next_request:
                break
            response.close()
            target = response.next_request.url
            target = target.copy_set_param("offset", query["offset"]) if "offset" in query else target
            response = self._client.send(self._client.build_request(method, target), stream=True)
        return response

    def _check(self, response: "httpx.Response", path: str) -> None:
        """No message may hold the response's URL, in which a DataNode's has a token."""
        if response.is_error and b'"RemoteException"' in response.read():
            kind, message = (response.json()["RemoteException"].get(key) or "" for key in ("exception", "message"))
            if kind in ("StandbyException", "ObserverRetryOnActiveException"):
                raise _NoAnswer("it is a standby")
            # It has rules of its own for users' names, which the NameNode has not.
            if kind == "SecurityException" or "user.name" in message or "does not belong to the domain" in message:
                raise _NoAnswer(f"it refuses this user ({message})")
            raise from_java(kind, message, self._origin + path)
        if not response.is_success:
            raise _NoAnswer(f"it answers {response.status_code} {response.reason_phrase}")
