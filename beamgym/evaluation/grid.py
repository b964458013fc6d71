"""Carries out the runs of a grid. Each is saved as it finishes, under a name made of all that it depends on."""

import functools
import os
import time
from collections import Counter
from collections.abc import Sequence
from contextlib import closing, suppress
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any, NamedTuple

from beamgym import agents, checks, registry
from beamgym.agent_errors import AgentError
from beamgym.describing import assignments, describe, digest
from beamgym.evaluation import folder as stored
from beamgym.evaluation import workers
from beamgym.evaluation.comparison import Comparison
from beamgym.evaluation.opening import is_code, is_saved, name_of, opened_agent
from beamgym.evaluation.result import Failure, Result
from beamgym.evaluation.runs import Run
from beamgym.evaluation.spec import RunSpec
from beamgym.evaluation.trial import Trial, spec_of
from beamgym.games.rules import Rules
from beamgym.games.scoring import Budget
from beamgym.games.setting import forget_tables
from beamgym.scenarios.protocol import ScenarioHooks
from beamgym.storage import FilePath


class Progress:
    """Hears how a grid is going. Override what you want to show."""

    def loaded(self, title: str, notes: Sequence[str]) -> None: ...
    def planned(self, runs: int) -> None: ...
    def finished(self, outcome: Result | str, reused: bool) -> None:
        """`outcome` is a result, or why an agent failed."""


class _Stage(NamedTuple):
    """What planning keeps of a loaded environment."""

    spec: RunSpec
    rules: Rules
    references: list[str]
    code_id: str  # a digest of beamgym and its libraries,
    table_id: str  # of the test's table with what the scenario says of it,
    fit_table_id: str  # and of the fit's table
    registrations: list[registry.Registration]
    has_users_metrics: bool


class _Planned(NamedTuple):
    run: Run
    spec: RunSpec
    budget: Budget
    stage: _Stage
    agent_id: str

    @property
    def id(self) -> str:
        fit_table_id = None if self.spec.is_reference else self.stage.fit_table_id
        return digest(repr([asdict(self.spec), self.stage.code_id, self.stage.table_id, fit_table_id, self.agent_id]))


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
    progress.planned(len(planned))
    outcomes: dict[str, Result | str] = {}
    for plan_id, plan in planned.items():
        runs_users_code = plan.stage.has_users_metrics or (plan.run.agent is not None and is_code(plan.run.agent))
        if folder is not None and (resume or not runs_users_code) and (result := _latest(folder, plan_id)):
            outcomes[plan_id] = result
            progress.finished(result, reused=True)
    waiting = [plan for plan_id, plan in planned.items() if plan_id not in outcomes]
    calls = [functools.partial(_carry_out, plan, Path.cwd()) for plan in waiting]
    with closing(workers.carried_out(calls, jobs, cluster)) as finishing:
        for plan_id, outcome in finishing:
            if isinstance(outcome, Result):
                outcome.run_id = f"{plan_id}-{time.time_ns():x}"
                if folder is not None:
                    stored.write_run(outcome, folder)
            outcomes[plan_id] = outcome
            progress.finished(outcome, reused=False)
    return _comparison(planned, outcomes)


def _plan(runs: Sequence[Run], progress: Progress) -> dict[str, _Planned]:
    """Check every run before any starts, add the references, and name each by all that it depends on."""
    for run in {(run.name, id(run.agent), id(run.agent_options)): run for run in runs}.values():
        if not is_code(run.agent):  # a misspelt name or option, or a damaged file, is found by opening it
            with opened_agent(run.name, run.agent, run.agent_options):
                pass
    planned: dict[str, _Planned] = {}
    stages: dict[str, _Stage] = {}
    for run in runs:
        # All budgets and seeds share one loading, and all budgets share their references.
        options = {option: value for option, value in run.options.items() if option != "probes"}
        loading = repr((id(run.env), describe([options, run.fit_options]), run.episodes, run.online, run.case))
        if loading not in stages:
            trial = run.loaded or Trial(replace(run, options=options))
            stages[loading] = _stage(trial)
            progress.loaded(trial.spec.title(), trial.setting.table.notes)
        stage = stages[loading]
        bare = replace(run, agent=None, options=options, agent_options={}, fit_options={}, survey_size=None)
        for each in (*(replace(bare, name=name) for name in stage.references), run):
            plan = _planned(each, stage)
            first = planned.setdefault(plan.id, plan).run
            if not isinstance(each.agent, str | os.PathLike) and first.agent is not each.agent:
                raise ValueError(f"two agents are named {each.name!r}: pass a dict that gives each a name of its own")
    return planned


def _planned(run: Run, stage: _Stage) -> _Planned:
    budget = {option: value for option, value in run.options.items() if option == "probes"}
    checks.known(f"{stage.spec.scenario} option", budget, stage.spec.options)
    rules = replace(stage.rules, **budget)
    seed = checks.integer("seed", run.seed, 0, 2**32 - 1)
    spec = replace(
        stage.spec, seed=seed, options=stage.spec.options | {option: describe(rules.probes) for option in budget}
    )
    return _Planned(run, spec_of(run, spec), Budget.of(rules.rounds), stage, _agent_id(run.agent))


def _stage(trial: Trial) -> _Stage:
    setting = trial.setting
    scenario = ScenarioHooks(setting.scenario)
    return _Stage(
        spec=trial.spec,
        rules=setting.rules,
        references=setting.kind.references(setting.table),
        code_id=_code_digest(),
        table_id=digest(repr([setting.table.digest, setting.table.credit, scenario.headings])),
        fit_table_id=trial.fit_setting.table.digest,
        registrations=registry.outside_registrations(setting.name),
        has_users_metrics=scenario.metrics is not None and not scenario.metrics.__module__.startswith("beamgym."),
    )


def _agent_id(agent: Any) -> str:
    if agent is None:
        return ""
    return digest(Path(agent).expanduser().read_bytes()) if is_saved(agent) else name_of(agent)


@functools.cache
def _code_digest() -> str:
    folders = (Path(registry.__file__).parent, Path(agents.__file__).parent)
    sources = {path.read_bytes() for folder in folders for path in folder.rglob("*.py")}
    return digest(repr(stored.versions()), b"".join(sorted(sources)))


def _latest(folder: Path, plan_id: str) -> Result | None:
    for path in sorted(folder.glob(f"runs/{plan_id}-*.npz"), reverse=True)[:1]:
        with suppress(ValueError):  # a damaged run is done again
            return stored.read_run(folder, path.stem)
    return None


def _carry_out(plan: _Planned, working_folder: Path) -> tuple[str, Result | str]:
    run = plan.run
    try:
        if run.loaded:
            return plan.id, run.loaded.score(run)
        trial = _loaded_again(plan, working_folder)
        with workers.one_thread(_may_use_torch(run)):
            result = trial.score(run)
    except AgentError as error:
        return plan.id, str(error)
    if _agent_id(run.agent) != plan.agent_id:
        return plan.id, f"agent {run.name!r} was replaced while the grid ran: run it again"
    return plan.id, replace(result, fitted_agent=None)


def _loaded_again(plan: _Planned, working_folder: Path) -> Trial:
    """The run's environment in this process, which must be the one that was planned."""
    with suppress(OSError):  # so that relative paths mean the same on a worker that shares the disk
        os.chdir(working_folder)
    for registration in plan.stage.registrations:
        registry.register(*registration)
    trial = Trial(plan.run)
    forget_tables(but_those_of=trial.setting.scenario)
    stage = _stage(trial)
    if stage.code_id != plan.stage.code_id:
        raise ValueError("a worker has another beamgym, or other libraries, than this process: install the same")
    if plan._replace(spec=spec_of(plan.run, trial.spec), stage=stage).id != plan.id:
        raise ValueError(
            f"{plan.spec.title()} is not as it was when the grid began: "
            "a file has changed since, or the scenario draws its users without a seed"
        )
    return trial


def _may_use_torch(run: Run) -> bool:
    """Built-in agents need it only to be fitted, and importing it takes seconds."""
    if run.agent is None or is_saved(run.agent):
        return False
    if is_code(run.agent):
        return True
    return "device" in agents.default_options(run.agent) and not agents.make(run.agent, **run.agent_options).fitted


def _comparison(planned: dict[str, _Planned], outcomes: dict[str, Result | str]) -> Comparison:
    """Failures go by the agent's name, with what tells the run apart if the agent has several."""
    runs_of = Counter(plan.run.name for plan in planned.values())
    comparison = Comparison([])
    for plan_id, (run, spec, budget, _, _) in planned.items():
        outcome = outcomes[plan_id]
        if isinstance(outcome, Result):
            comparison.results.append(outcome)
            continue
        comparison.failed_runs.append(Failure(spec, budget, outcome))
        if runs_of[run.name] == 1:
            comparison.failures[run.name] = outcome
            continue
        own = {"probes": run.options.get("probes"), "seed": run.seed, "survey_size": run.survey_size}
        given = {option: value for option, value in own.items() if value is not None}
        fitted = [f"fit {each}" for each in assignments(run.fit_options)]
        where = ", ".join([spec.title(), *assignments(given), *fitted])
        if f"{run.name} ({where})" in comparison.failures:
            where += f", run {plan_id[:8]}"
        comparison.failures[f"{run.name} ({where})"] = f"{where}: {outcome}"
    return comparison
