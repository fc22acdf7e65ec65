"""Shell completion, by argcomplete."""

from argparse import ArgumentParser

from argcomplete import CompletionFinder
from argcomplete.shell_integration import shellcode


def shell_code(shell: str) -> str:
    return str(shellcode(["mpiloc"], shell=shell))


def complete(parser: ArgumentParser) -> None:
    """Answer the shell, and exit."""
    CompletionFinder()(parser, default_completer=_paths, always_complete_options=False)  # type: ignore[arg-type]


def _paths(prefix: str, **_: object) -> list[str]:
    from mpiloc.cli.files import completions

    return list(completions(prefix))
