"""The commands and their arguments.

This process may only start mpiexec, and every job waits for it. So it imports nothing heavy, and parses with argparse:
Typer took as long to load as the ranks take to start.
"""

import os
import shlex
import signal
import sys
from argparse import REMAINDER, Action, ArgumentParser
from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

import mpiloc
from mpiloc.cli import flags
from mpiloc.cli.flags import size, whole
from mpiloc.cli.hosts import default_hostfile
from mpiloc.cli.launch import launch
from mpiloc.cli.messages import plain_messages
from mpiloc.errors import MpilocError

_ABOUT = (
    "MPI programs on HDFS, and MapReduce where the blocks are. "
    "A path is hdfs:///p, hdfs://host:port/p, lustre:///p, s3://bucket/key or local."
)


def run_command_line(words: list[str]) -> None:
    """A flag that is not given is left out, so that the defaults are the library's own."""
    if "_ARGCOMPLETE" in os.environ:
        from mpiloc.cli.completion import complete

        complete(_parser())
    parsed = vars(_parser().parse_args(words or ["--help"]))
    arguments = {name: value for name, value in parsed.items() if value is not None}
    command = arguments.pop("command")
    if command == "cache":
        command = f"cache_{arguments.pop('action')}"
    if alone := _WITHOUT_RANKS.get(command):
        with plain_messages():
            alone(**arguments)
    else:
        ranks, hostfile, retries = (arguments.pop(name, None) for name in ("ranks", "hostfile", "retries"))
        if command != "exec":
            launch(command, arguments, ranks, hostfile, retries or 0)
            return
        from mpiloc.cli.execute import execute

        program = arguments.pop("program")
        if program[:1] == ["--"]:
            del program[0]
        if not program:
            _parser().error("exec needs a PROGRAM")
        execute(program, ranks, hostfile, retries or 0, **arguments)


class _ShowVersion(Action):
    """argparse's own action needs the version beforehand, and looking it up would slow every command."""

    def __call__(self, parser: ArgumentParser, *_: object) -> None:
        print("mpiloc", mpiloc.__version__)
        parser.exit()


def _parser() -> ArgumentParser:
    parser = ArgumentParser("mpiloc", description=_ABOUT)
    parser.add_argument("--version", action=_ShowVersion, nargs=0, help="print the version")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")

    def add(name: str, about: str, *, add_help: bool = True) -> ArgumentParser:
        return commands.add_parser(name, help=about, description=about, allow_abbrev=False, add_help=add_help)

    run = add("exec", "run any MPI program or script, so that it can open hdfs:// paths")
    flags.add_exec_flags(run)
    run.add_argument("program", nargs=REMAINDER, metavar="PROGRAM [ARGUMENT...]")
    flag = add("config", "print the flags for compiling against mpiloc.h").add_argument
    flag("--cflags", action="store_true", help="those of the compiler")
    flag("--libs", action="store_true", help="those of the linker")

    _add_sql(add("sql", "run a SELECT where its tables' blocks are"))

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
    flag(
        "--reducers",
        type=whole(0, 99_999),
        metavar="N",
        help="how many reducers and parts (default: one for each rank)",
    )
    flag("--code-version", metavar="WORD", help="for --checkpoint: vouch that the mapper is unchanged while WORD is")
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

    _add_file_commands(add)
    copy = add("copy", "copy on all the ranks, which spreads the blocks evenly over the nodes")
    copy.add_argument("source", metavar="SOURCE", help="a file or a directory")
    copy.add_argument("target", metavar="TARGET", help="its new name, or a directory to put a file in")
    copy.add_argument("--block-size", type=size, metavar="SIZE", help="the block size on HDFS")
    flags.add_replication(copy.add_argument)
    flags.add_launch_flags(copy)

    flag = add("locate", "show which hosts hold the blocks").add_argument
    flag("path", metavar="PATH", help="a file, a directory or a glob")
    flag("--json", dest="as_json", action="store_true", help="list every block, as JSON")
    flags.add_cache_directory(flag)
    flags.add_hostfile(flag)
    _add_cache_commands(add("cache", "fill, list or empty the caches on the hosts' own disks"))
    flags.add_hostfile(
        add("doctor", "check ssh, MPI, the packages and HDFS on every host, and name each fix").add_argument
    )

    textgen = add("textgen", "generate text whose words follow Zipf's law")
    textgen.add_argument("--distinct", type=whole(1, 10**8), default=10**6, metavar="N", help="the vocabulary's size")
    for command in (textgen, add("proteingen", "generate proteins with natural lengths and residues")):
        command.add_argument("size", type=size, metavar="SIZE")
        flags.add_output(command, "FILE", "file")
        command.add_argument("--seed", type=whole(0), default=1, help="the same seed gives the same bytes")
    add("completion", "print the code that makes a shell complete commands, flags and paths").add_argument(
        "shell", choices=["bash", "zsh", "fish"]
    )
    return parser


def _add_sql(command: ArgumentParser) -> None:
    # After --table, the query would be taken for one more table.
    command.usage = "%(prog)s QUERY [--table NAME=PATH ...] [-o OUT] [OPTION ...]"
    flag = command.add_argument
    flag("query", metavar="QUERY", help="one SELECT, in DuckDB's dialect")
    about_table = "Parquet, CSV or JSON Lines: a file, a directory or a glob"
    flag("--table", dest="tables", action="extend", nargs="+", metavar="NAME=PATH", help=about_table)
    flag("--param", dest="params", action="append", metavar="NAME=VALUE", help="the text for $NAME; it repeats")
    flag("-o", "--output", metavar="OUT", help="the directory to create (default: print a table)")
    flag("--format", dest="output_format", choices=["parquet", "csv"], help="that of OUT (default: parquet)")
    flag("--explain", action="store_true", help="print the plan, and run nothing")
    flag("--join", choices=["auto", "broadcast", "shuffle"], help="how joins move their rows (default: by size)")
    flag("--threads", type=whole(1), metavar="N", help="DuckDB's threads on each rank (default: 1)")
    flags.add_job_flags(command)


def _add_file_commands(add: Callable[..., ArgumentParser]) -> None:
    ls = add("ls", "list files and directories", add_help=False)
    cat = add("cat", "print files, or the parts of a job's output in their order")
    du = add("du", "show the bytes of files and trees, and what they take with their replicas", add_help=False)
    mkdir = add("mkdir", "make directories")
    rm = add("rm", "delete files and directories, into the trash where HDFS has one")
    mv = add("mv", "rename, or move into a directory; it replaces nothing")
    recover = add("recover", "put synced files together for other tools, and remove dead writers' leftovers")
    for command in (ls, cat, du, mkdir, rm, mv, recover):
        about = "new directories" if command is mkdir else "files, directories or globs"
        command.add_argument("paths", nargs="*" if command in (ls, du) else "+", metavar="PATH", help=about)
    for command in (ls, du):
        command.add_argument("--help", action="help", help="show this help message and exit")
        command.add_argument("-h", "--human", action="store_true", help="write sizes like 1.5GiB")
    ls.add_argument("-R", "--recursive", action="store_true", help="list whole trees")
    ls.add_argument("-d", "--directory", action="store_true", help="list a directory itself, and not its content")
    du.add_argument("-s", "--summary", action="store_true", help="one line for a directory, not one for each child")
    mkdir.add_argument("-p", "--parents", action="store_true", help="make those above too, and accept one that exists")
    rm.add_argument("-r", "-R", "--recursive", action="store_true", help="delete directories with all that they hold")
    rm.add_argument("-f", "--force", action="store_true", help="accept a path that does not exist")
    rm.add_argument("--skip-trash", action="store_true", help="delete for good")
    mv.add_argument("target", metavar="TARGET", help="the new name, or a directory that exists")


def _add_cache_commands(cache: ArgumentParser) -> None:
    actions = cache.add_subparsers(dest="action", required=True, metavar="ACTION")

    def add(name: str, about: str) -> Callable[..., object]:
        action = actions.add_parser(name, help=about, description=about, allow_abbrev=False)
        flags.add_cache_flags(action.add_argument)
        flags.add_launch_flags(action)
        return action.add_argument

    flag = add("load", "read files into the caches, evenly and in parallel")
    flag("paths", nargs="+", metavar="PATH", help="files, directories or globs")
    flag("--replication", type=whole(1), metavar="N", help="how many hosts get each block (default: 1)")
    add("list", "show the cached files, and each host's use of its room")
    add("drop", "remove files from the caches")("paths", nargs="*", metavar="PATH", help="(default: all)")


def _recover(paths: list[str]) -> None:
    from mpiloc.cli.recover import recover

    recover(paths)


def _on_files(command: str, **arguments: object) -> None:
    from mpiloc.cli import files

    # `mpiloc cat ... | head` ends quietly.
    try:
        getattr(files, command)(**arguments)
    except BrokenPipeError:
        signal.signal(signal.SIGPIPE, signal.SIG_DFL)
        signal.raise_signal(signal.SIGPIPE)


def _completion(shell: str) -> None:
    from mpiloc.cli.completion import shell_code

    print(shell_code(shell))


def _config(cflags: bool, libs: bool) -> None:
    from mpiloc.file.pmpi.library import library

    if not (cflags or libs):
        raise MpilocError("config needs --cflags, --libs or both")
    folder = library().parent
    # A Fortran program names none of the library's functions, and some linkers would drop it.
    linking = [f"-L{folder}", f"-Wl,-rpath,{folder}", "-Wl,--push-state,--no-as-needed", "-lmpiloc", "-Wl,--pop-state"]
    print(shlex.join([f"-I{folder}"] * cflags + linking * libs))


def _locate(path: str, as_json: bool, cache: str | None = None, hostfile: str | None = None) -> None:
    from mpiloc.cli.blockmap import show_blocks
    from mpiloc.storage.cache.settings import CacheSettings

    show_blocks(path, CacheSettings.of(cache), hostfile or default_hostfile(), as_json=as_json)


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
    **{command: partial(_on_files, command) for command in ("ls", "cat", "du", "mkdir", "rm", "mv")},
    "recover": _recover,
    "completion": _completion,
    "config": _config,
    "locate": _locate,
    "doctor": _doctor,
    "textgen": _textgen,
    "proteingen": _proteingen,
}
