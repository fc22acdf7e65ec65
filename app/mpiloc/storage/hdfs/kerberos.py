"""SPNEGO for WebHDFS, with the ticket that `kinit` has left in the user's cache."""

import base64
import logging
import re
from collections.abc import Generator

import httpx

from mpiloc.storage.hdfs.failures import NoTicket

_SECRET = re.compile(r'(delegation=|hadoop\.auth=|Negotiate )(?:"[^"]*"|[\w+/=-]+)')


class Unauthenticated(httpx.HTTPError):
    """WebHDFS is closed to this process, although the user may have a ticket."""


class Spnego(httpx.Auth):
    """Answers a server that asks for it. The cookie that it gets in return serves the next requests."""

    def auth_flow(self, request: httpx.Request) -> Generator[httpx.Request, httpx.Response, None]:
        response = yield request
        if response.status_code == 401 and "negotiate" in response.headers.get("www-authenticate", "").lower():
            request.headers["Authorization"] = f"Negotiate {base64.b64encode(_token_for(request.url.host)).decode()}"
            request.headers.pop("Cookie", None)
            yield request


def _token_for(host: str) -> bytes:
    try:
        import gssapi
    except ImportError:
        raise Unauthenticated("it asks for Kerberos, which needs `pip install 'mpiloc[kerberos]'`") from None
    try:
        credentials = gssapi.Credentials(usage="initiate")
        # Asking for it raises if the ticket has expired.
        _ = credentials.lifetime
    except gssapi.exceptions.GSSError as error:
        raise NoTicket.here(str(error).rpartition("): ")[2]) from None
    try:
        service = gssapi.Name(f"HTTP@{host}", gssapi.NameType.hostbased_service)
        return bytes(gssapi.SecurityContext(name=service, creds=credentials, usage="initiate").step())
    except gssapi.exceptions.GSSError as error:
        raise Unauthenticated(f"Kerberos gives no ticket for HTTP/{host}: {str(error).rpartition('): ')[2]}") from None


def _hide_tokens(record: logging.LogRecord) -> bool:
    """httpx logs each URL, and one for a DataNode holds a delegation token. A cookie is as good as a ticket."""
    hidden, count = _SECRET.subn(r"\1...", record.getMessage())
    if count:
        record.msg = hidden
        record.args = ()
    return True


for _logger in ("httpx", "httpcore.http11"):
    logging.getLogger(_logger).addFilter(_hide_tokens)
