"""What each rank of a command runs."""

import json
import sys
from typing import Any

from mpiloc.cli.messages import plain_messages


def wordcount(inputs: list[str], output: str, **options: Any) -> None:
    from mpiloc import passages, tsv
    from mpiloc.apps.wordcount import WORDCOUNT

    WORDCOUNT.run(passages(*inputs, **_take(options, "max_record")), tsv(output), **options)


def copy(source: str, target: str, **layout: int) -> None:
    from mpiloc.apps.copy import copy_in_parallel

    copy_in_parallel(source, target, **layout)


def _take(options: dict[str, Any], *names: str) -> dict[str, Any]:
    return {name: options.pop(name) for name in names if name in options}


def run_program(name: str, arguments: dict[str, Any]) -> None:
    with plain_messages():
        globals()[name](**arguments)


if __name__ == "__main__":
    run_program(sys.argv[1], json.loads(sys.argv[2]))
