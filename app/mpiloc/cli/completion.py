"""Shell completion, by argcomplete."""

from argparse import ArgumentParser

from argcomplete import CompletionFinder
from argcomplete.shell_integration import shellcode

from mpiloc.errors import MpilocError


def shell_code(shell: str) -> str:
    return str(shellcode(["mpiloc"], shell=shell))


def complete(parser: ArgumentParser) -> None:
    """Answer the shell, and exit."""
    CompletionFinder()(parser, default_completer=_paths, always_complete_options=False)  # type: ignore[arg-type]


def _paths(prefix: str, **_: object) -> list[str]:
    """Give what lies in the prefix's directory, with a slash after each directory. argcomplete picks the matches."""
    from mpiloc.storage import Location

    folder = prefix[: prefix.rfind("/") + 1]
    try:
        location = Location.parse(folder or ".")
        return [folder + entry.name + "/" * entry.is_directory for entry in location.readable.listdir(location.path)]
    except (MpilocError, OSError):
        return []
