"""The tests' handle on their testbed."""

import io
import json
import os
import shlex
import shutil
import subprocess
import sys
import uuid
from collections import Counter
from contextlib import contextmanager
from unittest.mock import patch

from deploy.launcher import TestbedLauncher
from deploy.testbed import Testbed, execute, use_own_project
from mpiloc.sizes import parse_size
from tests.support import CHECKOUT, PROGRAMS, RANK_TESTS, rank_tests, resident, run

NODES = [f"node{number}" for number in range(1, 9)]


def make(*arguments, timeout=240, **options):
    return run("make", "--no-print-directory", *arguments, cwd=CHECKOUT, timeout=timeout, **options)


def new_name():
    return f"t{uuid.uuid4().hex[:8]}"


@contextmanager
def own_testbed(name, *settings, prepare=lambda project: None, **environment):
    """The testbed that `make` means within the block. KEEP_TESTBED=1 reuses it, and leaves it running."""
    with patch.dict(os.environ, environment):
        use_own_project(name)
        work, keep = os.environ["WORK_DIR"], os.environ.get("KEEP_TESTBED") == "1"
        if not (keep and Testbed().containers()):
            make("clean")
            prepare(os.environ["COMPOSE_PROJECT_NAME"])
        shutil.copytree(PROGRAMS, f"{work}/programs", dirs_exist_ok=True)
        shutil.copytree(RANK_TESTS, f"{work}/ranks", dirs_exist_ok=True)
        try:
            make("up", *settings, timeout=900)
            yield Cluster()
        finally:
            (CHECKOUT / f"build/{name}.log").write_text(make("logs").stdout, errors="replace")
            if not keep:
                make("clean")
                shutil.rmtree(work)


class Cluster:
    prelude = ":"

    def __init__(self):
        self.testbed = Testbed()
        self.work = self.testbed.work
        self.reconnect()

    def reconnect(self):
        self.launcher = TestbedLauncher(self.testbed)

    def sh(self, command, *, status=0, timeout=120):
        """Run a command line on the launcher. `status=None` expects a failure that is not the time-out."""
        streams = io.BytesIO(), io.BytesIO()
        line = f"{self.prelude}; timeout -k 5 {timeout} bash -o pipefail -c {shlex.quote(command)}"
        code = self.launcher.run(line, stdout=streams[0], stderr=streams[1])
        output = [stream.getvalue().decode(errors="surrogateescape") for stream in streams]
        assert code not in (0, 124, 137) if status is None else status in (code, ...), "\n".join(output)[-6000:]
        return subprocess.CompletedProcess(command, code, *output)

    def on(self, node, command):
        """Run a command line as root."""
        return execute(self.testbed.container(node), "bash", "-c", command)

    def site(self, settings):
        """Give the start of a command line under which these settings are included after the testbed's own."""
        name = new_name()
        self.sh(f"cp -r /etc/hadoop {name} && sed -i s,/etc/hadoop/security.xml,more.xml, {name}/hdfs-site.xml")
        properties = "".join(f'<property name="{key}" value="{value}"/>' for key, value in settings.items())
        (self.work / name / "more.xml").write_text(f"<configuration>{properties}</configuration>")
        return f"HADOOP_CONF_DIR=/work/{name}"

    def run_rank_tests(self, ranks, name, selection=""):
        """Run a file of tests/ranks on HDFS, or those of its tests that a `-k` expression picks."""
        arguments = [*rank_tests(f"ranks/{name}", f"hdfs:///ranks/{name.removesuffix('.py')}"), "-k", selection]
        done = self.sh(f"mpiexec -n {ranks} env PYTHONPATH=/opt/pytest python {shlex.join(arguments)}", timeout=280)
        assert done.stdout.count(" passed") == ranks, done.stdout

    def resident(self, ranks, program, *arguments):
        return self.serving(shlex.join(["mpiexec", "-n", str(ranks), "python", f"programs/{program}", *arguments]))

    def serving(self, command):
        return resident([sys.executable, "-m", "deploy", "run", f"--cmd=timeout 280 {command}"], cwd=CHECKOUT)

    def stage(self, data, *, replication=3, block="1MiB"):
        name = new_name()
        (self.work / name).write_bytes(data)
        # A rank without a block would only take time to start.
        ranks = min(len(self.testbed.nodes()), -(-len(data) // parse_size(block)))
        flags = f"--replication {replication} --block-size {block} -n {ranks}"
        self.sh(f"mpiloc copy {name} hdfs:///in/{name} {flags} && rm {name}")
        return f"hdfs:///in/{name}"

    def blocks(self, url):
        (file,) = json.loads(self.sh(f"mpiloc locate --json {shlex.quote(url)}").stdout)["files"]
        return file["blocks"]

    def replica_file(self, url, index):
        """The path of a block's replica, which is the same on each node that holds one."""
        program = f"""
from pathlib import Path
from mpiloc.storage import HostNames, Location
from mpiloc.storage.hdfs.replica import replica_path
at = Location.parse({url!r})
print(replica_path(Path("/data/blocks"), at.fs.locate(at.fs.stat(at.path), HostNames([])).block_ids[{index}]))
"""
        return self.sh(f"python -c {shlex.quote(program)}").stdout.strip()

    def wordcount(self, url, flags=""):
        """Give the counts, the report and the messages of a job that writes to HDFS."""
        name = new_name()
        messages = self.sh(f"mpiloc wordcount {url} -o hdfs:///out/{name} --report {name}.json {flags}").stderr
        return self.counts(f"hdfs:///out/{name}"), json.loads((self.work / f"{name}.json").read_text()), messages

    def counts(self, url):
        rows = self.cat(url).splitlines()
        counts = Counter({word: int(count) for word, count in map(bytes.split, rows)})
        assert len(counts) == len(rows)
        return counts

    def names_in(self, url):
        paths = self.sh(f"python programs/cat.py {shlex.quote(url)} names").stdout.split()
        return sorted(path.rpartition("/")[2] for path in paths)

    def cat(self, url):
        return self.sh(f"python programs/cat.py {shlex.quote(url)}").stdout.encode(errors="surrogateescape")
