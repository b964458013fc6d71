"""Shows a grid's rows as they finish."""

from collections.abc import Sequence

import rich.progress

from beamgym.cli.parsing import note
from beamgym.evaluation.grid import Progress
from beamgym.evaluation.results import Result


class Watcher(Progress):
    def __init__(self, bar: rich.progress.Progress) -> None:
        self._bar, self._task = bar, bar.add_task("evaluating", total=None)
        self._titles: set[str] = set()
        self._done = self._runs = 0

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
            probes = f" with {outcome.schedule} probes" if outcome.probes else ""
            earlier = " (saved earlier)" if reused else ""
            outcome = f"{outcome.scenario}: {outcome.agent}{probes}, gap {outcome.mean_gap_db:.2f} dB{earlier}"
        note(f"[{self._done}/{self._runs}] {outcome}")
