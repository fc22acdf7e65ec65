"""The flags that several commands share."""

import functools
import inspect
from collections.abc import Callable
from typing import Annotated, Any, Literal

import typer

from mpiloc.cli.launch import launch
from mpiloc.sizes import parse_size


def _size(text: str) -> int:
    try:
        return parse_size(text)
    except ValueError as error:
        raise typer.BadParameter(str(error)) from None


def size_option(*names: str, about: str) -> Any:
    return typer.Option(*names, parser=_size, metavar="SIZE", help=about)


def size_argument(about: str) -> Any:
    return typer.Argument(parser=_size, metavar="SIZE", help=about)


Inputs = Annotated[list[str], typer.Argument(metavar="INPUT...", help="Files, directories or globs.")]
Output = Annotated[str, typer.Option("-o", "--output", metavar="OUT", help="The directory to create.")]
Hostfile = Annotated[str | None, typer.Option(metavar="FILE", help="The hosts of the ranks. Default: HYDRA_HOST_FILE.")]
Replication = Annotated[int | None, typer.Option(min=1, help="Replicas of each block written to HDFS.")]
MaxRecord = Annotated[int | None, size_option(about="The longest record to accept. Default: 64MiB.")]
Encoding = Annotated[
    str | None,
    typer.Option(metavar="NAME", help="Turn the input from this encoding into UTF-8. Default: keep its bytes."),
]


def launch_flags(
    ranks: Annotated[
        int | None,
        typer.Option("-n", "--ranks", min=1, help="Start so many ranks. Default: one for each hostfile slot, or one."),
    ] = None,
    hostfile: Hostfile = None,
    retries: Annotated[
        int, typer.Option(min=0, help="After a failure, start again so many times, on the hosts that still answer.")
    ] = 0,
) -> None:
    """Only its signature is used."""


def job_flags(
    placement: Annotated[
        Literal["optimal", "paper", "blind"], typer.Option(help="How the input is shared among the ranks.")
    ] = "optimal",
    split_size: Annotated[int | None, size_option(about="The longest split. Default: up to 16MiB.")] = None,
    memory: Annotated[int | None, size_option(about="The memory budget of each rank. Default: 1GiB.")] = None,
    spill_dir: Annotated[
        str | None, typer.Option(metavar="DIR", help="Where each rank puts what exceeds its budget. Default: TMPDIR.")
    ] = None,
    steal: Annotated[bool, typer.Option(help="Under optimal, let idle ranks take splits from a slow one.")] = True,
    shuffle: Annotated[
        Literal["mpi", "files", "indexed", "served"], typer.Option(help="How the map's output reaches the reducers.")
    ] = "mpi",
    shuffle_dir: Annotated[
        str | None, typer.Option(metavar="DIR", help="A shared directory for the shuffle's files. Default: beside OUT.")
    ] = None,
    compress: Annotated[Literal["lz4", "zstd"] | None, typer.Option(help="Compress the shuffle.")] = None,
    striping_factor: Annotated[
        int | None, typer.Option(min=-1, help="On Lustre, the stripes of each new file; -1 is all targets.")
    ] = None,
    striping_unit: Annotated[int | None, size_option(about="On Lustre, the size of a stripe.")] = None,
    direct: Annotated[
        bool, typer.Option(help="Read local replicas from their files, not through the DataNode.")
    ] = True,
    replication: Replication = None,
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Replace OUT once the job has succeeded.")] = False,
    report: Annotated[str | None, typer.Option(metavar="FILE", help="Write the job's figures there, as JSON.")] = None,
    progress: Annotated[bool, typer.Option(help="Show progress and a summary on stderr.")] = True,
) -> None:
    """Only its signature is used."""


def on_ranks(*shared: Callable[..., None]) -> Callable[[Callable[..., None]], Callable[..., None]]:
    """Make a command of a declaration: add the shared flags, and run the function of that name in programs.py."""

    def decorate(declaration: Callable[..., None]) -> Callable[..., None]:
        @functools.wraps(declaration)
        def command(*, ranks: int | None, hostfile: str | None, retries: int, **arguments: Any) -> None:
            given = {name: value for name, value in arguments.items() if value is not None}
            launch(declaration.__name__, given, ranks, hostfile, retries)

        parameters = [
            parameter.replace(kind=inspect.Parameter.KEYWORD_ONLY)
            for function in (declaration, launch_flags, *shared)
            for parameter in inspect.signature(function).parameters.values()
        ]
        command.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
        command.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
        return command

    return decorate
