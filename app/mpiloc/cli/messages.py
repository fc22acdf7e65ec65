"""Errors and warnings as a command shows them: a line each."""

import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager

from mpiloc.errors import MpilocError, describe, is_echo


@contextmanager
def plain_messages() -> Iterator[None]:
    warnings.formatwarning = lambda message, *_, **__: f"mpiloc: warning: {message}\n"
    try:
        yield
    except BrokenPipeError:
        raise
    except (MpilocError, OSError) as error:
        sys.exit(1 if is_echo(error) else f"mpiloc: {describe(error)}")
    except KeyboardInterrupt:
        sys.exit(130)
