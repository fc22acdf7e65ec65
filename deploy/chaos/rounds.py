"""Strikes each job with a fault, and tallies the outcomes."""

import io
import os
import shlex
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from random import Random

from rich.console import Console
from rich.table import Table

from deploy import faults
from deploy.bench.lab import Lab
from deploy.bench.profiles import choose_profile
from deploy.chaos.jobs import Found, Job, all_jobs
from deploy.launcher import Launcher, TestbedLauncher
from deploy.testbed import Testbed, console, use_own_project

FAIL_WITHIN_SECONDS = 30
# Even seeds run under the first, and odd ones under the second, which is Hadoop's.
HEARTBEATS = ("short", "default")
# Under Hadoop's, the NameNode goes on offering a frozen DataNode, and each write may wait minutes for it.
HANG_SECONDS = {"short": 240, "default": 600}
EXACT, FAILED, TOO_LATE = _ACCEPTABLE = "exact answer", "clear failure", "over before the fault"

# With a replica left, a job must outlast the first two.
_FAULTS: list[faults.Fault] = [
    faults.datanode_killed,
    faults.datanode_frozen,
    faults.rank_killed,
    faults.node_cut_off,
    faults.safe_mode,
    faults.namenode_down,
    faults.namenode_restarted,
]


def run_chaos(rounds: int, seed: int, heartbeats: Sequence[str] = HEARTBEATS) -> int:
    """Give the exit status. Round n of a seed is round 1 of the seed + n - 1, so any round can be run again."""
    tally = Counter[tuple[str, str]]()
    for heartbeat in heartbeats:
        if seeds := [each for each in range(seed, seed + rounds) if HEARTBEATS[each % 2] == heartbeat]:
            tally.update(_rounds(seeds, heartbeat))
    outcomes = list(dict.fromkeys([*_ACCEPTABLE, *(outcome for _, outcome in tally)]))
    table = Table("fault", *outcomes)
    for fault in sorted({fault for fault, _ in tally}):
        table.add_row(fault, *(str(tally[fault, outcome]) for outcome in outcomes))
    struck = sum(count for (_, outcome), count in tally.items() if outcome != TOO_LATE)
    Console().print(table, f"{struck} of {tally.total()} faults struck a running job.")
    return int(len(outcomes) > len(_ACCEPTABLE))


def _rounds(seeds: Sequence[int], heartbeat: str) -> Iterator[tuple[str, str]]:
    use_own_project(f"chaos-{seeds[0]}")
    overlays = ["docker-compose.defaults.yml"] if heartbeat == "default" else []
    os.environ["COMPOSE_FILE"] = os.pathsep.join(["docker-compose.yml", *overlays])
    console.print(f"{len(seeds)} rounds under the {heartbeat} heartbeat")
    testbed = Testbed()
    testbed.up()
    try:
        with TestbedLauncher(testbed) as launcher:
            lab = Lab(launcher, testbed, choose_profile("", "", ""))
            jobs = [(job, _calm_seconds(lab, job)) for job in all_jobs(lab)]
            for seed in seeds:
                yield _round(lab, launcher, jobs, seed, HANG_SECONDS[heartbeat])
    finally:
        testbed.down(drop_data=True)


def _calm_seconds(lab: Lab, job: Job) -> float:
    """Faults are spread over a job's own length, whatever the machine's speed."""
    seconds = []
    # The first run of a new testbed is a slow one.
    for turn in range(2):
        began = time.monotonic()
        lab.run(*job.words, f"hdfs:///chaos/calm-{job.name}-{turn}", *(choice[0] for choice in job.choices))
        seconds.append(time.monotonic() - began)
    return min(seconds)


def _round(
    lab: Lab, launcher: Launcher, jobs: list[tuple[Job, float]], seed: int, hang_seconds: int
) -> tuple[str, str]:
    random = Random(seed)
    (job, length) = random.choice(jobs)
    fault = random.choice(_FAULTS)
    node = random.choice(lab.hosts)
    retries = random.random() < 0.25
    # Most rounds wait less than the default for a frozen DataNode.
    settings = "MPILOC_WRITE_TIMEOUT=20" * (random.random() < 0.75)
    # A fault lasts until the job has ended, so a retry would wait in vain.
    settings += " MPILOC_SAFE_MODE_TIMEOUT=5"
    output = f"hdfs:///chaos/{seed}"
    job.prepare(lab, output)
    words = job.command(output, random)
    command = shlex.join([*words[:2], *["--retries=2"] * retries, *words[2:]])
    # The ranks run for about half of a command's time; ssh and the launcher take the rest.
    messages = io.BytesIO()
    delay = random.uniform(0, 0.55) * length
    with ThreadPoolExecutor(1) as pool:
        line = f"{settings} timeout -k 5 {hang_seconds} {command}"
        running = pool.submit(launcher.run, line, stdout=messages, stderr=messages)
        _await_rank(lab.testbed, node, running)
        with suppress(TimeoutError):
            running.result(delay)
        with fault(lab.testbed, node):
            struck = time.monotonic()
            too_late = running.done()
            status = running.result()
            seconds = time.monotonic() - struck
            text = messages.getvalue().decode(errors="replace")
            # A rank that is cut off while it starts cannot learn of the job's end until its network is back.
            strays = "ssh has lost" not in text and _has_strays(lab.testbed)
    faults.await_health(lab.testbed)
    strays = strays or _has_strays(lab.testbed)
    found = job.judge(lab, output, has_failed=status != 0)
    if status == 0:
        outcome = "WRONG ANSWER" if found != Found.EXACT else TOO_LATE if too_late else EXACT
    else:
        problems = {
            "HANG": seconds > hang_seconds - 10,
            "GAVE UP": fault in _FAULTS[:2] or (retries and fault in _FAULTS[:4]),
            "SLOW FAILURE": seconds > FAIL_WITHIN_SECONDS * (3 if retries else 1),
            # A job that fails just after its commit leaves a whole output.
            "PARTIAL OUTPUT": found == Found.OTHER,
            "UNCLEAR": "Traceback" in text or not any(cause in text for cause in (node, "NameNode", "safe mode")),
        }
        outcome = next((name for name, present in problems.items() if present), FAILED)
    outcome = "STRAY RANK" if strays else outcome
    name = getattr(fault, "__name__", "").replace("_", " ")
    what = f"{job.name}{' with retries' * retries}, {name} ({node}) at {delay:.1f} s"
    console.print(f"seed {seed}: {what}: {outcome} {seconds:.0f} s later")
    if outcome not in _ACCEPTABLE:
        console.print(f"{line}\n{text[-3000:]}")
    return name, outcome


def _await_rank(testbed: Testbed, node: str, job: Future[int]) -> None:
    while not (job.done() or faults.has_rank(testbed, node)):
        time.sleep(0.05)


def _has_strays(testbed: Testbed) -> bool:
    deadline = time.monotonic() + FAIL_WITHIN_SECONDS
    while faults.stray_ranks(testbed):
        if time.monotonic() > deadline:
            return True
        time.sleep(1)
    return False
