"""Turns Java's exceptions, and those of the Rust client, into Python's own."""

import errno
import os
import re
import socket
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Self

from mpiloc.storage.hdfs.config import KEY_PROVIDER

_ERRNO_OF_JAVA_CLASS = {
    "AccessControlException": errno.EACCES,
    "AlreadyBeingCreatedException": errno.EBUSY,
    "DSQuotaExceededException": errno.EDQUOT,
    "FileAlreadyExistsException": errno.EEXIST,
    "FileNotFoundException": errno.ENOENT,
    "InvalidPathException": errno.EINVAL,
    "LeaseExpiredException": errno.EBUSY,
    "NSQuotaExceededException": errno.EDQUOT,
    "ParentNotDirectoryException": errno.ENOTDIR,
    "QuotaByStorageTypeExceededException": errno.EDQUOT,
    "RetriableException": errno.EAGAIN,
    "SafeModeException": errno.EROFS,
}
# How hdfs-native prints a remote exception: RPCError("java.class", "message\n\tat stack...").
_RPC_ERROR = re.compile(r'RPCError\("([\w.$]+)", "(.*?)(?:\\n|"\)$)')

_GSSAPI_ERROR = re.compile(r'GSSAPIError\((.*), \d+, "(.*)"\)')


class NameNodeUnreachable(ConnectionError):
    """Unlike a DataNode's failure, this one is not worth another try."""


class RemoteError(OSError):
    """A server of Hadoop's has answered with an exception that has no error number of its own."""


class NoTicket(PermissionError):
    @classmethod
    def here(cls, reason: str) -> Self:
        host = socket.gethostname()
        return cls(errno.EACCES, f"{host} has no valid Kerberos ticket ({reason}): run kinit there")


def from_java(java_class: str, message: str, url: str) -> OSError:
    number = _ERRNO_OF_JAVA_CLASS.get(java_class.rpartition(".")[2], errno.EIO)
    if "is not a directory" in message:  # the NameNode reports this as a matter of access
        number = errno.ENOTDIR
    if "Name node is in safe mode" in message:  # with a standby, that of a start comes as a RetriableException
        number = errno.EROFS
        message = message.partition("SafeModeException: ")[2] or message
    if "could only be written to" in message:
        number = errno.ENOSPC
        message = "No DataNode has room for another block, or none is alive"
    kind = RemoteError if number == errno.EIO else OSError
    return kind(number, message.partition("\n")[0], url)


@contextmanager
def translated(url: str, namenode: str | None = None) -> Iterator[None]:
    """Wrap calls of hdfs-native that concern `url`, and talk to this NameNode or else to DataNodes."""
    try:
        yield
    except FileNotFoundError:
        raise _plain(errno.ENOENT, url) from None
    except FileExistsError:
        raise _plain(errno.EEXIST, url) from None
    except IsADirectoryError:
        raise _plain(errno.EISDIR, url) from None
    except OSError as error:
        kind, peer = (NameNodeUnreachable, f"NameNode at {namenode}") if namenode else (ConnectionError, "DataNodes")
        raise kind(errno.EHOSTUNREACH, f"No answer from the {peer}: {error}", url) from None
    except UnicodeError:
        raise OSError(errno.EILSEQ, "HDFS takes only names in UTF-8", url) from None
    except NotImplementedError as error:
        raise OSError(errno.ENOTSUP, f"The HDFS client does not support this: {error}", url) from None
    except RuntimeError as error:
        if remote := _RPC_ERROR.search(str(error)):
            raise from_java(remote[1], remote[2].replace('\\"', '"'), url) from None
        if refusal := _GSSAPI_ERROR.search(str(error)):
            raise NoTicket.here(refusal[2] or refusal[1]) from None
        if "no KMS provider is configured" in str(error):
            problem = f"The file is in an encryption zone, which needs a kms:// address in {KEY_PROVIDER}"
            raise OSError(errno.ENOTSUP, problem, url) from None
        # What follows this phrase is a page of the DataNodes' statistics.
        raise OSError(errno.EIO, re.sub(r".*(All DataNodes failed).*", r"\1", str(error))[:400], url) from None


def _plain(number: int, url: str) -> OSError:
    return OSError(number, os.strerror(number), url)
