"""The commands and their arguments. Nothing heavy is imported here, since this process may only start mpiexec."""

from typing import Annotated

import typer

from mpiloc.cli.flags import Inputs, MaxRecord, Output, Replication, job_flags, on_ranks, size_argument, size_option
from mpiloc.cli.messages import plain_messages

app = typer.Typer(
    help="MapReduce on MPI ranks, where the HDFS blocks are. A path is hdfs:///p, hdfs://host:port/p or a local one.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)


@app.command()
@on_ranks(job_flags)
def wordcount(inputs: Inputs, output: Output, max_record: MaxRecord = None) -> None:
    """Count words: runs of bytes between ASCII white space. Writes rows of word, tab, count."""


@app.command()
@on_ranks()
def copy(
    source: Annotated[str, typer.Argument(help="A file or a directory.")],
    target: Annotated[str, typer.Argument(help="Its new name, or a directory to put a file in.")],
    replication: Replication = None,
    block_size: Annotated[int | None, size_option(about="The block size on HDFS.")] = None,
) -> None:
    """Copy in parallel. The ranks take turns at the blocks, which spreads them evenly over the nodes."""


@app.command()
def locate(
    path: Annotated[str, typer.Argument(help="A file, a directory or a glob.")],
    as_json: Annotated[bool, typer.Option("--json", help="List every block, as JSON.")] = False,
) -> None:
    """Show which hosts hold the blocks."""
    from mpiloc.cli.blockmap import show_blocks

    with plain_messages():
        show_blocks(path, as_json=as_json)


@app.command()
def textgen(
    size: Annotated[int, size_argument("How much text.")],
    output: Annotated[str, typer.Option("-o", "--output", metavar="FILE", help="The file to create.")],
    distinct: Annotated[int, typer.Option(min=1, max=10**8, help="The size of the vocabulary.")] = 1_000_000,
    seed: Annotated[int, typer.Option(min=0)] = 1,
) -> None:
    """Generate text whose words follow Zipf's law."""
    from mpiloc.apps.textgen import zipf_text
    from mpiloc.storage import Location

    with plain_messages(), Location.parse(output).replacing() as file:
        for text in zipf_text(size, distinct=distinct, seed=seed):
            file.write(text)
