"""The commands and their arguments.

This process may only start mpiexec, and every job waits for it. So it imports nothing heavy, and parses with argparse:
Typer took as long to load as the ranks take to start.
"""

import shlex
import sys
from argparse import REMAINDER, ArgumentParser
from collections.abc import Iterable
from typing import Any

from mpiloc.cli import flags
from mpiloc.cli.flags import size, whole
from mpiloc.cli.launch import execute, launch
from mpiloc.cli.messages import plain_messages
from mpiloc.errors import MpilocError

_ABOUT = (
    "MPI programs on HDFS, and MapReduce where the blocks are. "
    "A path is hdfs:///p, hdfs://host:port/p, lustre:///p or local."
)


def run_command_line(words: list[str]) -> None:
    """A flag that is not given is left out, so that the defaults are the library's own."""
    parsed = vars(_parser().parse_args(words or ["--help"]))
    arguments = {name: value for name, value in parsed.items() if value is not None}
    command = arguments.pop("command")
    if alone := _WITHOUT_RANKS.get(command):
        with plain_messages():
            alone(**arguments)
    else:
        ranks, hostfile, retries = (arguments.pop(name, None) for name in ("ranks", "hostfile", "retries"))
        if command != "exec":
            launch(command, arguments, ranks, hostfile, retries or 0)
        elif program := arguments["program"][arguments["program"][:1] == ["--"] :]:
            execute(program, ranks, hostfile, retries or 0)
        else:
            _parser().error("exec needs a PROGRAM")


def _parser() -> ArgumentParser:
    parser = ArgumentParser("mpiloc", description=_ABOUT)
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")

    def add(name: str, about: str) -> ArgumentParser:
        return commands.add_parser(name, help=about, description=about, allow_abbrev=False)

    run = add("exec", "run any MPI program or script, so that it can open hdfs:// paths")
    flags.add_launch_flags(run)
    run.add_argument("program", nargs=REMAINDER, metavar="PROGRAM [ARGUMENT...]")
    flag = add("config", "print the flags for compiling against mpiloc.h").add_argument
    flag("--cflags", action="store_true", help="those of the compiler")
    flag("--libs", action="store_true", help="those of the linker")

    wordcount = add("wordcount", "count the runs of bytes between ASCII white space")
    protein = add("protein", "find peptides and motifs in FASTA")
    kmers = add("kmers", "count the k-mers of FASTA and FASTQ")
    stream = add("stream", "run any commands as the mapper and the reducer, as Hadoop Streaming does")
    teragen = add("teragen", "generate Hadoop's records of 100 bytes")
    terasort = add("terasort", "sort records of 100 bytes by their first 10")
    teravalidate = add("teravalidate", "check the records' order, within and across the parts, and their checksum")
    dfsio = add("dfsio", "measure a file system as Hadoop's TestDFSIO does")

    teragen.add_argument("rows", type=whole(0, 2**63 - 1), metavar="ROWS")
    for command in (wordcount, protein, kmers, stream, terasort):
        flags.add_inputs(command)
    for command in (wordcount, protein, kmers, stream, teragen, terasort):
        flags.add_output(command)
    flag = protein.add_argument
    flag("--pattern", action="append", metavar="P", help="a peptide or a PROSITE motif; it repeats")
    flag("--patterns", metavar="FILE", help="prosite.dat, or a file with a pattern on each line")
    flag("--scanprosite", action="store_true", help="drop hits within others, and read B and Z as ambiguous")
    flag = kmers.add_argument
    flag("-k", type=whole(1, 63), required=True, metavar="K", help="their length, up to 63")
    flag("--min-count", type=whole(1, 2**63 - 1), metavar="N", help="leave out the k-mers that are rarer")
    flag("--histogram", metavar="FILE", help="write how many k-mers have each count, the rarer ones too")
    flag("--forward", action="store_true", help="keep a k-mer apart from its reverse complement")
    flag = stream.add_argument
    flag("--mapper", required=True, metavar="CMD", help="a shell command, which is given each split's records")
    flag("--reducer", metavar="CMD", help="one that is given a rank's lines, sorted by what is before the first tab")
    flag("--format", dest="input_format", choices=["lines", "fasta", "fastq"], help="the records (default: lines)")
    for command in (wordcount, protein, kmers, stream):
        flags.add_text_flags(command, "1GiB" if command is kmers else "64MiB")
    flag = teravalidate.add_argument
    flag("path", metavar="INPUT", help="the sorted records")
    flag("--checksum", type=whole(0, base=0), metavar="SUM", help="in decimal, or in hex after 0x (default: teragen's)")
    flag("--order-only", action="store_true", help="print the checksum, but do not check it")
    flag = dfsio.add_argument
    flag("action", choices=["write", "read"])
    flag("directory", metavar="DIR", help="the files go into its io_data")
    flag("--files", type=whole(1, 10**6), required=True, metavar="N", help="how many files")
    flag("--size", type=size, required=True, help="the size of each")
    for command in (wordcount, protein, kmers, stream, teragen, terasort, teravalidate, dfsio):
        flags.add_job_flags(command)

    copy = add("copy", "copy on all the ranks, which spreads the blocks evenly over the nodes")
    copy.add_argument("source", metavar="SOURCE", help="a file or a directory")
    copy.add_argument("target", metavar="TARGET", help="its new name, or a directory to put a file in")
    copy.add_argument("--block-size", type=size, metavar="SIZE", help="the block size on HDFS")
    flags.add_replication(copy.add_argument)
    flags.add_launch_flags(copy)

    flag = add("locate", "show which hosts hold the blocks").add_argument
    flag("path", metavar="PATH", help="a file, a directory or a glob")
    flag("--json", dest="as_json", action="store_true", help="list every block, as JSON")
    flags.add_hostfile(
        add("doctor", "check ssh, MPI, the packages and HDFS on every host, and name each fix").add_argument
    )

    textgen = add("textgen", "generate text whose words follow Zipf's law")
    textgen.add_argument("--distinct", type=whole(1, 10**8), default=10**6, metavar="N", help="the vocabulary's size")
    for command in (textgen, add("proteingen", "generate proteins with natural lengths and residues")):
        command.add_argument("size", type=size, metavar="SIZE")
        flags.add_output(command, "FILE", "file")
        command.add_argument("--seed", type=whole(0), default=1, help="the same seed gives the same bytes")
    return parser


def _config(cflags: bool, libs: bool) -> None:
    from mpiloc.file.pmpi.library import library

    if not (cflags or libs):
        raise MpilocError("config needs --cflags, --libs or both")
    folder = library().parent
    # A Fortran program names none of the library's functions, and some linkers would drop it.
    linking = [f"-L{folder}", f"-Wl,-rpath,{folder}", "-Wl,--push-state,--no-as-needed", "-lmpiloc", "-Wl,--pop-state"]
    print(shlex.join([f"-I{folder}"] * cflags + linking * libs))


def _locate(path: str, as_json: bool) -> None:
    from mpiloc.cli.blockmap import show_blocks

    show_blocks(path, as_json=as_json)


def _doctor(hostfile: str | None = None) -> None:
    from mpiloc.cli.doctor import examine

    sys.exit(0 if examine(hostfile) else 1)


def _textgen(output: str, **settings: int) -> None:
    from mpiloc.apps.textgen import zipf_text

    _write(zipf_text(**settings), output)


def _proteingen(output: str, **settings: int) -> None:
    from mpiloc.apps.proteingen import protein_fasta

    _write(protein_fasta(**settings), output)


def _write(pieces: Iterable[bytes], output: str) -> None:
    from mpiloc.storage.opening import open_file

    with open_file(output, "wb") as file:
        for piece in pieces:
            file.write(piece)


_WITHOUT_RANKS: dict[str, Any] = {
    "config": _config,
    "locate": _locate,
    "doctor": _doctor,
    "textgen": _textgen,
    "proteingen": _proteingen,
}
