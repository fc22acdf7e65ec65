"""What the simulated plans must be."""

import sys
from collections.abc import Sequence

from mpiloc.engine.scheduling.tasks import Assignment


def local_percent(plan: Sequence[Assignment], hosts: Sequence[str], size: int) -> float:
    """Exit unless the plan covers so many bytes."""
    splits = [(host, task.split) for host, share in zip(hosts, plan, strict=True) for task in share.tasks]
    if sum(split.length for _, split in splits) != size:
        sys.exit("the plan does not cover the file")
    return 100 * sum(split.length for host, split in splits if host in split.hosts) / size
