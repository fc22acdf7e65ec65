"""What each rank of a command runs."""

import atexit
import gc
import json
import sys
from collections.abc import Sequence
from contextlib import closing
from typing import TYPE_CHECKING, Any

from mpiloc.cli.messages import plain_messages
from mpiloc.comm.exits import exit_without_teardown
from mpiloc.errors import MpilocError
from mpiloc.runtime.imports import hidden
from mpiloc.sizes import GIB

if TYPE_CHECKING:
    from mpiloc.storage.cache.settings import CacheSettings


def wordcount(inputs: list[str], output: str, **options: Any) -> None:
    from mpiloc import passages, tsv
    from mpiloc.apps.wordcount import WORDCOUNT

    WORDCOUNT.run(passages(*inputs, **_take(options, "encoding", "max_record")), tsv(output), **options)


def protein(inputs: list[str], output: str, pattern: Sequence[str] = (), patterns: str = "", **options: Any) -> None:
    from mpi4py import MPI

    from mpiloc import fasta, tsv
    from mpiloc.apps.pattern_files import Pattern, read_patterns
    from mpiloc.apps.protein import protein_job
    from mpiloc.comm.group import Group

    with closing(Group(MPI.COMM_WORLD)) as group:
        listed = group.from_root(lambda: read_patterns(patterns)) if patterns else []
        with group.sharing_errors():
            job = protein_job([*map(Pattern, pattern, pattern), *listed], **_take(options, "scanprosite"))
    options["also_read"] = [*options.get("also_read", ()), *([patterns] if patterns else [])]
    job.run(fasta(*inputs, **_take(options, "encoding", "max_record")), tsv(output), **options)


def kmers(inputs: list[str], output: str, k: int, max_record: int = GIB, **options: Any) -> None:
    from mpiloc import sequences
    from mpiloc.apps.kmers import count_kmers

    count_kmers(sequences(*inputs, max_record=max_record, **_take(options, "encoding")), output, k, **options)


def stream(inputs: list[str], output: str, input_format: str = "lines", **options: Any) -> None:
    import mpiloc
    from mpiloc.apps import stream

    stream.stream(getattr(mpiloc, input_format)(*inputs, **_take(options, "encoding", "max_record")), output, **options)


def sql(query: str, **options: Any) -> None:
    from mpiloc.apps.sql import run_query

    if text := run_query(query, **options):
        _print_once(text)


def teragen(rows: int, output: str, **options: Any) -> None:
    from mpiloc.apps import terasort

    terasort.teragen(rows, output, **options)


def terasort(inputs: list[str], output: str, **options: Any) -> None:
    from mpiloc.apps import terasort

    terasort.terasort(inputs, output, **options)


def teravalidate(path: str, **options: Any) -> None:
    from mpiloc.apps import terasort

    verdict = terasort.teravalidate(path, **options)
    compared = f", which is {verdict.compared_with}" if verdict.compared_with else ""
    _print_once(f"{verdict.rows} records in order\nchecksum {verdict.checksum} (0x{verdict.checksum:x}){compared}")


def dfsio(action: str, directory: str, files: int, size: int, **options: Any) -> None:
    from mpiloc.apps import dfsio

    figures = (dfsio.write if action == "write" else dfsio.read)(directory, files, size, **options)
    _print_once(
        "\n".join(
            [
                f"----- TestDFSIO ----- : {action}",
                *(f"{name:>22}: {round(value, 3)}" for name, value in figures.items()),
            ]
        )
    )


def copy(source: str, target: str, **options: Any) -> None:
    from mpiloc.apps.copy import copy_in_parallel

    copy_in_parallel(source, target, **options)


def cache_load(paths: list[str], replication: int = 1, **options: Any) -> None:
    from mpiloc.apps import caching

    _print_once("\n".join(caching.load(paths, _cache_in(options), replication)))


def cache_list(**options: Any) -> None:
    from mpiloc.apps import caching

    _print_once("\n".join(caching.list_contents(_cache_in(options))))


def cache_drop(paths: list[str], **options: Any) -> None:
    from mpiloc.apps import caching

    _print_once("\n".join(caching.drop(paths, _cache_in(options))))


def _cache_in(options: dict[str, Any]) -> "CacheSettings":
    from mpiloc.storage.cache.settings import CacheSettings

    if settings := CacheSettings.of(options.get("cache"), options.get("cache_size")):
        return settings
    raise MpilocError("name the cache with --cache DIR, or in MPILOC_CACHE")


def _take(options: dict[str, Any], *names: str) -> dict[str, Any]:
    return {name: options.pop(name) for name in names if name in options}


def _print_once(text: str) -> None:
    from mpi4py import MPI

    if MPI.COMM_WORLD.rank == 0:
        print(text.encode(sys.stdout.encoding, "backslashreplace").decode(sys.stdout.encoding), flush=True)


def run_program(name: str, arguments: dict[str, Any]) -> None:
    # First, since a launcher may wait for ever on ranks that end before they have joined the job.
    try:
        from mpi4py import MPI
    except RuntimeError as error:
        cause = str(error).partition("\n")[0]
        sys.exit(f"mpiloc: {cause}: load your site's MPI, or install mpiloc with its extra [mpich]")

    from mpiloc.comm.group import prepare_for_failure

    prepare_for_failure(MPI.COMM_WORLD)
    run = plain_messages(quiet=MPI.COMM_WORLD.rank != 0)(globals()[name])
    # A user's planner may need any library, and count on Python's own end, as for closing its files.
    if ":" in arguments.get("placement", ""):
        run(**arguments)
        return
    # Arrow imports it wherever it is installed, which takes as long as all the rest of the start.
    with hidden("pandas"):
        run(**arguments)
    from mpiloc.storage.hdfs.writer import await_closes

    # Without a teardown, a close that is still asleep does no harm.
    atexit.unregister(await_closes)
    exit_without_teardown()


if __name__ == "__main__":
    # Most objects are made by imports, and last to the end: looking through them is time lost.
    gc.set_threshold(100_000)
    run_program(sys.argv[1], json.loads(sys.argv[2]))
