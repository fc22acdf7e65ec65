"""Random jobs under random faults. Each must end in the exact answer, or soon in one message and no output."""

import io
import shlex
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from random import Random

from rich.console import Console
from rich.table import Table

from deploy import faults
from deploy.bench.lab import DIGESTS, MOTIF, Data, Lab
from deploy.bench.profiles import MIB, choose_profile
from deploy.launcher import Launcher, TestbedLauncher
from deploy.testbed import Testbed, console, use_own_project

FAIL_WITHIN_SECONDS = 30
HANG_SECONDS = 240
EXACT, FAILED, TOO_LATE = _SOUND = "exact answer", "clear failure", "over before the fault"

_JOBS = {"wordcount": "text", "protein": "fasta", "terasort": "tera"}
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


def run_chaos(rounds: int, seed: int) -> int:
    """Give the exit status. Round n of a seed is round 1 of the seed + n - 1, so any round can be run again."""
    use_own_project(f"chaos-{seed}")
    testbed, tally = Testbed(), Counter[tuple[str, str]]()
    testbed.up()
    try:
        with TestbedLauncher(testbed) as launcher:
            lab = Lab(launcher, testbed, choose_profile("", "", ""))
            inputs = {app: lab.on_hdfs(kind, 64 * MIB, 3) for app, kind in _JOBS.items()}
            # Faults are spread over a job's own length, whatever the machine's speed.
            lengths = {app: lab.job(app, data, output="hdfs:///chaos/calm")["seconds"] for app, data in inputs.items()}
            for own_seed in range(seed, seed + rounds):
                tally[_round(lab, launcher, inputs, lengths, own_seed)] += 1
    finally:
        testbed.down(drop_data=True)
    outcomes = list(dict.fromkeys([*_SOUND, *(outcome for _, outcome in tally)]))
    table = Table("fault", *outcomes)
    for fault in sorted({fault for fault, _ in tally}):
        table.add_row(fault, *(str(tally[fault, outcome]) for outcome in outcomes))
    Console().print(table)
    return int(len(outcomes) > len(_SOUND))


def _round(
    lab: Lab, launcher: Launcher, inputs: dict[str, Data], lengths: dict[str, float], seed: int
) -> tuple[str, str]:
    random = Random(seed)
    app, fault, node = random.choice(list(_JOBS)), random.choice(_FAULTS), random.choice(lab.hosts)
    retries = random.random() < 0.25
    output = f"hdfs:///chaos/{seed}"
    command = ["mpiloc", app, inputs[app].url, "-o", output, "--no-progress", f"--shuffle-dir={lab.folder}"]
    command += [f"--pattern={MOTIF}"] * (app == "protein") + ["--retries=2"] * retries
    for choices in (
        ["--no-steal", "--no-direct"],
        ["--placement=optimal", "--placement=blind"],
        ["--shuffle=mpi", "--shuffle=indexed"],
        ["--memory=1GiB", "--memory=8MiB"],
    ):
        command.append(random.choice(choices))
    messages = io.BytesIO()
    with ThreadPoolExecutor(1) as pool:
        line = f"timeout -k 5 {HANG_SECONDS} {shlex.join(command)}"
        job = pool.submit(launcher.run, line, stdout=messages, stderr=messages)
        delay = random.uniform(0.1, 0.9) * lengths[app]
        with suppress(TimeoutError):
            job.result(delay)
        with fault(lab.testbed, node):
            struck, too_late = time.monotonic(), job.done()
            status = job.result()
            seconds = time.monotonic() - struck
            text = messages.getvalue().decode(errors="replace")
            # A rank that is cut off while it starts cannot learn of the job's end until its network is back.
            strays = "ssh has lost" not in text and _has_strays(lab.testbed)
    faults.await_health(lab.testbed)
    strays = strays or _has_strays(lab.testbed)
    must_finish = fault in _FAULTS[:2] or (retries and fault in _FAULTS[:4])
    found = lab.answer_of("python", lab.program("files"), "digest", output, DIGESTS[app])
    expected = inputs[app].answers[MOTIF if app == "protein" else app]
    if status == 0:
        outcome = "WRONG ANSWER" if found != expected else TOO_LATE if too_late else EXACT
    else:
        problems = {
            "HANG": seconds > HANG_SECONDS - 10,
            "GAVE UP": must_finish,
            "SLOW FAILURE": seconds > FAIL_WITHIN_SECONDS * (3 if retries else 1),
            # A job that fails just after its commit leaves a whole output.
            "PARTIAL OUTPUT": found not in (None, expected),
            "UNCLEAR": "Traceback" in text or not any(cause in text for cause in (node, "NameNode", "safe mode")),
        }
        outcome = next((name for name, present in problems.items() if present), FAILED)
    outcome = "STRAY RANK" if strays else outcome
    name = getattr(fault, "__name__", "").replace("_", " ")
    what = f"{app}{' with retries' * retries}, {name} ({node}) at {delay:.1f} s"
    console.print(f"seed {seed}: {what}: {outcome} {seconds:.0f} s later")
    if outcome not in _SOUND:
        console.print(f"{shlex.join(command)}\n{text[-3000:]}")
    return name, outcome


def _has_strays(testbed: Testbed) -> bool:
    deadline = time.monotonic() + FAIL_WITHIN_SECONDS
    while faults.stray_ranks(testbed):
        if time.monotonic() > deadline:
            return True
        time.sleep(1)
    return False
