"""Runs experiments, and writes their report."""

import sys
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path

from rich.progress import BarColumn, MofNCompleteColumn, Progress, TimeElapsedColumn

from deploy import CHECKOUT, links
from deploy.bench.experiments import DEFAULT, EXPERIMENTS
from deploy.bench.lab import Lab
from deploy.bench.ledger import Ledger
from deploy.bench.model import Experiment
from deploy.bench.profiles import Profile
from deploy.bench.report import print_claims, print_placements, write_report
from deploy.inventory import Inventory, InventoryLauncher
from deploy.launcher import INTERRUPTED, Launcher, TestbedLauncher
from deploy.testbed import Testbed, console


def run_suite(names: Sequence[str], profile: Profile, inventory: Path | None) -> None:
    if list(names) == ["all"]:
        names = [name for name in EXPERIMENTS if not name.startswith("peers-")]
    if unknown := set(names) - EXPERIMENTS.keys():
        sys.exit(f"There is no experiment {min(unknown)}: choose from {', '.join(EXPERIMENTS)}.")
    chosen = [EXPERIMENTS[name] for name in names or (["locality"] if profile.placement else DEFAULT)]
    if inventory and (left_out := [each.name for each in chosen if each.needs_testbed]):
        console.print(f"Left out, since they need the testbed's containers: {', '.join(left_out)}")
        chosen = [each for each in chosen if not each.needs_testbed]
    if not chosen:
        sys.exit("No experiment is left.")
    with_planner = [each for each in chosen if profile.placement and each.name in ("locality", "links")]
    if profile.placement and not with_planner:
        sys.exit("PLACEMENT= counts only in the experiments locality and links.")
    parts = [
        profile.name,
        *([f"x{profile.scale:g}"] if profile.scale != 1 else []),
        *([inventory.stem] if inventory else []),
    ]
    ledger = Ledger.load(CHECKOUT / "work/bench" / "-".join(parts))
    # The planner may have been edited since.
    for group in (group for each in with_planner for group in ledger.experiments.get(each.name, {}).values()):
        group.pop(profile.placement, None)
    try:
        for secure in dict.fromkeys(sorted(each.needs_kerberos for each in chosen)):
            _measure_all([each for each in chosen if each.needs_kerberos == secure], profile, inventory, ledger)
    except KeyboardInterrupt:
        console.print("Stopped. The same command goes on from here." if profile.whole_matrix else "Stopped.")
        sys.exit(INTERRUPTED)
    ledger.write_csv()
    print_claims(ledger, chosen)
    for experiment in with_planner:
        print_placements(ledger, experiment)
    console.print(f"The report, beside its JSON and CSV: {write_report(ledger, profile, on_testbed=not inventory)}")


def _measure_all(chosen: Sequence[Experiment], profile: Profile, inventory: Path | None, ledger: Ledger) -> None:
    with ExitStack() as stack:
        lab = _open_lab(stack, profile, inventory, ledger, chosen)
        lab.check_disk()
        lab.check_placement()
        if any(each.needs_peers for each in chosen):
            stack.enter_context(lab.testbed.with_peers())
        ledger.machine = lab.answer_of("python", lab.program("files"), "machine") + f"; {len(lab.hosts)} nodes"
        for experiment in chosen:
            if not profile.whole_matrix:
                ledger.experiments.pop(experiment.name, None)
            measure_in_turns(experiment, lab, ledger)


def _open_lab(
    stack: ExitStack, profile: Profile, inventory: Path | None, ledger: Ledger, chosen: Sequence[Experiment]
) -> Lab:
    if inventory:
        launcher: Launcher = stack.enter_context(InventoryLauncher(Inventory.load(inventory)))
        return Lab(launcher, None, profile, ledger)
    before = Testbed()
    testbed = Testbed(chosen[0].needs_kerberos, before.has_pfs or any(each.needs_pfs for each in chosen))
    if (before.is_secure, before.has_pfs) != (testbed.is_secure, testbed.has_pfs):
        stack.callback(before.up)
    testbed.up()
    lab = Lab(stack.enter_context(TestbedLauncher(testbed)), testbed, profile, ledger)
    stack.callback(lab.shape, "")
    stack.callback(links.shape_storage, testbed)
    return lab


def measure_in_turns(experiment: Experiment, lab: Lab, ledger: Ledger) -> None:
    """Each round runs every cell once, and every other one backward, so that a drift touches them all alike."""
    cells = list(experiment.cells(lab))
    wanted = [lab.profile.runs if lab.profile.whole_matrix else cell.runs or lab.profile.runs for cell in cells]
    turns = [
        (turn, cell, runs)
        for turn in range(max(wanted))
        for cell, count in [*zip(cells, wanted, strict=True)][:: -1 if turn % 2 else 1]
        if len(runs := ledger.runs(experiment.name, cell.group, cell.series)) <= turn < count
    ]
    columns = (f"{experiment.name:12}", BarColumn(), MofNCompleteColumn(), TimeElapsedColumn(), "{task.description}")
    with Progress(*columns, console=console, refresh_per_second=1) as progress:
        task = progress.add_task("", total=sum(wanted), completed=sum(wanted) - len(turns))
        staged_for = 0
        for turn, cell, runs in turns:
            if experiment.restages and turn != staged_for:
                lab.drop_replicated()
                staged_for = turn
            progress.update(task, description=f"{cell.group}: {cell.series}")
            runs.append(cell.measure())
            ledger.save()
            progress.update(task, advance=1, description="")
    lab.shape("")
