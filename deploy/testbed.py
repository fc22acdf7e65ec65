"""The containers of one Compose project."""

import hashlib
import json
import os
import re
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any

from docker.models.containers import Container
from docker.models.volumes import Volume
from rich.console import Console

from deploy import CHECKOUT, engine
from deploy.images import Image

STORAGE_SERVERS = ("oss1", "oss2")

console = Console(stderr=True, highlight=False, markup=False, soft_wrap=True)


class Testbed:
    __test__ = False  # for pytest, which goes by the name

    def __init__(self, secure: bool | None = None, pfs: bool | None = None) -> None:
        """Unless the arguments say otherwise, it has Kerberos and the parallel file system if it was left so."""
        self._docker = engine.connect()
        self._wanted_security = secure
        self._wanted_pfs = pfs

    @cached_property
    def _config(self) -> dict[str, Any]:
        """Without the overlays that `make up` adds."""
        answer = subprocess.run(["docker", "compose", "config", "--format=json"], cwd=CHECKOUT, capture_output=True)
        if answer.returncode:
            engine.check_compose()
            sys.exit(answer.stderr.decode().strip())
        config: dict[str, Any] = json.loads(answer.stdout)
        return config

    @cached_property
    def is_secure(self) -> bool:
        return "kerberos" in self._volumes() if self._wanted_security is None else self._wanted_security

    @cached_property
    def has_pfs(self) -> bool:
        return "pfs" in self._volumes() if self._wanted_pfs is None else self._wanted_pfs

    @property
    def _environment(self) -> dict[str, str]:
        files = [os.environ.get("COMPOSE_FILE") or "docker-compose.yml"]
        if self.is_secure:
            files.append("docker-compose.secure.yml")
        if self.is_secure and "standby" in self.services:
            files.append("docker-compose.ha-secure.yml")
        if self.has_pfs:
            files.append("docker-compose.pfs.yml")
        has_overlays = self.is_secure or self.has_pfs
        return os.environ | ({"COMPOSE_FILE": os.pathsep.join(files)} if has_overlays else {})

    @property
    def project(self) -> str:
        return str(self._config["name"])

    @property
    def services(self) -> list[str]:
        added = ["kdc"] * self.is_secure + ["mds", *STORAGE_SERVERS] * self.has_pfs
        return sorted([*self._config["services"], *added], key=lambda name: (name.startswith("node"), name))

    @property
    def work(self) -> Path:
        """The host's folder that is /work in the containers."""
        return next(
            Path(at["source"]) for at in self._config["services"]["launcher"]["volumes"] if at["target"] == "/work"
        )

    def containers(self) -> dict[str, Container]:
        """The running containers, by service."""
        found = self._docker.containers.list(filters={"label": f"com.docker.compose.project={self.project}"})
        return dict(sorted((each.labels["com.docker.compose.service"], each) for each in found))

    def nodes(self) -> dict[str, Container]:
        return {name: container for name, container in self.containers().items() if name.startswith("node")}

    def storage_servers(self) -> list[Container]:
        return [self.container(name) for name in STORAGE_SERVERS if self.has_pfs]

    def container(self, service: str) -> Container:
        if service not in self.services:
            sys.exit(f"There is no {service}: the testbed has {', '.join(self.services)}.")
        return self.containers().get(service) or sys.exit(f"The testbed's {service} is not running: run `make up`.")

    def published_port(self, service: str, port: int) -> int:
        return int(self.container(service).attrs["NetworkSettings"]["Ports"][f"{port}/tcp"][0]["HostPort"])

    def compose(self, *arguments: str, quiet: bool = True) -> None:
        """Exit if Compose fails; a quiet call shows its output only then."""
        output = subprocess.PIPE if quiet else None
        command = ["docker", "compose", "--project-name", self.project, *arguments]
        done = subprocess.run(
            command,
            cwd=CHECKOUT,
            env=self._environment,
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output and subprocess.STDOUT,
            text=True,
        )
        if done.returncode:
            ending = "\n".join((done.stdout or "").splitlines()[-25:])
            if re.search("port is already allocated|address already in use", ending):
                sys.exit("A port is taken: choose others, as in `make up SSH_PORT=2223 WEB_PORT=9871`.")
            sys.exit(f"{ending}\n`docker compose {' '.join(arguments)}` has failed.")

    def up(self, nodes: str = "") -> None:
        """Return once HDFS takes writes and ssh reaches every node. By default, as many nodes as last time, or all."""
        count = self._node_count(nodes)
        wanted = [name for name in self.services if not name.startswith("node") or int(name[4:]) <= count]
        engine.check_memory(self._docker.info()["MemTotal"], count)
        if "_" in self.project:
            sys.exit(
                f"Java refuses host names with an underscore, as in {self.project}: set another COMPOSE_PROJECT_NAME."
            )
        self.work.mkdir(parents=True, exist_ok=True)
        image = self._built("mpiloc-testbed", "namenode")
        with step("Starting HDFS and the nodes"):
            try:
                self.compose("up", "--detach", "--remove-orphans", "--no-deps", *wanted)
            finally:
                # Compose makes the volumes of all the nodes, but they must tell how many hold data.
                for number, volume in self._node_volumes().items():
                    if number > count:
                        volume.remove()
            if not self.is_secure and (keys := self._volumes().get("kerberos")):
                keys.remove()
            if not self.has_pfs and (mark := self._volumes().get("pfs")):
                mark.remove()
            # A container starts sshd last, when its user has the host's id and its keys are in place.
            launcher = self.container("launcher")
            for container in (launcher, *self.nodes().values()):
                execute(container, "timeout", "120", "sh", "-c", "until [ -s /run/sshd.pid ]; do sleep 0.2; done")
            for node in self.nodes().values():
                execute(node, "start-datanode")
            execute(launcher, "await-cluster", user="mpi")
            if self.has_pfs:
                # It waits for a storage server.
                execute(launcher, "timeout", "120", "sh", "-ec", "echo >/pfs/.ready; sync /pfs/.ready; rm /pfs/.ready")
        if stopped := set(wanted) - set(self.containers()):
            sys.exit(f"{', '.join(sorted(stopped))} stopped while starting: see `make logs`.")
        self._install_packages(image)

    def _built(self, name: str, service: str) -> Image:
        image = Image(self._docker, name)
        if not image.is_current():
            with step(f"Building the image {name}" + " (about five minutes)" * (not image.id)):
                self.compose("build", service)
            image.note_built()
        return image

    def _install_packages(self, image: Image) -> None:
        """Bring /shared/.packages, which is on every node's path, in line with work/requirements.txt."""
        launcher = self.container("launcher")
        requirements = self.work / "requirements.txt"
        if not requirements.exists():
            execute(launcher, "rm", "-rf", "/shared/.packages")
            return
        stamp = hashlib.sha256(image.id.encode() + requirements.read_bytes()).hexdigest()
        if execute(launcher, "sh", "-c", "cat /shared/.packages/stamp || true").strip() != stamp:
            with step(f"Installing the packages of {requirements}"):
                self.compose("run", "--rm", "--no-deps", "-T", "installer", "installer", stamp)

    def start_slurm(self) -> None:
        """Return once every node takes jobs."""
        launcher = self.container("launcher")
        nodes = self.nodes()
        with step("Starting Slurm"):
            for container in (launcher, *nodes.values()):
                execute(container, "start-slurm", str(len(nodes)))
            ready = f'until [ "$(sinfo -rhN -t idle,mix,alloc | wc -l)" -ge {len(nodes)} ]; do sleep 0.5; done'
            execute(launcher, "timeout", "90", "sh", "-c", ready)

    def _volumes(self) -> dict[str, Volume]:
        volumes = self._docker.volumes.list(filters={"label": f"com.docker.compose.project={self.project}"})
        return {volume.name.rpartition("_")[2]: volume for volume in volumes}

    def _node_volumes(self) -> dict[int, Volume]:
        return {int(name[4:]): volume for name, volume in self._volumes().items() if re.fullmatch(r"node\d+", name)}

    def _node_count(self, asked: str) -> int:
        most = sum(name.startswith("node") for name in self.services)
        made = max(self._node_volumes(), default=0)
        if asked and asked not in map(str, range(1, most + 1)):
            sys.exit(f"NODES={asked} is not a number from 1 to {most}.")
        if asked and int(asked) < made:
            sys.exit(
                f"The volumes were made for {made} nodes, and with {asked} HDFS would miss blocks: "
                f"keep NODES={made}, or drop the data with `make clean`."
            )
        return int(asked or made or most)

    @contextmanager
    def with_peers(self) -> Iterator[None]:
        """Add the container `peers`, which has the tools that the benchmarks race."""
        self._built("mpiloc-peers", "peers")
        self.compose("up", "--detach", "--no-deps", "peers")
        try:
            yield
        finally:
            self.compose("rm", "--stop", "--force", "peers")

    def down(self, *, drop_data: bool) -> None:
        with step("Stopping the testbed and dropping its data" if drop_data else "Stopping the testbed"):
            self.compose("--profile=peers", "down", "--remove-orphans", *(["--volumes"] if drop_data else []))
            # Those of an overlay that is no longer in use.
            if drop_data:
                for volume in self._volumes().values():
                    volume.remove()


def use_own_project(name: str) -> None:
    """From now on mean a testbed apart from the user's, with its own volumes, ports and work directory."""
    work = str(CHECKOUT / f"build/{name}-work")
    os.environ.update(COMPOSE_PROJECT_NAME=f"mpiloc-{name}", SSH_PORT="0", WEB_PORT="0", WORK_DIR=work)


def execute(container: Container, *command: str, user: str = "root") -> str:
    """Run a command in a container, and exit with its output if it fails."""
    status, output = container.exec_run(list(command), user=user)
    text = bytes(output).decode(errors="replace")  # type: ignore[arg-type]
    if status:
        sys.exit(f"{container.name}: {text.strip() or f'{command[0]} has failed'}")
    return text


def step(what: str) -> Any:
    """A context that shows a spinner on a terminal, and a line elsewhere."""
    if not console.is_terminal:
        console.print(what)
    return console.status(what)
