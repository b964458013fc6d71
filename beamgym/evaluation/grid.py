"""A grid of runs, on one core, several or a Dask cluster. Each run is saved as it finishes, and reused if fresh."""

import ctypes
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import BrokenExecutor
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import asdict, dataclass, field, replace
from itertools import product
from pathlib import Path
from typing import Any

import joblib
from joblib.externals.loky import get_reusable_executor
from threadpoolctl import threadpool_limits

from beamgym import agents as built_in
from beamgym import checks
from beamgym.envs.setting import describe, forget_scenarios, rounds_of
from beamgym.evaluation import fitting, freshness
from beamgym.evaluation.players import AgentError
from beamgym.evaluation.results import REFERENCES, Comparison, Result, read_run, read_summary, write_run
from beamgym.evaluation.trial import Trial
from beamgym.storage import FilePath

Values = Mapping[str, Sequence[Any]]


@dataclass(frozen=True)
class Run:
    """One agent on one environment. `agent` is text, as on the command line, so that any worker can make it."""

    env: str
    agent: str
    options: dict[str, Any] = field(default_factory=dict)
    agent_options: dict[str, Any] = field(default_factory=dict)
    fit_options: dict[str, Any] = field(default_factory=dict)
    episodes: int | None = None
    seed: int = 0
    survey_size: int | None = None

    @property
    def name(self) -> str:
        return " ".join([self.agent, *(f"{option}={value}" for option, value in self.agent_options.items())])

    def trial(self) -> Trial:
        return Trial(self.env, self.options, self.fit_options, self.episodes, self.seed, self.survey_size)


def grid(
    env: str,
    agents: Sequence[str],
    options: Values | None = None,
    *,
    agent_options: Mapping[str, Values] | None = None,
    fit_options: Values | None = None,
    seeds: Sequence[int] = (0,),
    episodes: int | None = None,
    survey_size: int | None = None,
) -> list[Run]:
    """Every combination. Each option maps to a list of its values, as in `{"probes": [8, [16, 16]]}`."""
    return [
        Run(env, agent, chosen, own, fitted, episodes, seed, survey_size)
        for chosen, fitted, seed, agent in product(_combinations(options), _combinations(fit_options), seeds, agents)
        for own in _combinations((agent_options or {}).get(agent))
    ]


class Progress:
    """Hears how a grid is going. Override what you want to show."""

    def loaded(self, title: str, notes: Sequence[str]) -> None: ...
    def planned(self, runs: int) -> None: ...
    def finished(self, outcome: Result | str, reused: bool) -> None:
        """`outcome` is a result, or why an agent failed."""


def run_grid(
    runs: Sequence[Run],
    folder: FilePath | None = None,
    *,
    jobs: int = 1,
    cluster: str | None = None,
    progress: Progress | None = None,
) -> Comparison:
    """Carry out `runs` and their reference rows. `cluster` is the address of a Dask scheduler."""
    checks.integer("jobs", jobs)
    progress = progress or Progress()
    folder = None if folder is None else Path(folder).expanduser()
    planned = _plan(runs, progress)
    if folder is not None:
        _claim(folder)
    if jobs > 1 or cluster:
        forget_scenarios()
        _return_memory()
    progress.planned(len(planned))
    outcomes: dict[str, Result | str] = {}
    for run_id in planned:
        if folder is not None and (stored := _if_fresh(folder, run_id)):
            outcomes[run_id] = stored
            progress.finished(stored, reused=True)
    calls = [
        joblib.delayed(_carry_out)(run_id, run, Path.cwd()) for run_id, run in planned.items() if run_id not in outcomes
    ]
    with _workers(min(jobs, max(len(calls), 1)), cluster) as parallel:
        for run_id, outcome in parallel(calls):
            if folder is not None and isinstance(outcome, Result):
                write_run(outcome, folder)
            outcomes[run_id] = outcome
            progress.finished(outcome, reused=False)
    failures = {run.name: text for run_id, run in planned.items() if isinstance(text := outcomes[run_id], str)}
    return Comparison([result for run_id in planned if isinstance(result := outcomes[run_id], Result)], failures)


def _combinations(values: Values | None) -> list[dict[str, Any]]:
    for option, choices in (values or {}).items():
        if not isinstance(choices, list | tuple) or not choices:
            raise ValueError(f"a grid takes a list of values for each option: write {option!r}: [{choices!r}]")
    return [dict(zip(values or {}, chosen, strict=True)) for chosen in product(*(values or {}).values())]


def _plan(runs: Sequence[Run], progress: Progress) -> dict[str, Run]:
    """Check every run before any starts, add the references, and name each by all that it depends on."""
    for run in {
        run.name: run for run in runs if run.agent not in REFERENCES and not fitting.is_code(run.agent)
    }.values():
        fitting.resolve(run.agent, run.agent_options)
    planned: dict[str, Run] = {}
    scenarios: dict[str, tuple[list[str], list[str]]] = {}
    for run in runs:
        bare = replace(run, agent="", agent_options={}, options={o: v for o, v in run.options.items() if o != "probes"})
        if (scenario := joblib.hash(bare)) not in scenarios:
            trial = run.trial()
            scenarios[scenario] = (
                trial.reference_names(),
                [freshness.data_digest(s) for s in dict.fromkeys((trial.setting, trial.fit_setting))],
            )
            progress.loaded(trial.title, trial.setting.table.notes)
        rounds_of(run.options.get("probes", 1))
        references, data = scenarios[scenario]
        for each in (*(replace(bare, agent=name) for name in references), *([] if run.agent in references else [run])):
            described = {
                name: {o: describe(v) for o, v in sorted(value.items())} if isinstance(value, dict) else value
                for name, value in asdict(each).items()
            }
            planned[joblib.hash(repr([freshness.code_digest(), data, described]))] = each
    return planned


def _claim(folder: Path) -> None:
    """Fail now, not after the runs, if the folder cannot be written or holds someone else's results.json."""
    if (folder / "results.json").exists():
        read_summary(folder)
    (folder / "runs").mkdir(parents=True, exist_ok=True)
    if not os.access(folder / "runs", os.W_OK):
        raise ValueError(f"cannot write to {folder}: choose another folder")


def _if_fresh(folder: Path, plan_id: str) -> Result | None:
    for path in sorted(folder.glob(f"runs/{plan_id}-*.npz")):
        with suppress(ValueError):  # a damaged run is done again
            result = read_run(folder, path.stem)
            if all(freshness.file_digest(file) == digest for file, digest in result.agent_files.items()):
                return result
    return None


def _carry_out(plan_id: str, run: Run, working_folder: Path) -> tuple[str, Result | str]:
    with suppress(OSError):  # so that relative paths mean the same on a worker that shares the disk
        os.chdir(working_folder)
    _return_memory()
    trial, files = run.trial(), {}
    with _one_thread(run.agent):
        try:
            if run.agent in REFERENCES:
                result = trial.reference(run.agent)
            else:
                with freshness.files_behind(run.agent) as files:
                    result = trial.score(run.name, run.agent, run.agent_options)
        except AgentError as error:
            return plan_id, str(error)
    # The agent's files are in the name, so the result of an earlier version of it is kept.
    result.row |= {"agent_files": files, "run_id": f"{plan_id}-{joblib.hash(repr(sorted(files.items())))[:8]}"}
    return plan_id, result


def _return_memory() -> None:
    """glibc keeps what earlier runs freed, about 100 MB a process."""
    with suppress(AttributeError, OSError, TypeError):  # other C libraries lack this
        ctypes.CDLL(None).malloc_trim(0)


@contextmanager
def _one_thread(agent: str) -> Iterator[None]:
    """With one thread, sums run in one order, so results do not depend on the number of jobs."""
    with ExitStack() as stack:
        if fitting.is_code(agent) or (agent in built_in.BUILT_IN and "device" in built_in.default_options(agent)):
            import torch  # only here, because it takes hundreds of megabytes in each worker

            stack.callback(torch.set_num_threads, torch.get_num_threads())
            torch.set_num_threads(1)
        stack.enter_context(threadpool_limits(1))
        yield


@contextmanager
def _workers(jobs: int, cluster: str | None) -> Iterator[Callable[[Any], Any]]:
    with ExitStack() as stack:
        if cluster is not None:
            try:
                from distributed import Client
            except ImportError as error:
                raise ValueError(
                    'a cluster needs Dask: run pip install ".[cluster]" in your clone of beamgym'
                ) from error
            stack.enter_context(Client(cluster, timeout=10))
            stack.enter_context(joblib.parallel_config("dask"))
        elif jobs > 1:  # idle workers would keep their memory, and old versions of the agents' modules
            stack.callback(lambda: get_reusable_executor(reuse=True).shutdown(kill_workers=True))
        try:
            yield joblib.Parallel(
                -1 if cluster else jobs, return_as="generator_unordered", batch_size=1, pre_dispatch="all"
            )
        except BrokenExecutor as error:
            raise ChildProcessError("a worker died: finished runs are saved, so run the same command again") from error
