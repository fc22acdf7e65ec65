"""The host's Docker engine, and what to say when it will not do."""

import os
import shutil
import subprocess
import sys
from functools import cache

import docker


@cache
def connect() -> docker.DockerClient:
    if shutil.which("docker") is None:
        sys.exit("Docker is not installed: install Docker Engine, Docker Desktop or Colima, with the Compose plug-in.")
    host = os.environ.get("DOCKER_HOST")
    try:
        if host:
            client = docker.from_env()
        else:
            context = docker.ContextAPI.get_context(os.environ.get("DOCKER_CONTEXT"))
            if context is None:
                sys.exit("The active Docker context does not exist: choose one of `docker context ls`.")
            client = docker.DockerClient(base_url=(host := context.Host), tls=context.TLSConfig or False)
        client.ping()
    except (docker.errors.DockerException, OSError) as error:
        if "Permission denied" in str(error):
            sys.exit("Docker refuses this user: run `sudo usermod -aG docker $USER`, and log in again.")
        sys.exit(
            f"Docker is not running: start it at {host} (Docker Desktop, `colima start`, `systemctl start docker`)."
        )
    return client


def check_compose() -> None:
    if subprocess.run(["docker", "compose", "version"], capture_output=True).returncode:
        sys.exit("Docker has no Compose plug-in: install the package docker-compose-plugin.")


def check_memory(total_bytes: int, nodes: int = 8) -> None:
    least_gib = 2 + nodes // 4
    # An engine reports a little less than its machine was given.
    if total_bytes < 0.9 * least_gib * 2**30:
        sys.exit(
            f"Docker has {total_bytes / 2**30:.1f} GiB of memory and the testbed needs {least_gib}: "
            f"raise it under Resources in Docker Desktop, or run `colima start --memory {least_gib}`; NODES=3 needs 2."
        )
