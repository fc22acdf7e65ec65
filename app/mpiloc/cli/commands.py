"""The commands and their arguments. Nothing heavy is imported here, since this process may only start mpiexec."""

from collections.abc import Iterable
from typing import Annotated, Literal

import typer

from mpiloc.cli.flags import (
    Encoding,
    Hostfile,
    Inputs,
    MaxRecord,
    Output,
    Replication,
    job_flags,
    on_ranks,
    size_argument,
    size_option,
)
from mpiloc.cli.messages import plain_messages

OutputFile = Annotated[str, typer.Option("-o", "--output", metavar="FILE", help="The file to create.")]
Seed = Annotated[int, typer.Option(min=0, help="The same seed gives the same bytes.")]

app = typer.Typer(
    help="MapReduce on MPI ranks, where the HDFS blocks are. A path is hdfs:///p, hdfs://host:port/p or a local one.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)


@app.command()
@on_ranks(job_flags)
def wordcount(inputs: Inputs, output: Output, encoding: Encoding = None, max_record: MaxRecord = None) -> None:
    """Count words: runs of bytes between ASCII white space. Writes rows of word, tab, count."""


@app.command()
@on_ranks(job_flags)
def protein(
    inputs: Inputs,
    output: Output,
    pattern: Annotated[
        list[str] | None, typer.Option(metavar="P", help="A peptide, or a motif in PROSITE's syntax. It repeats.")
    ] = None,
    patterns: Annotated[str | None, typer.Option(metavar="FILE", help="A file with a pattern on each line.")] = None,
    encoding: Encoding = None,
    max_record: MaxRecord = None,
) -> None:
    """Find peptides and motifs in FASTA. Writes rows of id, pattern, start, end and match."""


@app.command()
@on_ranks(job_flags)
def teragen(rows: Annotated[int, typer.Argument(min=0, max=2**63 - 1)], output: Output) -> None:
    """Generate Hadoop's records of 100 bytes."""


@app.command()
@on_ranks(job_flags)
def terasort(inputs: Inputs, output: Output) -> None:
    """Sort records of 100 bytes by their first 10."""


def _checksum(text: str) -> int:
    return int(text, 0)


@app.command()
@on_ranks(job_flags)
def teravalidate(
    path: Annotated[str, typer.Argument(metavar="INPUT", help="The sorted records.")],
    checksum: Annotated[
        int | None,
        typer.Option(parser=_checksum, metavar="SUM", help="In decimal, or in hex after 0x. Default: teragen's own."),
    ] = None,
    order_only: Annotated[bool, typer.Option("--order-only", help="Print the checksum, but do not check it.")] = False,
) -> None:
    """Check the records' order, within and across the parts, and their checksum."""


@app.command()
@on_ranks(job_flags)
def dfsio(
    action: Annotated[Literal["write", "read"], typer.Argument()],
    directory: Annotated[str, typer.Argument(metavar="DIR", help="The files go into its io_data.")],
    files: Annotated[int, typer.Option(min=1, max=10**6, help="How many files.")],
    size: Annotated[int, size_option(about="The size of each.")],
) -> None:
    """Measure a file system as Hadoop's TestDFSIO does. Reads verify what they get."""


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
def doctor(hostfile: Hostfile = None) -> None:
    """Check ssh, MPI, the packages and HDFS on every host, and say how to mend what is wrong."""
    from mpiloc.cli.doctor import examine

    with plain_messages():
        raise typer.Exit(0 if examine(hostfile) else 1)


@app.command()
def textgen(
    size: Annotated[int, size_argument("How much text.")],
    output: OutputFile,
    distinct: Annotated[int, typer.Option(min=1, max=10**8, help="The size of the vocabulary.")] = 1_000_000,
    seed: Seed = 1,
) -> None:
    """Generate text whose words follow Zipf's law."""
    from mpiloc.apps.textgen import zipf_text

    _generate(zipf_text(size, distinct=distinct, seed=seed), output)


@app.command()
def proteingen(size: Annotated[int, size_argument("How much FASTA.")], output: OutputFile, seed: Seed = 1) -> None:
    """Generate proteins with natural lengths and residues."""
    from mpiloc.apps.proteingen import protein_fasta

    _generate(protein_fasta(size, seed=seed), output)


def _generate(pieces: Iterable[bytes], output: str) -> None:
    from mpiloc.storage import Location

    with plain_messages(), Location.parse(output).replacing() as file:
        for piece in pieces:
            file.write(piece)
