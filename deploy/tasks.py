"""The Fabric tasks behind the make targets."""

import os
import subprocess
import sys
from pathlib import Path

from invoke.context import Context
from invoke.tasks import task
from rich.console import Console
from rich.table import Table

from deploy import CHECKOUT, engine, links, transfer
from deploy import demo as demonstration
from deploy.inventory import Inventory, InventoryLauncher
from deploy.launcher import Launcher, TestbedLauncher
from deploy.testbed import Testbed, console


@task
def demo(_: Context, file: str = "", link: str = "", nodes: str = "", secure: str = "", pfs: str = "") -> None:
    """Count words with and without locality."""
    text = _local(file) if file else None
    testbed = Testbed(_switch("SECURE", secure), _switch("PFS", pfs))
    if pfs == "1":
        demonstration.demo_of_cache(testbed, text, link or links.STORAGE_LINK, nodes)
    else:
        demonstration.demo(testbed, text, link or demonstration.DEFAULT_LINK, nodes)


@task
def up(_: Context, link: str = "", nodes: str = "", secure: str = "", slurm: str = "", pfs: str = "") -> None:
    """Start the testbed, and set or lift the links' rate."""
    if link:
        links.bits_per_second(link)
    testbed = Testbed(_switch("SECURE", secure), _switch("PFS", pfs))
    with_slurm = _switch("SLURM", slurm)
    testbed.up(nodes)
    if with_slurm:
        testbed.start_slurm()
    links.shape(testbed, link)
    links.shape_storage(testbed)
    page = f"The NameNode's page: http://127.0.0.1:{testbed.published_port('namenode', 9870)}"
    ending = "HDFS takes only Kerberos." if testbed.is_secure else page
    console.print(f"{len(testbed.nodes())} nodes are ready, links {link or 'unshaped'}. {ending}")
    if testbed.has_pfs:
        console.print("lustre:// is MooseFS, which stands in for Lustre. Each node has a /scratch of its own.")


@task
def down(_: Context) -> None:
    """Stop the testbed, and keep HDFS's data."""
    Testbed().down(drop_data=False)


@task
def clean(_: Context) -> None:
    """Stop the testbed, and drop HDFS's data."""
    Testbed().down(drop_data=True)


@task
def status(_: Context) -> None:
    """Show the containers, DataNodes and links."""
    testbed = Testbed()
    running = testbed.containers()
    table = Table("container", "state", "HDFS", "link", "published on", title=testbed.project)
    for service in testbed.services:
        if (container := running.get(service)) is None:
            table.add_row(service, "stopped")
            continue
        daemon = "NameNode" if service == "namenode" else "DataNode"
        alive = container.exec_run(["pgrep", "-u", "hdfs", "java"]).exit_code == 0
        ports = [f"{at['HostIp']}:{at['HostPort']}" for bound in container.ports.values() for at in bound or ()]
        table.add_row(
            service,
            container.status,
            f"{daemon} {'up' if alive else 'down'}" if service.startswith(("namenode", "node", "standby")) else "",
            links.rate_of(container) or "unshaped",
            " ".join(ports),
        )
    Console().print(table)


@task
def logs(_: Context, node: str = "") -> None:
    """Print the containers' logs."""
    Testbed().compose("logs", "--no-color", "--", *([_service(node)] if node else []), quiet=False)


@task
def stage(
    _: Context, src: str = "", dest: str = "", replication: str = "3", block: str = "64MiB", inventory: str = ""
) -> None:
    """Copy a file or a directory into HDFS, spread over the nodes."""
    if not (src and dest):
        sys.exit("usage: make stage SRC=local DEST=/hdfs/path [REPLICATION=3] [BLOCK=64MiB]")
    with _launcher(inventory) as launcher:
        transfer.stage(launcher, _local(src), dest, replication=replication, block=block)


@task
def get(_: Context, src: str = "", dest: str = "", inventory: str = "") -> None:
    """Copy a file or a directory out of HDFS, or out of a `file://` path of the cluster."""
    if not (src and dest):
        sys.exit("usage: make get SRC=/hdfs/path DEST=local")
    with _launcher(inventory) as launcher:
        transfer.get(launcher, src, _local(dest))


@task
def run(_: Context, cmd: str = "", inventory: str = "") -> None:
    """Run a command line on the launcher, and exit with its status."""
    if not cmd:
        sys.exit("usage: make run CMD='mpiloc --help'")
    with _launcher(inventory) as launcher:
        sys.exit(launcher.run(cmd))


@task
def install(_: Context, inventory: str = "", wheels: str = "") -> None:
    """Install this checkout on a cluster of the user's own, and check that cluster."""
    if not inventory:
        sys.exit("usage: make install INVENTORY=cluster.toml [WHEELS=directory]")
    with InventoryLauncher(Inventory.load(_local(inventory))) as launcher:
        launcher.install(_local(wheels) if wheels else None)
        console.print("Installed. `mpiloc doctor` says:")
        launcher.run("mpiloc doctor")


@task
def chaos(_: Context, rounds: str = "", seed: str = "", heartbeat: str = "") -> None:
    """Run random jobs under random faults, on testbeds of their own."""
    from deploy.chaos import HEARTBEATS, run_chaos

    if not f"0{rounds}{seed}".isdecimal() or heartbeat not in ("", *HEARTBEATS):
        sys.exit("usage: make chaos [ROUNDS=20] [SEED=1] [HEARTBEAT=short|default]")
    sys.exit(run_chaos(int(rounds or 20), int(seed or 1), [heartbeat] if heartbeat else HEARTBEATS))


@task
def ssh(_: Context, node: str = "1") -> None:
    """Log in on a compute node."""
    testbed = Testbed()
    testbed.container(_service(node))
    with TestbedLauncher(testbed) as launcher:
        sys.exit(launcher.log_in(_service(node)))


@task
def bench(
    _: Context,
    only: str = "",
    profile: str = "",
    runs: str = "",
    scale: str = "",
    placement: str = "",
    inventory: str = "",
) -> None:
    """Run the benchmarks."""
    from deploy.bench.profiles import choose_profile
    from deploy.bench.suite import run_suite

    names = only.replace(",", " ").split()
    run_suite(names, choose_profile(profile, runs, scale, placement), _local(inventory) if inventory else None)


@task
def test_in_image(_: Context, select: str = "") -> None:
    """Run `make test` in the image, for a host with no C++ compiler."""
    engine.connect()
    base = ["--build-arg", "BASE_IMAGE"] if os.environ.get("BASE_IMAGE") else []
    build = ["build", "--network=host", "--file=images/Dockerfile", "--target=test", "--tag=mpiloc-test", *base, "."]
    container = ["run", "--rm", "--init", "--network=none", "--shm-size=1g", f"--volume={CHECKOUT}:/opt/mpiloc:ro"]
    pytest = ["mpiloc-test", "python", "-m", "pytest", "-p", "no:cacheprovider", "-k", select]
    for arguments in (build, [*container, *pytest]):
        if failure := subprocess.run(["docker", *arguments], cwd=CHECKOUT).returncode:
            sys.exit(failure)


def _launcher(inventory: str) -> Launcher:
    return InventoryLauncher(Inventory.load(_local(inventory))) if inventory else TestbedLauncher(Testbed())


def _switch(name: str, value: str) -> bool | None:
    if value not in ("", "0", "1"):
        sys.exit(f"{name}={value} is neither 0 nor 1.")
    return value == "1" if value else None


def _service(node: str) -> str:
    return f"node{node}" if node.isdigit() else node


def _local(path: str) -> Path:
    # Most shells leave the tilde of SRC=~/book.txt alone.
    return Path(path).expanduser() if path.startswith("~/") else Path(path)
