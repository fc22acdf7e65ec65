"""Counts one text's words with and without locality."""

import heapq
import json
import sys
from pathlib import Path
from typing import Any

from rich.console import Console
from rich.table import Table

from deploy import links, transfer
from deploy.launcher import Launcher, TestbedLauncher
from deploy.testbed import Testbed, console

# Eight nodes on a laptop's cores outrun a faster link, and then it hardly matters where a block is read.
DEFAULT_LINK = "100mbit"
TEXT_BYTES = 512 << 20
BLOCKS = 32
LARGEST_BLOCK = 64 << 20


def block_size_for(size: int) -> int:
    """Small enough that every node gets several blocks. HDFS wants a multiple of 512."""
    return min(LARGEST_BLOCK, 512 * max(1, -(-size // (512 * BLOCKS))))


def demo(testbed: Testbed, file: Path | None, link: str, nodes: str) -> None:
    links.bits_per_second(link)
    if file and not file.is_file():
        sys.exit(f"{file} is not a file.")
    testbed.up(nodes)
    former_link = links.rate_of(testbed.container("node1"))
    try:
        with TestbedLauncher(testbed) as launcher:
            links.shape(testbed, "")
            text = _stage_text(launcher, file)
            print(launcher.check("mpiloc", "locate", text), end="", flush=True)
            links.shape(testbed, link)
            console.print(f"\nEach node's link is shaped to {link} for the two runs (LINK= chooses another rate).")
            reports = {placement: _count(launcher, text, placement) for placement in ("blind", "optimal")}
            links.shape(testbed, "")
            counts = [_fetch_counts(launcher, placement) for placement in reports]
    finally:
        links.shape(testbed, former_link)
    if counts[0] != counts[1]:
        sys.exit("The two runs disagree on the counts.")
    _show(reports, counts[0], link)


def _stage_text(launcher: Launcher, file: Path | None) -> str:
    launcher.check("mpiloc", "rm", "-rf", "--skip-trash", "hdfs:///demo/input")
    if file:
        console.print(f"Staging {file}")
        transfer.stage(launcher, file, "/demo/input/", replication=3, block=block_size_for(file.stat().st_size))
        return f"hdfs:///demo/input/{file.name}"
    console.print(f"Generating and staging {TEXT_BYTES >> 20} MiB of text")
    with launcher.scratch() as scratch:
        launcher.check("mpiloc", "textgen", TEXT_BYTES, "--distinct=100000", "-o", f"{scratch}/text")
        url = "hdfs:///demo/input/text.txt"
        launcher.check("mpiloc", "copy", f"{scratch}/text", url, f"--block-size={block_size_for(TEXT_BYTES)}")
    return url


def _count(launcher: Launcher, text: str, placement: str) -> dict[str, Any]:
    console.print(f"\nmpiloc wordcount {text} --placement {placement}", style="bold")
    with launcher.scratch() as scratch:
        flags = (f"--placement={placement}", "--overwrite", f"--report={scratch}/report")
        launcher.check("mpiloc", "wordcount", text, "-o", f"hdfs:///demo/counts-{placement}", *flags)
        report: dict[str, Any] = json.loads(launcher.check("cat", f"{scratch}/report"))
    return report


def _fetch_counts(launcher: Launcher, placement: str) -> list[str]:
    return sorted(launcher.check("mpiloc", "cat", f"hdfs:///demo/counts-{placement}").split("\n")[:-1])


def _show(reports: dict[str, dict[str, Any]], rows: list[str], link: str) -> None:
    table = Table("placement", "read locally", "over the network", "map", "whole job", title=f"Links at {link}")
    for placement, report in reports.items():
        table.add_row(
            placement,
            f"{report['local_bytes'] / (report['input_bytes'] or 1):.1%}",
            f"{report['remote_bytes'] / 2**20:.1f} MiB",
            f"{report['seconds']['map']:.2f} s",
            f"{report['seconds']['total']:.2f} s",
        )
    counts = [(int(count), word) for word, count in (row.split("\t") for row in rows)]
    output = Console(highlight=False, markup=False, emoji=False)
    output.print("", table)
    gain = reports["blind"]["seconds"]["map"] / reports["optimal"]["seconds"]["map"]
    output.print(f"With locality the map phase ran {gain:.1f} times as fast.")
    output.print(f"Both runs found {sum(count for count, _ in counts):,} words, {len(counts):,} of them distinct.")
    output.print("The commonest: " + ", ".join(f"{word} {count:,}" for count, word in heapq.nlargest(5, counts)))
    output.print("Fetch all the counts with: make get SRC=/demo/counts-optimal DEST=work/counts")
