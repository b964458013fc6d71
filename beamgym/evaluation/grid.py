"""Carries out the runs of a grid. Each is saved as it finishes, under a name made of all that it depends on."""

import functools
import os
import time
from collections import Counter
from collections.abc import Sequence
from contextlib import closing, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from beamgym import agents, checks, registry
from beamgym.describing import assignments, describe, digest
from beamgym.evaluation import workers
from beamgym.evaluation.fitting import unshared
from beamgym.evaluation.players import AgentError, is_code, is_saved, name_of
from beamgym.evaluation.results import Comparison, Result
from beamgym.evaluation.runs import Run, check_before_running
from beamgym.evaluation.trial import Trial
from beamgym.games.rules import checked_probes
from beamgym.games.setting import forget_tables
from beamgym.report import folder as stored
from beamgym.storage import FilePath


class Progress:
    """Hears how a grid is going. Override what you want to show."""

    def loaded(self, title: str, notes: Sequence[str]) -> None: ...
    def planned(self, runs: int) -> None: ...
    def finished(self, outcome: Result | str, reused: bool) -> None:
        """`outcome` is a result, or why an agent failed."""


class _Stage(NamedTuple):
    """What planning keeps of a loaded environment."""

    title: str
    references: list[str]
    contents: tuple[str, ...]  # digests of beamgym, of the test's table and of the fit's
    registrations: list[registry.Registration]
    has_users_metrics: bool


class _Planned(NamedTuple):
    run: Run  # a reference has no agent
    stage: _Stage
    agent_contents: str


def run_grid(
    runs: Sequence[Run],
    folder: FilePath | None = None,
    *,
    jobs: int = 1,
    cluster: str | None = None,
    resume: bool = False,
    progress: Progress | None = None,
) -> Comparison:
    """Carry out runs, and their reference rows.

    Args:
        runs: From `grid`.
        folder: Each run is saved here as it finishes. The saved run of a built-in or a saved agent is reused if the
            options, the data, the agent's file, beamgym and its main libraries are all the same.
        jobs: How many runs go on at a time, each in a process of its own.
        cluster: The address of a Dask scheduler to run on instead.
        resume: Reuse the saved runs of your own code too. That is your word that nothing behind them has changed.
        progress: Hears of each run as it finishes.

    Returns:
        The results. Call its `save` for the report.

    Example:
        >>> runs = beamgym.grid("cell", ["dft"], {"probes": [4, 8]}, episodes=20)
        >>> [(result.agent, result.probes) for result in beamgym.run_grid(runs)]
        [('exhaustive', 64), ('egc', 0), ('dft', 4), ('dft', 8)]
    """
    checks.integer("jobs", jobs)
    progress = progress or Progress()
    folder = None if folder is None else Path(folder).expanduser().absolute()
    planned = _plan(runs, progress)
    if folder is not None:
        stored.claim(folder)
    if jobs > 1 or cluster:
        forget_tables()
        workers.return_memory()
    progress.planned(len(planned))
    outcomes: dict[str, Result | str] = {}
    for plan_id, (run, stage, _) in planned.items():
        runs_users_code = stage.has_users_metrics or (run.agent is not None and is_code(run.agent))
        if folder is not None and (resume or not runs_users_code) and (result := _latest(folder, plan_id)):
            outcomes[plan_id] = result
            progress.finished(result, reused=True)
    calls = [functools.partial(_carry_out, *each, Path.cwd()) for each in planned.items() if each[0] not in outcomes]
    with closing(workers.carried_out(calls, jobs, cluster)) as finishing:  # type: ignore[type-var]
        for plan_id, outcome in finishing:
            if isinstance(outcome, Result):
                outcome.run_id = f"{plan_id}-{time.time_ns():x}"
                if folder is not None:
                    stored.write_run(outcome, folder)
            outcomes[plan_id] = outcome
            progress.finished(outcome, reused=False)
    results = [outcome for plan_id in planned if isinstance(outcome := outcomes[plan_id], Result)]
    return Comparison(results, _failures(planned, outcomes))


def _plan(runs: Sequence[Run], progress: Progress) -> dict[str, _Planned]:
    """Check every run before any starts, add the references, and name each by all that it depends on."""
    for run in {(run.name, id(run.agent), id(run.agent_options)): run for run in runs}.values():
        check_before_running(run.name, run.agent, run.agent_options)
    planned: dict[str, _Planned] = {}
    stages: dict[str, _Stage] = {}
    for run in runs:
        checked_probes("probes", run.options.get("probes", 1))
        checks.integer("seed", run.seed, 0, 2**32 - 1)
        options = {option: value for option, value in run.options.items() if option != "probes"}
        loading = repr((id(run.env), describe([options, run.fit_options]), run.episodes, run.online))
        if loading not in stages:
            trial = run.trial()
            stages[loading] = _stage(trial)
            progress.loaded(trial.title, trial.setting.table.notes)
        stage = stages[loading]
        bare = replace(run, agent=None, options=options, agent_options={}, fit_options={}, survey_size=None)
        for each in (*(replace(bare, name=name) for name in stage.references), run):
            plan = _Planned(each, stage, _agent_contents(each.agent))
            settings = [each.options, each.agent_options, each.fit_options, each.episodes, each.seed, each.survey_size]
            contents = stage.contents[: 2 if each.agent is None else 3]
            plan_id = digest(repr([stage.title, contents, each.name, plan.agent_contents, describe(settings)]))
            first = planned.setdefault(plan_id, plan).run
            if not isinstance(each.agent, str | os.PathLike) and first.agent is not each.agent:
                raise ValueError(f"two agents are named {each.name!r}: pass a dict that gives each a name of its own")
    return planned


def _stage(trial: Trial) -> _Stage:
    setting = trial.setting
    contents = (_code_digest(), setting.table.digest, trial.fit_setting.table.digest)
    metrics = getattr(setting.scenario, "metrics", None)
    has_users_metrics = metrics is not None and not metrics.__module__.startswith("beamgym.")
    registrations = registry.outside_registrations(setting.name)
    return _Stage(trial.title, trial.reference_names(), contents, registrations, has_users_metrics)


def _agent_contents(agent: Any) -> str:
    return digest(Path(agent).expanduser().read_bytes()) if is_saved(agent) else name_of(agent)


@functools.cache
def _code_digest() -> str:
    folders = (Path(registry.__file__).parent, Path(agents.__file__).parent)
    sources = {path.read_bytes() for folder in folders for path in folder.rglob("*.py")}
    return digest(repr(stored.versions()), b"".join(sorted(sources)))


def _latest(folder: Path, plan_id: str) -> Result | None:
    for path in sorted(folder.glob(f"runs/{plan_id}-*.npz"), reverse=True)[:1]:
        with suppress(ValueError):  # a damaged run is done again
            return stored.read_run(folder, path.stem, Result)
    return None


def _carry_out(plan_id: str, plan: _Planned, working_folder: Path) -> tuple[str, Result | str]:
    run, stage, agent_contents = plan
    with suppress(OSError):  # so that relative paths mean the same on a worker that shares the disk
        os.chdir(working_folder)
    for registration in stage.registrations:
        registry.register(*registration)
    trial = run.trial()
    forget_tables(but_those_of=trial.setting.scenario)
    workers.return_memory()
    if _code_digest() != stage.contents[0]:
        raise ValueError("a worker has another beamgym, or other libraries, than this process: install the same")
    if trial.setting.table.digest != stage.contents[1] or (
        run.agent is not None and trial.fit_setting.table.digest != stage.contents[2]
    ):
        raise ValueError(
            f"the users of {stage.title} are not those that the grid began with: "
            "a file has changed since, or the scenario draws them without a seed"
        )
    if run.agent is None:
        with workers.one_thread(False):
            return plan_id, trial.reference(run.name)
    uses_torch = is_code(run.agent) or (not is_saved(run.agent) and "device" in agents.default_options(run.agent))
    try:
        with workers.one_thread(uses_torch):
            result = trial.score(run.name, unshared(run.name, run.agent, run.online), run.agent_options)
    except AgentError as error:
        return plan_id, str(error)
    if _agent_contents(run.agent) != agent_contents:
        return plan_id, f"agent {run.name!r} was replaced while the grid ran: run it again"
    return plan_id, result


def _failures(planned: dict[str, _Planned], outcomes: dict[str, Result | str]) -> dict[str, str]:
    """By the agent's name, with what tells the run apart if the agent has several."""
    runs_of = Counter(plan.run.name for plan in planned.values())
    failures: dict[str, str] = {}
    for plan_id, (run, stage, _) in planned.items():
        if isinstance(reason := outcomes[plan_id], str) and runs_of[run.name] == 1:
            failures[run.name] = reason
        elif isinstance(reason, str):
            own = {"probes": run.options.get("probes"), "seed": run.seed, "survey_size": run.survey_size}
            given = {option: value for option, value in own.items() if value is not None}
            fitted = [f"fit {each}" for each in assignments(run.fit_options)]
            where = ", ".join([stage.title, *assignments(given), *fitted])
            where += f", run {plan_id[:8]}" * (f"{run.name} ({where})" in failures)
            failures[f"{run.name} ({where})"] = f"{where}: {reason}"
    return failures
