"""writers.py [--whole-seconds]: starts, holds and ends real writers for tests/histories.py, each a process.

This process starts neither MPI nor an HDFS client, since their threads would not survive a fork.
"""

import json
import os
import signal
import sys
import traceback
from multiprocessing import Pipe
from pathlib import Path

import hdfs_native  # noqa: F401 - loaded once, for all the children
import httpx  # noqa: F401
import pyarrow as pa
from outputs import access_of, set_acl, whole_seconds

import mpiloc
from mpiloc.storage import Location
from mpiloc.storage.commit import StagedTree
from mpiloc.storage.commit.repairs import repair
from mpiloc.storage.listing import walk

# Loaded here, and not by every child.
lines, tsv, *_ = mpiloc.lines, mpiloc.tsv, mpiloc.Job, mpiloc.to_csv, pa.array([0])
children = {}


def job(hold, target, source, token):
    class Held(lines):
        def read(self, split):
            hold()
            yield from super().read(split)

    options = {"overwrite": True, "progress": False, "split_size": 16}
    mpiloc.Job(map=lambda line: [f"{token} {line}"]).run(Held(source), tsv(target), **options)


def load(hold, target, plan, token):
    days, overwrite = plan

    def rows(day):
        hold()
        yield {"day": day, "version": token}

    sink = mpiloc.to_csv(target, header=False, partition_by="day")
    mpiloc.Job(map=rows).run(mpiloc.Result.of(days), sink, overwrite=overwrite, progress=False)


def copy(hold, target, source, token):
    from mpiloc.apps.copy import copy_in_parallel

    old_file = StagedTree.old_file
    StagedTree.old_file = lambda *arguments: (hold(), old_file(*arguments))[1]
    copy_in_parallel(source, target)


def replace(hold, target, source, token):
    with mpiloc.open(target, "w") as file:
        print(token, file=file, flush=True)
        hold()
        print(token, file=file)


def patch(hold, target, source, token, *, at_end=False):
    from mpi4py import MPI

    from mpiloc import File

    amode = MPI.MODE_WRONLY | MPI.MODE_CREATE | MPI.MODE_APPEND * at_end
    fh = File._open_with_connector(MPI.COMM_WORLD, Location.parse(target), amode, MPI.INFO_NULL)
    fh.Write(f"{token}\n".encode())
    hold()
    fh.Close()


def extend(*arguments):
    patch(*arguments, at_end=True)


def die_at_change(fs, number):
    """Be killed just before the file system's so-manyth change from now."""
    left = [number]

    def counted(method):
        def call(*arguments, **options):
            left[0] -= 1
            if left[0] < 0:
                os.kill(os.getpid(), signal.SIGKILL)
            return method(*arguments, **options)

        return call

    for name in ("rename", "exchange", "remove", "concat"):
        setattr(fs, name, counted(getattr(fs, name)))


def write(line, kind, target, source, token):
    pending = [True]

    def hold():
        if pending and pending.pop():
            line.send("held")
            order = line.recv()
            if order == "raise":
                raise ZeroDivisionError
            if isinstance(order, int):
                die_at_change(Location.parse(target).fs, order)

    try:
        globals()[kind](hold, target, source, token)
    except Exception as error:
        line.send(f"{type(error).__name__}: {error}")
        sys.exit(1)
    line.send("done")


def forked(work, *arguments):
    """Give the child's id, and the line to it. It ends as a program does, with all that runs at exit."""
    line, far_end = Pipe()
    if pid := os.fork():
        far_end.close()
        return pid, line
    os.dup2(2, 1)
    mpiloc.comm.exits._process = os.getpid()
    work(far_end, *arguments)
    sys.exit(0)


def outcome(pid, line):
    try:
        answer = line.recv()
    except (EOFError, ConnectionError):
        answer = "killed"
    if answer != "held":
        os.waitpid(pid, 0)
    return answer


def start(token, kind, target, source):
    children[token] = forked(write, kind, target, source, token)
    return outcome(*children[token])


def end(token, order):
    pid, line = children.pop(token)
    if order in ("SIGTERM", "SIGKILL"):
        os.kill(pid, getattr(signal, order))
    else:
        line.send(order)
    return outcome(pid, line)


def serve_files(line):
    """Do what users do by other means, and look at the files."""
    while request := line.recv():
        action, url, *rest = request
        at = Location.parse(url)
        if action == "empty":
            at.fs.remove(at.path)
            at.fs.makedirs(at.path)
        elif action == "repair":
            repair(at)
        elif action == "acl":
            set_acl(at, rest[0])
        elif action == "rewrite":
            Path(at.path).write_text(rest[0])
        elif action == "plant":
            at.fs.makedirs(at.parent.path)
            with at.fs.create(at.path) as file:
                file.write(rest[0].encode())
        line.send(contents(at) if action == "look" else access_of(at) if action in ("acl", "access") else None)


def contents(top):
    found = {}
    for entry in walk(top):
        name = entry.path.removeprefix(f"{top.path}/")
        if not entry.is_directory and not any(
            mark in name for mark in (".staging-", ".discarded-", ".mpiloc-", ".publishing-")
        ):
            with mpiloc.open(str(top.at(entry.path)), "r") as file:
                found[name] = file.read()
    return found


def files(*request):
    helper.send(request)
    return helper.recv()


if "--whole-seconds" in sys.argv:
    (lasting := whole_seconds()).__enter__()
_, helper = forked(serve_files)
while question := json.loads(sys.stdin.readline() or "null"):
    try:
        print(json.dumps(globals()[question[0]](*question[1:])), flush=True)
    except Exception:
        traceback.print_exc()
        break
helper.send(None)
