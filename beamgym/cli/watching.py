"""Runs a grid for a command: shows its rows as they finish, and then its table."""

import shlex
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import click
import rich.progress

from beamgym import checks
from beamgym.cli.parsing import note, progress_bar
from beamgym.evaluation.comparison import Comparison
from beamgym.evaluation.grid import Progress, run_grid
from beamgym.evaluation.result import Result
from beamgym.evaluation.runs import Run
from beamgym.games.kinds import KINDS


def watched(
    runs: Sequence[Run], folder: Path, baseline: str | None, jobs: int, cluster: str | None, resume: bool
) -> Comparison:
    if baseline is not None:
        references = [kind.scoring.yardstick[0] for kind in KINDS.values()]
        checks.known("baseline", [baseline], dict.fromkeys([*(run.name for run in runs), *references]))
    with progress_bar() as bar:
        comparison = run_grid(runs, folder, jobs=jobs, cluster=cluster, resume=resume, progress=Watcher(bar))
    return replace(comparison, baseline=baseline)


def report(comparison: Comparison, text: str, folder: Path, arguments: list[str]) -> int:
    """Returns the command's exit status."""
    click.echo(f"\n{text}")
    comparison.save(folder, shlex.join(["beamgym", *arguments]))
    click.echo(f"\nWrote {folder / 'report.html'} and {folder / 'results.json'}")
    return 1 if comparison.failures else 0


class Watcher(Progress):
    def __init__(self, bar: rich.progress.Progress) -> None:
        self._bar = bar
        self._task = bar.add_task("evaluating", total=None)
        self._titles: set[str] = set()
        self._done = 0
        self._runs = 0

    def loaded(self, title: str, notes: Sequence[str]) -> None:
        if notes and title not in self._titles:
            note("\n  ".join([title, *notes]))
        self._titles.add(title)

    def planned(self, runs: int) -> None:
        self._runs = runs
        self._bar.update(self._task, total=runs)

    def finished(self, outcome: Result | str, reused: bool) -> None:
        self._done += 1
        self._bar.advance(self._task)
        if not isinstance(outcome, str):
            probes = f" with {outcome.budget.schedule} probes" if outcome.budget.probes else ""
            figure = f"{outcome.metric.name} {outcome.mean:.2f} {outcome.metric.unit}"
            earlier = " (saved earlier)" if reused else ""
            outcome = f"{outcome.title}: {outcome.spec.agent}{probes}, {figure}{earlier}"
        note(f"[{self._done}/{self._runs}] {outcome}")
