"""Several results, and what is made of them: tables, paired differences and the report."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from beamgym import checks
from beamgym.evaluation import folder as stored
from beamgym.evaluation import pooling
from beamgym.evaluation.result import Difference, Failure, Result
from beamgym.report.section import Section
from beamgym.storage import FilePath

if TYPE_CHECKING:
    import pandas as pd

_PAIRED = ("scenario", "seed", "agent", "schedule", "fitted_with")
_OF_BASELINE = ("runs", "baseline", "baseline_schedule", "baseline_fitted_with")


@dataclass(eq=False, repr=False)
class Comparison:
    """Several results. Printing it shows a table with seeds pooled. Iterate over it, or index it by an agent's name.

    Args:
        results: The results, reference rows included.
        failures: Why each run that failed did, by its agent's name and, in a grid, what tells that run apart.
        baseline: The agent to which the tables give paired differences; see `against`.
        failed_runs: What each of those runs was. A pooled row that lacks one of its runs is shown as failed.

    Example:
        >>> comparison = beamgym.compare(["random", "coarse-to-fine"], "dmimo", episodes=100)
        >>> comparison["coarse-to-fine"].mean_gap_db < comparison["random"].mean_gap_db
        True
    """

    results: list[Result]
    failures: dict[str, str] = field(default_factory=dict)
    baseline: str | None = None
    failed_runs: list[Failure] = field(default_factory=list)

    def __iter__(self) -> Iterator[Result]:
        return iter(self.results)

    def __getitem__(self, agent: str) -> Result:
        found = [result for result in self if result.spec.agent == agent]
        reasons = [failure.reason for failure in self.failed_runs if failure.spec.agent == agent]
        if not found and (reasons or agent in self.failures):
            raise ValueError(self.failures.get(agent) or reasons[0])
        checks.known("agent", [agent], self._agents())
        if len(found) > 1:
            raise ValueError(
                f"there are {len(found)} results for {agent!r}: pick one from .results, or pool seeds with .pooled()"
            )
        return found[0]

    @property
    def table(self) -> pd.DataFrame:
        """Every figure, with a row for each result."""
        from beamgym.report import tables

        return tables.every_figure(self.results, [])

    def pooled(self) -> Self:
        """Pool the runs that differ only in `seed` or `split_seed`, as every table and plot does.

        Returns:
            A comparison with one result for each pool. Its figures are the means over the runs, and its percentiles
            and `episodes` are those of all runs together. Its interval is over both seeds and users. A pool of which
            any run failed is left out.

        Example:
            >>> runs = beamgym.grid("cell", ["random"], seeds=[0, 1, 2], episodes=20)
            >>> beamgym.run_grid(runs).pooled()["random"].episode_count
            60
        """
        return replace(self, results=pooling.pooled(self.results, self.failed_runs))

    def against(self, baseline: str) -> Self:
        """Choose a baseline, so that the printed table, the page and the LaTeX show the `differences` to it.

        Args:
            baseline: An agent's name.

        Returns:
            The same results, with that baseline.

        Example:
            >>> "minus random" in repr(beamgym.compare(["random", "dft"], "cell", episodes=20).against("random"))
            True
        """
        checks.known("agent", [baseline], self._agents())
        return replace(self, baseline=baseline)

    def differences(self, baseline: str, figure: str | None = None) -> "pd.DataFrame":  # noqa: UP037  (for inspect)
        """Compare each result with a baseline's, episode by episode, with seeds pooled.

        Args:
            baseline: An agent's name.
            figure: In place of the score: a group's name, or a network's figure such as "p5_throughput".

        Returns:
            A row for each pair that met the same episodes with as many probes and rounds; "exhaustive" is a baseline
            for any budget. `difference_db` is the `score_db` minus the baseline's, which without prices is the
            difference of the mean gaps: negative is better. `low_db` and `high_db` are its paired 95% interval.

        Example:
            >>> comparison = beamgym.compare(["random", "coarse-to-fine"], "dmimo", episodes=200)
            >>> bool(comparison.differences("random").high_db[0] < 0)
            True
        """
        import pandas as pd

        rows = []
        for section in self.against(baseline)._tables():
            for base in (row for row in section.rows if row.spec.agent == baseline):
                of_baseline = [len(base.seeds), baseline, base.budget.schedule, base.training.fitted_with]
                for other in section.rows:
                    if difference := other.minus(base, figure):
                        rows.append([*(other.row[name] for name in _PAIRED), *of_baseline, *difference])
        suffix = self.results[0].metric.suffix
        return pd.DataFrame(rows, columns=[*_PAIRED, *_OF_BASELINE, *(name + suffix for name in Difference._fields)])

    def sections(self) -> dict[str, list[Result]]:
        """Group the results by environment, options and users.

        Returns:
            Each section's title, and its results with the references last.
        """
        sections: dict[tuple[str, str], list[Result]] = {(result.title, result.table_id): [] for result in self}
        for result in sorted(self, key=lambda result: result.spec.is_reference):
            sections[result.title, result.table_id].append(result)
        titles = [title for title, _ in sections]
        return {
            title if titles.count(title) == 1 else f"{title} (users {table_id[:8]})": results
            for (title, table_id), results in sections.items()
        }

    def save(self, folder: FilePath, command: str | None = None) -> None:
        """Write results.json, every episode, and the report with its plots and tables.

        Args:
            folder: Where to. An earlier report of beamgym's is replaced, and any other file of the same name refused.
            command: What the report gives as the way to run it again.

        Example:
            >>> beamgym.compare(["random"], "cell", episodes=20).save("study")
        """
        folder = Path(folder).expanduser()
        with stored.publishing(folder, self.results, self.failed_runs) as (draft, summary):
            summary |= {"command": command, "failures": self.failures, "baseline": self.baseline}
            self._write_report(draft, summary)

    def _write_report(self, folder: Path, summary: dict[str, Any]) -> None:
        from beamgym.report.page import write_report

        write_report(folder, self.results, self.failed_runs, self._tables(), summary)

    def _agents(self) -> list[str]:
        return list(dict.fromkeys(result.spec.agent for result in self))

    def _tables(self) -> list[Section]:
        """The sections with their seeds pooled, each with the rows that it lacks."""
        missing = {(failure.spec.pool_key, failure.budget): failure for failure in self.failed_runs}.values()
        tables = []
        for title, rows in self.pooled().sections().items():
            failed = [failure for failure in missing if failure.spec.setting_key == rows[0].spec.setting_key]
            tables.append(Section(title, rows, failed, self.baseline))
        return tables

    def __repr__(self) -> str:
        from beamgym.report import tables

        return "\n\n".join([*map(tables.as_text, self._tables()), *self.failures.values()])

    def _repr_html_(self) -> str:
        from beamgym.report import tables

        return "".join([*map(tables.as_html, self._tables()), *map(tables.as_paragraph, self.failures.values())])


def load_results(folder: FilePath) -> Comparison:
    """Open stored results.

    Args:
        folder: One that `beamgym evaluate` or `Comparison.save` wrote, in this release or an earlier one.

    Returns:
        The results of the last command, with every episode.

    Example:
        >>> beamgym.compare(["random"], "cell", episodes=20).save("study")
        >>> beamgym.load_results("study")["random"].episode_count
        20
    """
    folder = Path(folder).expanduser()
    summary = stored.read_summary(folder)
    results = [stored.read_run(folder, row["run_id"]) for row in summary["results"]]
    return Comparison(results, summary["failures"], summary["baseline"], summary["failed_runs"])
