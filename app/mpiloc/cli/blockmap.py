"""`mpiloc locate`."""

import json
import re
import socket
from collections.abc import Sequence

from rich.console import Console
from rich.table import Table
from rich.text import Text

from mpiloc.sizes import format_size
from mpiloc.storage import Block, HostNames, Location, StoredFile, find_files

# From holding none of a column's blocks to holding all of them.
_SHADES = "·░▒▓█"
_NO_HOST = "(missing)"


def show_blocks(path: str, *, as_json: bool) -> None:
    location, hosts = Location.parse(path), HostNames([socket.gethostname()])
    files = [location.fs.locate(entry, hosts) for entry in find_files(location)]
    if as_json:
        print(json.dumps({"files": [_describe(file) for file in files]}, indent=2))
        return
    console = Console(highlight=False, markup=False, emoji=False)
    for file in files:
        if file.blocks is None:
            console.print(f"{file.url}: {format_size(file.size)}, with no known locations", soft_wrap=True)
            continue
        layout = f"{len(file.blocks)} blocks of up to {format_size(file.block_size)}, replication {file.replication}"
        console.print(f"{file.url}: {format_size(file.size)} in {layout}", soft_wrap=True)
        console.print(_draw(file.blocks, console.width))


def _describe(file: StoredFile) -> dict[str, object]:
    return {
        "path": file.url,
        "size": file.size,
        "block_size": file.block_size,
        "replication": file.replication,
        "blocks": None if file.blocks is None else [block._asdict() for block in file.blocks],
    }


def _draw(blocks: Sequence[Block], width: int) -> Table:
    """A row for each host, and a column for each block, or for several where they would not fit."""
    held: dict[str, list[int]] = {}
    for index, block in enumerate(blocks):
        for host in block.hosts or (_NO_HOST,):
            held.setdefault(host, []).append(index)
    columns = min(len(blocks), max(8, width - max(map(len, held), default=0) - 28))
    per_column = [0] * columns
    for index in range(len(blocks)):
        per_column[index * columns // len(blocks)] += 1
    table = Table.grid(padding=(0, 2))
    for host in sorted(held, key=lambda name: re.sub(r"\d+", lambda digits: digits[0].zfill(9), name)):
        counts = [0] * columns
        for index in held[host]:
            counts[index * columns // len(blocks)] += 1
        row = "".join(_SHADES[-(-4 * count // most)] for count, most in zip(counts, per_column, strict=True))
        size = format_size(sum(blocks[index].length for index in held[host]))
        table.add_row(host, Text(row, "red" if host == _NO_HOST else "cyan"), f"{len(held[host])} blocks", size)
    return table
