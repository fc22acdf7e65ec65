"""`mpiloc locate`."""

import json
import re
import socket
from collections.abc import Sequence

from rich.console import Console
from rich.table import Table
from rich.text import Text

from mpiloc.cli.caches import ask_hosts
from mpiloc.cli.hosts import slot_list
from mpiloc.sizes import format_size
from mpiloc.storage import Block, HostNames, Location, StoredFile
from mpiloc.storage.cache.settings import CacheSettings
from mpiloc.storage.listing import locate_all

# From holding none of a column's blocks to holding all of them.
_SHADES = "·░▒▓█"


def show_blocks(path: str, cache: CacheSettings | None, hostfile: str | None, *, as_json: bool) -> None:
    hosts = slot_list(hostfile) if cache and hostfile else []
    files = locate_all(Location.parse(path), HostNames([socket.gethostname(), *hosts]))[1]
    if cache:
        files = ask_hosts(hosts, cache, files)
    if as_json:
        print(json.dumps({"files": [_describe(file) for file in files]}, indent=2))
        return
    console = Console(highlight=False, markup=False, emoji=False)
    for file in files:
        blocks = file.placed_blocks
        if blocks is None:
            console.print(f"{file.url}: {format_size(file.size)}, with no known locations", soft_wrap=True)
            continue
        layout = f"{len(blocks)} blocks of up to {format_size(file.block_size)}, replication {file.replication}"
        if file.cached_blocks:
            layout = f"{len(blocks)} ranges, with the hosts that cache them"
        console.print(f"{file.url}: {format_size(file.size)} in {layout}", soft_wrap=True)
        console.print(_draw(blocks, console.width, "(nowhere)" if file.cached_blocks else "(missing)"))


def _describe(file: StoredFile) -> dict[str, object]:
    return {
        "path": file.url,
        "size": file.size,
        "block_size": file.block_size,
        "replication": file.replication,
        "blocks": None if file.placed_blocks is None else [block._asdict() for block in file.placed_blocks],
    }


def _draw(blocks: Sequence[Block], width: int, no_host: str) -> Table:
    """A row for each host, and a column for each block, or for several where they would not fit."""
    held: dict[str, list[int]] = {}
    for index, block in enumerate(blocks):
        for host in block.hosts or (no_host,):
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
        table.add_row(host, Text(row, "red" if host == no_host else "cyan"), f"{len(held[host])} blocks", size)
    return table
