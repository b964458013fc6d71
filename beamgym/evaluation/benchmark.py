"""The benchmark: the named cases of cases.toml as one grid, and its results as one table."""

import tomllib
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from beamgym import checks
from beamgym.evaluation.comparison import Comparison
from beamgym.evaluation.grid import Progress, run_grid
from beamgym.evaluation.runs import Run, Values, by_name, grid
from beamgym.report import markdown, marked_pages
from beamgym.storage import FilePath

_FILE = tomllib.loads(Path(__file__).with_name("cases.toml").read_text(encoding="utf-8"))
CASES = {name: {"options": {}, "more_agents": [], **_FILE["usual"], **case} for name, case in _FILE["cases"].items()}


@dataclass(eq=False, repr=False)
class Benchmark(Comparison):
    """What `benchmark` returns: a `Comparison` that also has a table of agents by cases, saved as benchmark.md."""

    def markdown(self, intervals: bool = False, cases: Collection[str] = ()) -> str:
        """The means of agents by cases: as one table, or with `intervals` as a table for each kind of schedule.

        With `cases` it has only those, and is empty unless all of them were run.
        """
        if set(cases) - {result.spec.case for result in self}:
            return ""
        columns = []
        for section in self._tables():
            spec = section.rows[0].spec
            if spec.case in cases or not cases:
                title = CASES[spec.case]["title"].format(**spec.options) if spec.case in CASES else section.title
                columns.append(section._replace(title=title))
        return markdown.with_intervals(columns) if intervals else markdown.overview(columns)

    def write_into(self, path: FilePath) -> None:
        """Replace the lines between `<!-- benchmark -->` or `<!-- benchmark intervals -->` and `<!-- end -->`.

        A marker may name its cases, as in `<!-- benchmark of cell,uma -->`.
        """
        checks.known("case", marked_pages.named_cases(path), CASES)
        marked_pages.fill(path, self.markdown)

    def _write_report(self, folder: Path, summary: dict[str, Any]) -> None:
        super()._write_report(folder, summary)
        (folder / "benchmark.md").write_text(f"{self.markdown()}\n\n{self.markdown(True)}\n", encoding="utf-8")


def benchmark(
    agents: Mapping[str, Any] | Iterable[Any] = (),
    cases: Iterable[str] | None = None,
    folder: FilePath | None = None,
    *,
    baselines: Iterable[str] | None = None,
    agent_options: Mapping[Any, Values] | None = None,
    jobs: int = 1,
    cluster: str | None = None,
    resume: bool = False,
    progress: Progress | None = None,
) -> Benchmark:
    """Run the baselines, and your agents beside them, on cases whose options, seeds and budgets are fixed.

    Args:
        agents: Yours, as for `grid`. One that you have fitted enters only the cases that would have fitted it so.
        cases: Some of those in docs/results/benchmark.md, such as "surveyed" and "streets"; by default all.
        baselines: Some of those that the cases have, or "none" or an empty list; by default all.
        agent_options: Those of your agents, as for `grid`.
        folder, jobs, cluster, resume, progress: As for `run_grid`. With a folder, the baselines run only once.

    Returns:
        A `Comparison`, whose `markdown()` is the table of agents by cases. Call its `save` for the report.

    Example:
        >>> results = beamgym.benchmark({"Ours": "method.py:Net"}, ["cell"], "study", jobs=2)  # doctest: +SKIP
        >>> results.save("study")  # doctest: +SKIP
        >>> beamgym.benchmark(cases=["street"])  # doctest: +ELLIPSIS
        Traceback (most recent call last):
        beamgym.checks.UnknownName: unknown case 'street': did you mean 'streets'? ...
    """
    runs = benchmark_runs(agents, cases, agent_options, baselines)
    comparison = run_grid(runs, folder, jobs=jobs, cluster=cluster, resume=resume, progress=progress)
    return Benchmark(**vars(comparison))


def benchmark_runs(
    agents: Mapping[str, Any] | Iterable[Any],
    cases: Iterable[str] | None,
    agent_options: Mapping[Any, Values] | None,
    baselines: Iterable[str] | None = None,
) -> list[Run]:
    own = by_name(agents)
    runs = []
    yours = []
    for case in _chosen("case", cases, CASES):
        for name in (*CASES[case]["agents"], *CASES[case]["more_agents"]):
            baseline = _FILE["baselines"].get(name, {"agent": name, "options": {}})
            runs += _runs_of_case(case, {name: baseline["agent"]}, {name: baseline["options"]})
        yours += _runs_of_case(case, own, agent_options)
    offered = {run.name: (run.agent, run.agent_options) for run in runs}
    for run in yours:
        if run.name in offered and offered[run.name] != (run.agent, run.agent_options):
            raise ValueError(f"{run.name!r} is a baseline of the benchmark: give your agent another name")
    wanted = _chosen("baseline", baselines, [*offered, "none"])
    runs = [run for run in runs if run.name in wanted] + yours
    if not runs:
        raise ValueError("there is nothing to run: give a case, and an agent of yours or a baseline")
    return runs


def _chosen(what: str, names: Iterable[str] | None, choices: Collection[str]) -> list[str]:
    """In the order of the choices, and all of them if no names are given."""
    names = list(choices if names is None else [names] if isinstance(names, str) else names)
    checks.known(what, names, choices)
    return [name for name in choices if name in names]


def _runs_of_case(name: str, agents: dict[str, Any], agent_options: Mapping[Any, Values] | None) -> list[Run]:
    case = CASES[name]
    runs = grid(
        case["env"],
        agents,
        case["options"] | ({"probes": case["probes"]} if case["probes"] else {}),
        agent_options=agent_options,
        fit_options=case.get("fit_options"),
        seeds=case["seeds"],
        episodes=case["episodes"],
    )
    return [replace(run, case=name) for run in runs]
