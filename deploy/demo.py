"""Counts one text's words with and without locality: on HDFS, or through the cache on the parallel file system."""

import heapq
import json
import sys
from pathlib import Path
from typing import Any

from rich.console import Console
from rich.table import Table

from deploy import links, pfs, transfer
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
    _start(testbed, file, link, nodes)
    former_link = links.rate_of(testbed.container("node1"))
    try:
        with TestbedLauncher(testbed) as launcher:
            links.shape(testbed, "")
            text = _stage_text(launcher, file)
            print(launcher.check("mpiloc", "locate", text), end="", flush=True)
            links.shape(testbed, link)
            console.print(f"\nEach node's link is shaped to {link} for the two runs (LINK= chooses another rate).")
            reports = {
                placement: _count(launcher, text, f"hdfs:///demo/counts-{placement}", f"--placement={placement}")
                for placement in ("blind", "optimal")
            }
            links.shape(testbed, "")
            counts = [_fetch_counts(launcher, f"hdfs:///demo/counts-{placement}") for placement in reports]
    finally:
        links.shape(testbed, former_link)
    _show(Table("placement", "read locally", title=f"Links at {link}"), "local_bytes", reports, counts)
    print("Fetch all the counts with: make get SRC=/demo/counts-optimal DEST=work/counts")


def demo_of_cache(testbed: Testbed, file: Path | None, link: str, nodes: str) -> None:
    _start(testbed, file, link, nodes)
    text = f"{pfs.MOUNT}/demo/text.txt"
    cache = "--cache=/scratch/demo"
    reports = {}
    counts = []
    try:
        with TestbedLauncher(testbed) as launcher:
            if file:
                transfer.stage(launcher, file, f"file://{text}", replication=1, block=LARGEST_BLOCK)
            else:
                console.print(f"Generating {TEXT_BYTES >> 20} MiB of text on MooseFS, which stands in for Lustre")
                launcher.check("mpiloc", "textgen", TEXT_BYTES, "--distinct=100000", "-o", text)
            launcher.check("mpiloc", "cache", "drop", cache)
            links.shape_storage(testbed, link)
            console.print(f"\nEach storage server's link is shaped to {link} (LINK= chooses another rate).")
            for run in ("cold", "warm"):
                # So that only mpiloc's cache can help.
                pfs.drop_client_pages(testbed, text)
                reports[run] = _count(launcher, text, f"{pfs.MOUNT}/demo/counts-{run}", cache)
                counts.append(_fetch_counts(launcher, f"{pfs.MOUNT}/demo/counts-{run}"))
            print("\n" + launcher.check("mpiloc", "locate", text, cache), end="", flush=True)
    finally:
        links.shape_storage(testbed)
    _show(Table("cache", "read from it", title=f"Storage servers at {link} each"), "cache_bytes", reports, counts)
    print("Fetch all the counts with: make get SRC=lustre:///demo/counts-warm DEST=work/counts")


def _start(testbed: Testbed, file: Path | None, link: str, nodes: str) -> None:
    links.bits_per_second(link)
    if file and not file.is_file():
        sys.exit(f"{file} is not a file.")
    testbed.up(nodes)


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


def _count(launcher: Launcher, text: str, output: str, flag: str) -> dict[str, Any]:
    console.print(f"\nmpiloc wordcount {text} {flag}", style="bold")
    with launcher.scratch() as scratch:
        launcher.check("mpiloc", "wordcount", text, "-o", output, flag, "--overwrite", f"--report={scratch}/report")
        report: dict[str, Any] = json.loads(launcher.check("cat", f"{scratch}/report"))
    return report


def _fetch_counts(launcher: Launcher, output: str) -> list[str]:
    return sorted(launcher.check("mpiloc", "cat", output).split("\n")[:-1])


def _show(table: Table, near_bytes: str, reports: dict[str, dict[str, Any]], answers: list[list[str]]) -> None:
    """The table has the columns for a run's name and for the share of `near_bytes`. The run with locality is last."""
    rows = answers[0]
    if rows != answers[1]:
        sys.exit("The two runs disagree on the counts.")
    for title in ("over the network", "map", "whole job"):
        table.add_column(title)
    for name, report in reports.items():
        table.add_row(
            name,
            f"{report[near_bytes] / (report['input_bytes'] or 1):.1%}",
            f"{report['remote_bytes'] / 2**20:.1f} MiB",
            f"{report['seconds']['map']:.2f} s",
            f"{report['seconds']['total']:.2f} s",
        )
    counts = [(int(count), word) for word, count in (row.split("\t") for row in rows)]
    output = Console(highlight=False, markup=False, emoji=False)
    output.print("", table)
    before, after = (report["seconds"]["map"] for report in reports.values())
    gain = before / after
    output.print(f"With locality the map phase ran {gain:.1f} times as fast.")
    output.print(f"Both runs found {sum(count for count, _ in counts):,} words, {len(counts):,} of them distinct.")
    output.print("The commonest: " + ", ".join(f"{word} {count:,}" for count, word in heapq.nlargest(5, counts)))
