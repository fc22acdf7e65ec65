"""The NameNode's REST interface, for what the native client lacks."""

import errno
import getpass
import os
import socket
import time
from collections.abc import Callable, Iterable, Sequence
from contextlib import closing, suppress
from typing import TYPE_CHECKING, Any, TypeVar
from urllib.parse import quote

from mpiloc.runtime.forks import PerProcess
from mpiloc.runtime.imports import hidden
from mpiloc.runtime.timeouts import Timeout
from mpiloc.storage.hdfs.failures import RemoteError, from_java
from mpiloc.storage.hdfs.stalls import StallGuard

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
# So many DataNodes are tried for a request that the NameNode passes on to one.
DATANODE_TRIES = 8

_TO_A_DATANODE = 307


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
        self._problem = ""
        self._paused_until = 0.0
        self._active_until = 0.0
        self._connection = PerProcess(self._connect)
        self._silent_datanodes: set[str] = set()
        self.uses_https = urls[0].startswith("https:")

    def located_blocks(self, path: str, **byte_range: int) -> dict[str, Any]:
        # The documented call, GETFILEBLOCKLOCATIONS, lacks the ids that name the replicas' files.
        located: dict[str, Any] = self._call("GET", path, "GET_BLOCK_LOCATIONS", **byte_range).json()["LocatedBlocks"]
        return located

    def status(self, path: str) -> dict[str, Any]:
        status: dict[str, Any] = self._call("GET", path, "GETFILESTATUS").json()["FileStatus"]
        return status

    def file_id(self, path: str) -> int:
        return int(self.status(path)["fileId"])

    def server_defaults(self) -> dict[str, Any]:
        defaults: dict[str, Any] = self._call("GET", "/", "GETSERVERDEFAULTS").json()["FsServerDefaults"]
        return defaults

    def has_quota(self, path: str) -> bool:
        usage = self._call("GET", path, "GETQUOTAUSAGE").json()["QuotaUsage"]
        return bool(usage["quota"] >= 0 or usage["spaceQuota"] >= 0 or usage.get("typeQuota"))

    def storage_policy(self, path: str) -> str:
        return str(self._call("GET", path, "GETSTORAGEPOLICY").json()["BlockStoragePolicy"]["name"])

    def set_storage_policy(self, path: str, name: str) -> None:
        self._call("PUT", path, "SETSTORAGEPOLICY", storagepolicy=name)

    def set_erasure_coding(self, path: str, name: str) -> None:
        self._call("PUT", path, "SETECPOLICY", ecpolicy=name)

    def extended_attributes(self, path: str) -> dict[str, bytes]:
        listed = self._call("GET", path, "GETXATTRS", encoding="hex").json()["XAttrs"]
        return {each["name"]: bytes.fromhex((each["value"] or "").removeprefix("0x")) for each in listed}

    def set_extended_attribute(self, path: str, name: str, value: bytes) -> None:
        attribute = {"xattr.name": name, "xattr.value": f"0x{value.hex()}"}
        self._call("PUT", path, "SETXATTR", flag="CREATE,REPLACE", **attribute)

    def trash_root(self, path: str) -> str:
        return str(self._call("GET", path, "GETTRASHROOT").json()["Path"])

    def move_to_trash(self, source: str, target: str) -> None:
        self._call("PUT", source, "RENAME", destination=target, renameoptions="TO_TRASH")

    def check_writable(self, path: str) -> None:
        self._call("GET", path, "CHECKACCESS", fsaction="-w-")

    def concat(self, target: str, sources: Sequence[str]) -> None:
        self._call("POST", target, "CONCAT", sources=",".join(sources))

    def read(self, path: str, offset: int, length: int) -> bytes:
        return self._open(path, offset, lambda response: response.read(), length=length)

    def bytes_after(self, path: str, offset: int) -> int:
        """Count what can be read from an offset on. Only a DataNode knows this of a block that is being written."""

        def length(response: "httpx.Response") -> int:
            return int(response.headers.get("content-length") or sum(map(len, response.iter_bytes())))

        return self._open(path, offset, length)

    def append(self, path: str, pieces: Iterable[bytes], length: int, patience: float) -> None:
        """Have a DataNode's own client add bytes to a closed file. It may be silent for `patience` seconds."""
        headers = {"Content-Length": str(length), "Content-Type": "application/octet-stream"}
        url = self.find_datanode(path)
        request = self._client.build_request("POST", url, content=pieces, headers=headers, timeout=patience)
        self._ask_datanode(request, path, lambda response: response.read())

    def find_datanode(
        self, path: str, method: str = "POST", operation: str = "APPEND", **arguments: int
    ) -> "httpx.URL":
        """Give the URL for a request at a DataNode that answers. The NameNode also offers those that have just died."""
        import httpx

        silent = set(self._silent_datanodes)
        for _ in range(DATANODE_TRIES):
            excluded = {"excludedatanodes": ",".join(filter(None, map(_address_of, silent)))} if silent else {}
            try:
                url = httpx.URL(self._call(method, path, operation, **arguments, **excluded).headers["location"])
            except RemoteError:
                if not silent:
                    raise
                # None is left. Those of an earlier request get another chance.
                if not self._silent_datanodes:
                    break
                self._silent_datanodes = set()
                silent = set()
                continue
            with suppress(httpx.TransportError):
                self._client.head(url.copy_with(raw_path=b"/"), auth=httpx.Auth(), timeout=CONNECT_SECONDS)
                self._silent_datanodes = silent
                return url
            silent.add(url.host)
        self._silent_datanodes = set()
        problem = f"No answer from WebHDFS on {', '.join(sorted(silent))}"
        raise ConnectionError(errno.EHOSTUNREACH, problem, self._origin + path)

    def _open(self, path: str, offset: int, use: Callable[["httpx.Response"], T], **arguments: int) -> T:
        # The NameNode refuses an offset past the length that it knows, which a writer's hflush does not update.
        url = self.find_datanode(path, "GET", "OPEN", offset=0, **arguments).copy_set_param("offset", offset)
        return self._ask_datanode(self._client.build_request("GET", url), path, use)

    def _ask_datanode(self, request: "httpx.Request", path: str, use: Callable[["httpx.Response"], T]) -> T:
        import httpx

        def send() -> T:
            try:
                # The URL holds a token where one is needed.
                with closing(self._client.send(request, stream=True, auth=None)) as response:
                    self._check(response, path)
                    return use(response)
            except (httpx.HTTPError, _NoAnswer) as error:
                problem = f"No answer from WebHDFS on {request.url.host}: {error or type(error).__name__}"
                raise ConnectionError(errno.EHOSTUNREACH, problem, self._origin + path) from None

        return self._guard.run(self._origin + path, send)

    def namenode_info(self) -> dict[str, Any]:
        self._call("GET", "/", "GETFILESTATUS")
        answer = self._client.get(f"{self._urls[0]}/jmx", params={"qry": "Hadoop:service=NameNode,name=NameNodeInfo"})
        if answer.is_error:
            raise ConnectionError(errno.EACCES, f"{answer.url} answers {answer.status_code}")
        info: dict[str, Any] = answer.json()["beans"][0]
        return info

    @property
    def _client(self) -> "httpx.Client":
        return self._connection.get()

    def _connect(self) -> "httpx.Client":
        import ssl

        # Where click is installed, httpx would load its command line too, which takes as long as all the rest of it.
        with hidden("httpx._main"):
            import httpx

        from mpiloc.storage.hdfs.kerberos import Spnego

        # The system's authorities, or SSL_CERT_FILE's. Loading them takes longer than a small job's questions.
        trust = ssl.create_default_context() if self.uses_https else ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        # A proxy meant for the internet does not reach a cluster.
        timeout = httpx.Timeout(Timeout.WEBHDFS.seconds, connect=min(CONNECT_SECONDS, Timeout.WEBHDFS.seconds))
        return httpx.Client(timeout=timeout, verify=trust, auth=Spnego(), trust_env=False)

    def _call(self, method: str, path: str, operation: str, **arguments: str | int) -> "httpx.Response":
        if self._uses_kerberos:
            user = {"doas": name} if (name := os.environ.get("HADOOP_PROXY_USER")) else {}
        else:
            user = {"user.name": os.environ.get("HADOOP_USER_NAME") or getpass.getuser()}
        query = {"op": operation, **user, **arguments}
        return self._guard.run(self._origin + path, lambda: self._ask_again_if_silent(method, path, query))

    def _ask_again_if_silent(self, method: str, path: str, query: dict[str, str | int]) -> "httpx.Response":
        if time.monotonic() >= self._paused_until:
            # A question may be put twice; a change may have been made although its answer was lost.
            for _ in range(2 if method == "GET" else 1):
                began = time.monotonic()
                try:
                    return self._ask_each_namenode(method, path, query)
                except _NoAnswer as error:
                    self._problem = str(error)
            if method == "GET":
                self._paused_until = time.monotonic() + PAUSE_FACTOR * (time.monotonic() - began)
        raise ConnectionError(errno.EHOSTUNREACH, f"No answer from WebHDFS at {self._problem}", self._origin + path)

    def _ask_each_namenode(self, method: str, path: str, query: dict[str, str | int]) -> "httpx.Response":
        # The client first, which imports httpx in the quicker way.
        client = self._client
        import httpx

        problems = []
        for url in self._urls:
            try:
                if self._is_other_than_active(url):
                    raise _NoAnswer("it is a standby")
                response = client.request(method, f"{url}/webhdfs/v1{quote(path)}", params=query)
                self._check(response, path)
                self._urls = sorted(self._urls, key=url.__ne__)
                return response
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
        if not (response.is_success or response.status_code == _TO_A_DATANODE):
            raise _NoAnswer(f"it answers {response.status_code} {response.reason_phrase}")


def _address_of(host: str) -> str | None:
    """The NameNode knows the DataNodes to leave out by their addresses alone."""
    with suppress(OSError):
        return socket.gethostbyname(host)
    return None
