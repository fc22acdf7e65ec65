"""The flags that several commands share, and the kinds of their values."""

from argparse import ArgumentParser, ArgumentTypeError
from collections.abc import Callable

from mpiloc.sizes import parse_size


def size(text: str) -> int:
    try:
        return parse_size(text)
    except ValueError as error:
        raise ArgumentTypeError(str(error)) from None


def seconds(text: str) -> float:
    if not 0 <= float(text) <= 10**6:
        raise ArgumentTypeError(f"{text} must be from 0 to a million seconds")
    return float(text)


def whole(least: int, most: int | None = None, *, base: int = 10) -> Callable[[str], int]:
    def number(text: str) -> int:
        value = int(text, base)
        if value < least or (most is not None and value > most):
            raise ArgumentTypeError(f"{text} must be {least} or more" + (f", up to {most}" if most else ""))
        return value

    return number


class _Placements(list[str]):
    def __contains__(self, name: object) -> bool:
        return ":" in str(name) or super().__contains__(name)


def add_inputs(command: ArgumentParser) -> None:
    command.add_argument("inputs", nargs="+", metavar="INPUT", help="files, directories or globs")


def add_output(command: ArgumentParser, name: str = "OUT", what: str = "directory") -> None:
    command.add_argument("-o", "--output", required=True, metavar=name, help=f"the {what} to create")


def add_text_flags(command: ArgumentParser, longest: str) -> None:
    flag = command.add_argument
    flag("--encoding", metavar="NAME", help="turn the input from this encoding into UTF-8 (default: keep its bytes)")
    flag("--max-record", type=size, metavar="SIZE", help=f"the longest record to accept (default: {longest})")


def add_hostfile(flag: Callable[..., object]) -> None:
    flag("--hostfile", metavar="FILE", help="the hosts of the ranks (default: HYDRA_HOST_FILE)")


def add_replication(flag: Callable[..., object]) -> None:
    flag("--replication", type=whole(1, 32767), metavar="N", help="replicas of each block written to HDFS")


def add_launch_flags(command: ArgumentParser) -> None:
    flag = command.add_argument_group("starting the ranks").add_argument
    flag("-n", "--ranks", type=whole(1), help="start so many (default: one for each hostfile slot, or one)")
    add_hostfile(flag)
    flag("--retries", type=whole(0), metavar="N", help="after a failure, start again on the hosts that still answer")


def add_cache_directory(flag: Callable[..., object]) -> None:
    flag("--cache", metavar="DIR", help="each host's own directory for the blocks it reads (default: MPILOC_CACHE)")


def add_cache_flags(flag: Callable[..., object]) -> None:
    add_cache_directory(flag)
    flag("--cache-size", type=size, metavar="SIZE", help="the most that it takes (default: half of the disk's room)")


def add_exec_flags(command: ArgumentParser) -> None:
    add_launch_flags(command)
    flag = command.add_argument
    add_cache_flags(flag)
    flag("--near", metavar="PATH", help="order the ranks so that rank i of n is near the i-th n-th of this file")
    flag("--report", metavar="FILE", help="write each rank's local and remote bytes, calls and seconds there, as JSON")
    flag("--grace", type=seconds, metavar="SECONDS", help="how long the ranks have to end after SIGTERM (default: 60)")


def add_job_flags(command: ArgumentParser) -> None:
    add_launch_flags(command)
    flag = command.add_argument_group("reading").add_argument
    flag(
        "--placement",
        choices=_Placements(["optimal", "paper", "blind", "MODULE:FUNCTION"]),
        help="how the input is shared (default: optimal)",
    )
    flag("--split-size", type=size, metavar="SIZE", help="the longest split (default: up to 16MiB)")
    flag("--no-steal", dest="steal", action="store_false", help="turn off work stealing")
    flag("--no-direct", dest="direct", action="store_false", help="read every replica through its DataNode")
    add_cache_flags(flag)

    flag = command.add_argument_group("memory and shuffle").add_argument
    flag("--memory", type=size, metavar="SIZE", help="the budget of each rank (default: 1GiB)")
    flag("--spill-dir", metavar="DIR", help="where a rank spills what exceeds it (default: TMPDIR)")
    flag("--shuffle", choices=["mpi", "files", "indexed", "served"], help="the way to the reducers (default: mpi)")
    flag("--shuffle-dir", metavar="DIR", help="a shared directory for the shuffle's files (default: beside OUT)")
    flag("--compress", choices=["lz4", "zstd"], help="compress the shuffle")

    flag = command.add_argument_group("keeping finished work").add_mutually_exclusive_group().add_argument
    flag("--checkpoint", metavar="DIR", help="record the map's work there, so that a later run does only the rest")
    flag("--no-checkpoint", dest="checkpoint", action="store_const", const="", help="keep --retries from making one")

    flag = command.add_argument_group("writing").add_argument
    add_replication(flag)
    flag("--striping-factor", type=whole(-1), metavar="N", help="on Lustre, the stripes of a file; -1 is all targets")
    flag("--striping-unit", type=size, metavar="SIZE", help="on Lustre, the size of a stripe")
    flag("--overwrite", action="store_true", help="replace OUT, once the job has succeeded")
    flag("--append", action="store_true", help="add the parts to OUT, once the job has succeeded")
    flag("--report", metavar="FILE", help="write the job's figures there, as JSON")
    flag("--trace", metavar="FILE", help="write each rank's phases and splits there, for Perfetto")
    flag("--no-progress", dest="progress", action="store_false", help="show neither progress nor a summary")
