"""The cluster as the experiments use it: seeded data, and runs that are timed and checked."""

import io
import json
import re
import shlex
import sys
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

from deploy import links, pfs
from deploy.bench.ledger import Ledger
from deploy.bench.profiles import GIB, KIB, MIB, Profile
from deploy.launcher import INTERRUPTED, Launcher
from deploy.testbed import Testbed, execute, step

PROGRAMS = Path(__file__).with_name("programs")
MOTIF = "[AG]-x(4)-G-K-[ST]"
# The kind of digest for each job's output.
DIGESTS = {"wordcount": "lines", "protein": "hits", "terasort": "sorted-100"}
# Some kernels drop pages that have been idle for a minute or two.
WARM_SECONDS = 45


class Data(NamedTuple):
    """A generated file, and the digests of the right answers on it."""

    url: str
    size: int
    answers: dict[str, str]


class Lab:
    def __init__(
        self, launcher: Launcher, testbed: Testbed | None, profile: Profile, ledger: Ledger | None = None
    ) -> None:
        self._launcher = launcher
        self._testbed = testbed
        self.profile = profile
        self._ledger = ledger
        self.folder = f"{launcher.shared}/bench"
        # On a cluster of their own, users may write only in their homes.
        user = self.run("sh", "-c", 'echo "${HADOOP_USER_NAME:-$(id -un)}"').strip()
        self.hdfs = "hdfs:///bench" if testbed else f"hdfs:///user/{user}/mpiloc-bench"
        self.hdfs_out = f"{self.hdfs}/out"
        # On an inventory, the shared directory is the site's own parallel file system.
        self.pfs = f"{pfs.MOUNT}/bench" if testbed else self.folder
        self._link: str | None = None
        self._data: dict[str, Data] = {}
        self._warmed: dict[str, float] = {}
        self.run("mkdir", "-p", f"{self.folder}/programs", f"{self.folder}/data")
        for program in [*PROGRAMS.glob("*.py"), *PROGRAMS.glob("*.c"), *PROGRAMS.glob("*.sql")]:
            launcher.connection.sftp().put(str(program), f"{self.folder}/programs/{program.name}")
        self.hosts = list(dict.fromkeys(self.run("sh", "-c", 'cat "$HYDRA_HOST_FILE"').split()))

    @property
    def has_testbed(self) -> bool:
        return self._testbed is not None

    @property
    def testbed(self) -> Testbed:
        assert self._testbed is not None
        return self._testbed

    def program(self, name: str) -> str:
        return f"{self.folder}/programs/{name}.py"

    def compiled(self, name: str) -> str:
        """Build one of the programs in C, and give its path."""
        path = f"{self.folder}/programs/{name}"
        self.run("mpicc", "-O2", f"{path}.c", "-o", path)
        return path

    def run(self, *words: object, on_peers: bool = False) -> str:
        """Give a command's output; show its messages only if it fails."""
        if on_peers:
            return execute(self.testbed.containers()["peers"], *map(str, words), user="mpi")
        output = io.BytesIO()
        messages = io.BytesIO()
        status = self._launcher.run(shlex.join(map(str, words)), stdout=output, stderr=messages)
        if status == INTERRUPTED:
            raise KeyboardInterrupt
        if status:
            ending = (output.getvalue() + messages.getvalue())[-4000:].decode(errors="replace")
            sys.exit(f"{shlex.join(map(str, words))}\n{ending}")
        return output.getvalue().decode()

    def answer_of(self, *words: object, on_peers: bool = False) -> Any:
        return json.loads(self.run(*words, on_peers=on_peers).splitlines()[-1])

    def shape(self, rate: str) -> None:
        if self._testbed and rate != self._link:
            links.shape(self._testbed, rate)
            self._link = rate

    def local(self, kind: str, size: int) -> Data:
        """A file in the shared directory, made once. `make_data.py` lists the kinds."""
        path = f"{self.folder}/data/{kind}-{size}"
        if path not in self._data:
            with step(f"Generating {path}"):
                self._data[path] = Data(path, *self.answer_of("python", self.program("make_data"), kind, size, path))
        return self._data[path]

    def on_hdfs(self, kind: str, size: int, replication: int, *, ranks: int | None = None) -> Data:
        """The same file on HDFS, with two blocks for each of eight nodes, or more."""
        return self.staged(self.local(kind, size), replication, ranks=ranks)

    def on_pfs(self, kind: str, size: int) -> Data:
        source = self.local(kind, size)
        path = source.url.replace(self.folder, self.pfs)
        if path not in self._data and not self.answer_of("python", self.program("files"), "exists", path):
            with step(f"Staging {path}"):
                self.run("mpiloc", "copy", source.url, path, "-n", 1)
                self.run("sync")
        return self._data.setdefault(path, source._replace(url=path))

    def reversed_hostfile(self, hosts: Sequence[str] = ()) -> str:
        hostfile = f"{self.folder}/reversed-hosts"
        self.run("sh", "-c", 'printf "%s\\n" "$@" >"$0"', hostfile, *reversed(hosts or self.hosts))
        return hostfile

    def staged(self, source: Data, replication: int, *, ranks: int | None = None) -> Data:
        """The name on HDFS tells the replication. For a file in a folder of its own, the folder's name does."""
        name, slash, within = source.url.removeprefix(f"{self.folder}/data/").partition("/")
        url = f"{self.hdfs}/data/{name}-r{replication}{f'-n{ranks}' if ranks else ''}{slash}{within}"
        size = source.size
        if url not in self._data:
            if not self.answer_of("python", self.program("files"), "exists", url):
                self.shape("")
                # By default a NameNode refuses blocks under 1 MiB. A block of Parquet should hold whole row groups.
                least = 32 * MIB if url.endswith(".parquet") else MIB
                block_size = min(64 * MIB, max(least, size // 16 // KIB * KIB))
                layout = f"--replication={replication}", f"--block-size={block_size}"
                with step(f"Staging {url}"):
                    self.run("mpiloc", "copy", source.url, url, *layout, *(["-n", ranks] if ranks else []))
                    # Or the kernel would write the replicas out during the next run.
                    self.run("sync")
            self._data[url] = source._replace(url=url)
        return self._data[url]

    def drop_replicated(self) -> None:
        """Have the locality experiments' inputs staged again, so that HDFS draws their replicas anew."""
        for url in [url for url in self._data if re.search(r"/(text|fasta)-\d+-r3$", url)]:
            self.run("mpiloc", "rm", "--skip-trash", url)
            del self._data[url]
            self._warmed.pop(url, None)

    def warm(self, url: str) -> None:
        """Bring a file, or all its replicas, into the page cache: the containers share one slow disk."""
        if self._testbed and time.monotonic() > self._warmed.get(url, 0):
            if url.startswith(pfs.MOUNT):
                for server in self._testbed.storage_servers():
                    execute(server, "sh", "-c", "find /var/lib/mfs/chunks -type f -exec cat {} + >/dev/null || true")
            else:
                self.run("python", self.program("files"), "warm", url)
            self._warmed[url] = time.monotonic() + WARM_SECONDS

    def timed(
        self,
        command: Sequence[object],
        *,
        output: str = "",
        check: str = "",
        expected: str = "",
        on_peers: bool = False,
    ) -> dict[str, Any]:
        """Time a whole process, and compare its output's digest. `{report}` names a report to bring back."""
        result: dict[str, Any] = self.answer_of(
            "python", self.program("timed"), output, check, f"{self.folder}/report.json", *command, on_peers=on_peers
        )
        if check and result["digest"] != expected:
            sys.exit(f"Wrong answer from {shlex.join(map(str, command))}: {result['digest']}, and not {expected}")
        return result

    def digest(self, url: str, kind: str) -> str:
        return self.run("python", self.program("digest"), url, kind).strip()

    def job(
        self, app: str, data: Data, *flags: object, output: str = "", pattern: str = MOTIF, on_peers: bool = False
    ) -> dict[str, float]:
        """Run wordcount, protein or terasort, check it, and give its figures."""
        self.warm(data.url)
        output = output or f"{self.folder}/out"
        command = ["mpiloc", app, data.url, "-o", output, "--report={report}", *flags]
        command += [f"--pattern={pattern}"] if app == "protein" else []
        expected = data.answers[pattern if app == "protein" else app]
        result = self.timed(command, output=output, check=DIGESTS[app], expected=expected, on_peers=on_peers)
        return {"seconds": result["seconds"], **figures_of(result["report"])}

    def traced_job(self, series: str, app: str, data: Data, *flags: object) -> dict[str, float]:
        """Run a job, and keep its trace beside the results."""
        figures = self.job(app, data, *flags, f"--trace={self.folder}/trace.json")
        if self._ledger:
            self._ledger.save_trace(series, self.run("cat", f"{self.folder}/trace.json"))
        return figures

    def check_placement(self) -> None:
        if self.profile.placement and (
            problem := self.answer_of("python", self.program("files"), "planner_fault", self.profile.placement)
        ):
            sys.exit(f"{problem[0].upper()}{problem[1:]}. Its module must lie in the work directory.")

    def check_disk(self) -> None:
        free = self.answer_of("python", self.program("files"), "free", self.folder, f"{self.hdfs}/data")
        needs = {"HDFS": self.profile.hdfs_bytes, "the shared directory": self.profile.shared_bytes}
        if self._testbed:
            # There both lie on the engine's one disk, which each DataNode reports as its own.
            needs = {"Docker's disk": sum(needs.values())}
            free = {"Docker's disk": free["the shared directory"] + free["staged"]}
        for place, need in needs.items():
            if free[place] < need:
                sys.exit(
                    f"The profile {self.profile.name} needs {need / GIB:.0f} GiB in {place}, which has "
                    f"{free[place] / GIB:.0f}: free some, or shrink the inputs, as with SCALE=0.01."
                )


def figures_of(report: dict[str, Any]) -> dict[str, float]:
    ranks = report["ranks"]
    size = report["input_bytes"]
    read_bytes = report["local_bytes"] + report["remote_bytes"] + report["cache_bytes"] or 1
    read_seconds = sum(rank["read_seconds"] for rank in ranks) / len(ranks)
    return {
        "map seconds": report["seconds"]["map"],
        "shuffle seconds": report["seconds"].get("shuffle", 0),
        "mapped MiB": size / MIB,
        "shuffled MiB": report["shuffle_bytes"] / MIB,
        "read seconds": read_seconds,
        "read MiB/s": size / MIB / read_seconds if read_seconds else 0,
        "local %": 100 * report["local_bytes"] / read_bytes,
        "cached %": 100 * report["cache_bytes"] / read_bytes,
        "imbalance": report["imbalance"],
        "spill MiB": report["spill_bytes"] / MIB,
        "peak MiB": max(rank["peak_rss_bytes"] for rank in ranks) / MIB,
    }
