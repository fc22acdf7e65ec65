"""A user's own cluster, as a TOML file of ssh hosts. docs/clusters.md has the format."""

import io
import shlex
import subprocess
import sys
import tomllib
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

import paramiko
from fabric import Connection

from deploy import CHECKOUT
from deploy.launcher import Launcher, open_or_exit
from deploy.testbed import step


@dataclass(frozen=True, kw_only=True)
class Inventory:
    launcher: str
    nodes: list[str]
    work: str
    slots: int = 1
    python: str = "python3"
    mpich: bool = True
    kerberos: bool = False
    setup: str = "true"
    identity_file: str | None = None
    known_hosts: str | None = None
    environment: dict[str, str] = field(default_factory=dict)

    @classmethod
    def load(cls, path: Path) -> Self:
        try:
            inventory = cls(**tomllib.loads(path.read_text("utf-8-sig")))
        except (ValueError, TypeError) as error:
            sys.exit(f"{path}: {str(error).removeprefix('Inventory.__init__() ')}")
        names = inventory.nodes if isinstance(inventory.nodes, list) else []
        if not names or not all(
            isinstance(name, str) and name[:1].isalnum() and len(name.split()) == 1 for name in names
        ):
            sys.exit(f'{path}: nodes must be a list of host names, like ["n1", "n2"]')
        if not str(inventory.work).startswith("/"):
            sys.exit(f"{path}: work must be an absolute path that the launcher and all the nodes share")
        if not (isinstance(inventory.slots, int) and inventory.slots > 0):
            sys.exit(f"{path}: slots must be a number of ranks for each node")
        return inventory


class InventoryLauncher(Launcher):
    """Connects as ssh would, with the user's own settings and keys, and never to a host whose key is unknown."""

    def __init__(self, inventory: Inventory) -> None:
        self._inventory = inventory
        self._home = f"{inventory.work}/.mpiloc"
        key = {"key_filename": str(Path(inventory.identity_file).expanduser())} if inventory.identity_file else None
        connection = Connection(inventory.launcher, connect_timeout=15, connect_kwargs=key)
        connection.client.load_system_host_keys(inventory.known_hosts and str(Path(inventory.known_hosts).expanduser()))
        connection.client.set_missing_host_key_policy(paramiko.RejectPolicy())
        open_or_exit(connection, inventory.launcher, "make `ssh` reach it with no prompt first")
        settings = {
            "HYDRA_HOST_FILE": f"{self._home}/hostfile",
            # Open MPI 4 and 5. Unlike MPICH's, their launchers pass on only the variables that are named.
            "OMPI_MCA_orte_default_hostfile": f"{self._home}/slots",
            "PRTE_MCA_prte_default_hostfile": f"{self._home}/slots",
            "OMPI_MCA_mca_base_env_list": ";".join(["PATH", *inventory.environment]),
            **inventory.environment,
        }
        exports = shlex.join(f"{name}={value}" for name, value in settings.items())
        venv = shlex.quote(f"{self._home}/venv/bin")
        work = shlex.quote(inventory.work)
        prelude = (
            f'{inventory.setup} || exit; export {exports} PATH={venv}:"$PATH"; mkdir -p {work} && cd {work} || exit'
        )
        super().__init__(connection, prelude, inventory.work)
        self.check("mkdir", "-p", self._home)
        hostfiles = {
            # In turns, so that a few ranks spread out.
            "hostfile": "".join(f"{node}\n" for node in inventory.nodes * inventory.slots),
            "slots": "".join(f"{node} slots={inventory.slots}\n" for node in inventory.nodes),
        }
        for name, text in hostfiles.items():
            self.connection.sftp().putfo(io.BytesIO(text.encode()), f"{self._home}/{name}")

    def install(self, wheels: Path | None) -> None:
        """Make one environment in the shared directory: from this checkout, or from wheels and with no index."""
        extras = ["kerberos"] * self._inventory.kerberos + ["mpich"] * self._inventory.mpich
        extra = f"[{','.join(extras)}]" if extras else ""
        sftp = self.connection.sftp()
        with step(f"Installing mpiloc in {self._home}/venv"), self.scratch() as scratch:
            if wheels:
                for wheel in wheels.glob("*.whl"):
                    sftp.put(str(wheel), f"{scratch}/{wheel.name}")
                source = ["--no-index", "--find-links", scratch, f"mpiloc{extra}"]
            else:
                files = ["pyproject.toml", "CMakeLists.txt", "README.md", "app"]
                archive = subprocess.check_output(["tar", "-cz", "--exclude=__pycache__", *files], cwd=CHECKOUT)
                sftp.putfo(io.BytesIO(archive), f"{scratch}/source.tar.gz")
                source = [f"mpiloc{extra} @ file://{scratch}/source.tar.gz"]
            sftp.put(str(CHECKOUT / "requirements.lock"), f"{scratch}/lock")
            self.check(self._inventory.python, "-m", "venv", f"{self._home}/venv")
            # The version number does not change with every edit, so pip would keep the old files.
            pip = [f"{self._home}/venv/bin/python", "-m", "pip", "--quiet", "--disable-pip-version-check"]
            self.check(*pip, "--quiet", "uninstall", "--yes", "mpiloc")
            self.check(*pip, "install", "--constraint", f"{scratch}/lock", *source)
