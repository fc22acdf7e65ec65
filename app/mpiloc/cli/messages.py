"""Errors and warnings as a command shows them: a line each."""

import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager

from mpiloc.errors import MpilocError, describe, format_warning
from mpiloc.runtime import attempts


@contextmanager
def plain_messages(*, quiet: bool = False) -> Iterator[None]:
    """An error that gets this far on several ranks has been raised on all of them, so all but one are `quiet`."""
    warnings.formatwarning = format_warning
    try:
        yield
    except BrokenPipeError:
        raise
    except (MpilocError, OSError) as error:
        if not quiet:
            print(f"mpiloc: {describe(error)}", file=sys.stderr)
        sys.exit(attempts.exit_status(error))
    except KeyboardInterrupt:
        sys.exit(130)
