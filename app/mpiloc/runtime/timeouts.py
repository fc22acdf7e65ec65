"""How long mpiloc waits, in seconds. The environment variable MPILOC_<NAME>_TIMEOUT sets each."""

import os
from enum import Enum, unique

from mpiloc.errors import MpilocError


@unique
class Timeout(Enum):
    # By Hadoop's defaults, the NameNode misses a DataNode at the first of its checks, 300 s apart, after 630 s.
    RESEND = 960
    SAFE_MODE = 600
    # The NameNode tries a block's recovery again after 30 heartbeats, which is 90 s by default.
    RECOVERY = 150
    # The client mends a pipeline after 60 s of silence, but not while it waits for room in a socket.
    WRITE = 75
    WEBHDFS = 20
    LOCK = 15
    HOST = 12
    NAMENODE = 10

    @property
    def seconds(self) -> int:
        """Raises MpilocError if the variable holds no number of seconds."""
        name = f"MPILOC_{self.name}_TIMEOUT"
        text = os.environ.get(name) or str(self.value)
        if not (text.isdecimal() and 0 < int(text) <= 86_400):
            raise MpilocError(f"{name} must be a whole number of seconds from 1 to 86400, not {text!r}")
        return int(text)
