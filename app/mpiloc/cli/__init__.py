"""The `mpiloc` command."""

import os
import sys


def main() -> None:
    # NumPy's idle linear-algebra threads would spin for a tenth of a second in every rank.
    # But a user's own program may need them.
    if sys.argv[1:2] != ["exec"]:
        os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    from mpiloc.cli.commands import run_command_line

    run_command_line(sys.argv[1:])
