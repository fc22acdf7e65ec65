"""The nodes' network links: their rate, and what has crossed them."""

import re
import sys

from docker.models.containers import Container

from deploy.testbed import Testbed, execute

# The two storage servers then send 1 Gbit/s in all.
STORAGE_LINK = "500mbit"


def bits_per_second(rate: str) -> int:
    match = re.fullmatch(r"(\d+(?:\.\d+)?)([kmg])bit", rate.lower())
    if match is None or not float(match[1]):
        sys.exit(f"LINK={rate} is not a rate: write it like 100mbit or 1gbit.")
    return int(float(match[1]) * 1000 ** ("kmg".index(match[2]) + 1))


def shape(testbed: Testbed, rate: str) -> None:
    """Limit what each node sends; an empty rate lifts the limit."""
    for node in testbed.nodes().values():
        _limit(node, rate)


def shape_storage(testbed: Testbed, rate: str = STORAGE_LINK) -> None:
    """The same for each storage server of the parallel file system, if that runs."""
    for server in testbed.storage_servers():
        _limit(server, rate)


def _limit(container: Container, rate: str) -> None:
    if rate:
        bits = bits_per_second(rate)
        # The bucket must last for a tick of the kernel's clock, which may be 4 ms.
        bucket = ["rate", str(bits), "burst", str(max(256 << 10, bits // 8 // 250)), "latency", "50ms"]
        execute(container, "tc", "qdisc", "replace", "dev", "eth0", "root", "tbf", *bucket)
    elif rate_of(container):
        execute(container, "tc", "qdisc", "delete", "dev", "eth0", "root")


def rate_of(node: Container) -> str:
    match = re.search(r"qdisc tbf .* rate (\S+)", execute(node, "tc", "qdisc", "show", "dev", "eth0"))
    return match[1].lower() if match else ""


def bytes_received(testbed: Testbed) -> int:
    """The kernel's own count, over all nodes."""
    return sum(
        int(execute(node, "cat", "/sys/class/net/eth0/statistics/rx_bytes")) for node in testbed.nodes().values()
    )
