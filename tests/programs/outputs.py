"""What the cases of replacing data share."""

import os
import struct
import warnings
from contextlib import contextmanager
from unittest.mock import patch

import pyarrow as pa

from mpiloc import Job, Result, parquet, to_parquet, tsv

_ACL_TAGS = {("user", False): 1, ("user", True): 2, ("group", False): 4, ("mask", False): 16, ("other", False): 32}
_ACL_ATTRIBUTES = {"access": "system.posix_acl_access", "default": "system.posix_acl_default"}


def write_output(out, text="new", meanwhile=lambda: None, **options):
    def emit(row):
        meanwhile()
        yield row

    Job(map=emit).run(Result.of([text]), tsv(str(out)), **{"overwrite": True, "progress": False} | options)


def write_days(
    table, days, version, overwrite=False, meanwhile=lambda: None, sink=to_parquet, extra=(), **sink_options
):
    def emit(batch):
        meanwhile()
        return batch

    rows = pa.table({"day": pa.array(days, pa.string()), "version": pa.array([version] * len(days), pa.string())})
    rows = pa.table(dict(zip(rows.column_names, rows.columns, strict=True)) | dict(extra))
    output = sink(str(table), **{"partition_by": ["day"]} | sink_options)
    Job(map_batch=emit).run(Result.of(rows), output, overwrite=overwrite, progress=False)


def days_in(table, source=parquet):
    return sorted((row["day"], row["version"]) for row in Job().run(source(str(table))).gather())


def mode(location):
    return location.find().permission


def kept_in(folder):
    (name,) = [entry.name for entry in folder.fs.listdir(folder.path) if ".kept-" in entry.name]
    return name


@contextmanager
def warned():
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        yield caught


def set_acl(location, text):
    """As `setfacl --set`, with the entries in its order. Users are numbers."""
    if location.scheme == "hdfs":
        # WebHDFS takes no number for a name.
        location.fs._web._call("PUT", location.path, "SETACL", aclspec=text.replace("user:1", "user:u1"))
        return
    values = {}
    for entry in text.split(","):
        *scope, kind, name, rights = entry.split(":")
        bits = sum(bit for bit, letter in zip((4, 2, 1), rights, strict=True) if letter != "-")
        packed = struct.pack("<HHI", _ACL_TAGS[kind, bool(name)], bits, int(name or 0xFFFFFFFF))
        name = _ACL_ATTRIBUTES[scope[0] if scope else "access"]
        values[name] = values.get(name, struct.pack("<I", 2)) + packed
    for name, value in values.items():
        os.setxattr(location.path, name, value)


def access_of(location):
    """Give the mode and the ACL, by other calls than mpiloc's own."""
    if location.scheme == "hdfs":
        status = location.fs._web._call("GET", location.path, "GETACLSTATUS").json()["AclStatus"]
        return [int(status["permission"], 8), status["entries"]]
    names = [name for name in _ACL_ATTRIBUTES.values() if name in os.listxattr(location.path)]
    return [os.stat(location.path).st_mode & 0o7777, [os.getxattr(location.path, name).hex() for name in names]]  # noqa: PTH116


@contextmanager
def whole_seconds():
    """Files' times are cut to seconds, as on Lustre. Only root could mount a file system that does it."""

    def cutting(stat):
        def call(*arguments, **options):
            fields, named = stat(*arguments, **options).__reduce__()[1]
            return os.stat_result(fields, named | {name: named[name] // 10**9 * 10**9 for name in times})

        return call

    times = ("st_mtime_ns", "st_ctime_ns")
    with patch("os.stat", cutting(os.stat)), patch("os.fstat", cutting(os.fstat)):
        yield
