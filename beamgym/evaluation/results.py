"""The result of one agent, and a comparison of several."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import compress
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from beamgym import checks
from beamgym.evaluation import pooling
from beamgym.report import folder as stored
from beamgym.report import intervals
from beamgym.report.scores import REFERENCES, Scores
from beamgym.storage import FilePath

if TYPE_CHECKING:  # a grid's workers seldom need pandas, which takes 40 MB in each
    import pandas as pd

_PAIRED = ("scenario", "seed", "agent", "schedule", "fitted_with")


@dataclass(eq=False, repr=False, kw_only=True)
class Result(Scores):
    """One agent's figures on one environment, each weighted back to the population. Printing it shows a table.

    Attributes:
        env, scenario: The Gymnasium id; and the short name with the options that are not at their defaults.
        agent, agent_options, options, seed, episode_count: What was run.
        schedule, probes, rounds: The probes as text, such as "8+4"; their sum; and the number of report rounds.
        mean_gap_db: The true level of the best beam minus that of the served one.
        mean_probes, mean_rounds, score_db: What was really spent; and the gap plus the price of that.
        learning_curve: Online, pairs of the episodes so far and the mean gap since the last pair.
        mean_gap_interval_db: The gap's 95% interval, or None if the episodes are all of one block.
        gap_percentiles_db: The gap at the percentiles "5", "50", "90", "95" and "99".
        top1, within_1db: The shares of the episodes whose served beam has a gap of at most 0 and 1 dB.
        predicted_top1, predicted_within_1db, predicted_gap_db: 3GPP's Top-1, 1 dB margin and mean gap. They score
            the first beam of the agent's `ranking` before any confirming probes, and are None without one.
        top_k, top_1_of_k: By K, 3GPP's Top-K/1 (the best beam is among the first K of that ranking) and Top-1/K (its
            first beam is among the K best).
        level_error_db: The mean absolute error of the predicted beam's predicted level, if the agent `ranks_by_level`.
        set_b_top1, set_b_gap_db: 3GPP's baseline of sweeping Set B alone: the strongest report at that moment serves.
        rate_bps_hz: The mean of log₂(1 + SNR), or None if the noise power is unknown.
        overhead_reduction: 1 − mean_probes/beams.
        groups, worst_group: Each group's `share`, `games`, `mean_gap_db` and `rate_bps_hz`; and the worst one's name.
        metrics, headings: The scenario's own figures, each of which is also an attribute; and their column titles.
        learned_from: "survey", "channels", "simulator", "online" or None.
        fitted_on, fitted_with: The settings of the fit as JSON; and, as text, those that differ from the test's.
        fit_seconds, decision_us: The time of the fit, and of one episode's decision. A first run includes compiling.
        remarks: What a reader should know.
        references: The exhaustive sweep, and any bound, on the same episodes. Only `evaluate` fills this in.
        records, group_names: The columns of `episodes` as arrays; and the names of the columns of `records["groups"]`.
        run_id, table_id, credit: This run's file in a results folder; a hash of the users; the map's source.
        level_unit, site_map: The unit of the levels; and the streets and APs, which the report draws its map on.
        stake_db: The gap that the interval allows one unseen episode to have.

    Example:
        >>> result = beamgym.evaluate("random", "dmimo", probes=[4, 4], episodes=100)
        >>> result.schedule, result.rounds, sorted(result.groups)
        ('4+4', 2, ['los', 'nlos', 'rare-beam'])
    """

    references: list[Result] = field(default_factory=list)

    @cached_property
    def episodes(self) -> pd.DataFrame:
        """A row for each episode, or each slot of one. A mean over them needs their `weight`."""
        import pandas as pd

        columns: dict[str, Any] = {
            name: list(values) if values.ndim > 1 else values for name, values in self.records.items()
        }
        columns["groups"] = [tuple(compress(self.group_names, member)) for member in self.records["groups"].tolist()]
        return pd.DataFrame(columns)

    def __repr__(self) -> str:
        return repr(Comparison([self, *self.references]))

    def _repr_html_(self) -> str:
        return Comparison([self, *self.references])._repr_html_()


@dataclass(eq=False, repr=False)
class Comparison:
    """Several results. Printing it shows a table with seeds pooled. Iterate over it, or index it by an agent's name.

    Args:
        results: The results, reference rows included.
        failures: Why each run that failed did, by its agent's name and, in a grid, what tells that run apart.
        baseline: The agent to which the tables give paired differences; see `against`.

    Example:
        >>> comparison = beamgym.compare(["random", "coarse-to-fine"], "dmimo", episodes=100)
        >>> comparison["coarse-to-fine"].mean_gap_db < comparison["random"].mean_gap_db
        True
    """

    results: list[Result]
    failures: dict[str, str] = field(default_factory=dict)
    baseline: str | None = None

    def __iter__(self) -> Iterator[Result]:
        return iter(self.results)

    def __getitem__(self, agent: str) -> Result:
        if agent in self.failures:
            raise ValueError(self.failures[agent])
        checks.known("agent", [agent], dict.fromkeys(result.agent for result in self))
        found = [result for result in self if result.agent == agent]
        if len(found) > 1:
            raise ValueError(
                f"there are {len(found)} results for {agent!r}: pick one from .results, or pool seeds with .pooled()"
            )
        return found[0]

    @property
    def table(self) -> pd.DataFrame:
        """Every figure, with a row for each result."""
        from beamgym.report import tables

        return tables.every_figure(self.results)

    def pooled(self) -> Self:
        """Pool the runs that differ only in `seed` or `split_seed`, as every table and plot does.

        Returns:
            A comparison with one result for each pool. Its figures are the means over the runs, and its percentiles
            and `episodes` are those of all runs together. Its interval is over both seeds and users.

        Example:
            >>> runs = beamgym.grid("cell", ["random"], seeds=[0, 1, 2], episodes=20)
            >>> beamgym.run_grid(runs).pooled()["random"].episode_count
            60
        """
        return replace(self, results=pooling.pooled(self.results))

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
        checks.known("agent", [baseline], dict.fromkeys(result.agent for result in self))
        return replace(self, baseline=baseline)

    def differences(self, baseline: str) -> "pd.DataFrame":  # noqa: UP037  (inspect.signature would fail on it)
        """Compare each result with a baseline's, episode by episode, with seeds pooled.

        Args:
            baseline: An agent's name.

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

        rows = [
            {name: getattr(other, name) for name in _PAIRED}
            | {"runs": len(base.seeds), "baseline": baseline}
            | {"baseline_schedule": base.schedule, "baseline_fitted_with": base.fitted_with}
            | intervals.difference(other, base)._asdict()
            for section in self.against(baseline).pooled().sections().values()
            for base in section
            for other in section
            if base.agent == baseline and intervals.can_be_paired(other, base)
        ]
        of_baseline = ["baseline", "baseline_schedule", "baseline_fitted_with"]
        return pd.DataFrame(rows, columns=[*_PAIRED, "runs", *of_baseline, *intervals.Difference._fields])

    def sections(self) -> dict[str, list[Result]]:
        """Group the results by environment, options and users.

        Returns:
            Each section's title, and its results with the references last.
        """
        sections: dict[tuple[str, str], list[Result]] = {(result.scenario, result.table_id): [] for result in self}
        for result in sorted(self, key=lambda result: result.agent in REFERENCES):
            sections[result.scenario, result.table_id].append(result)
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

        Returns:
            Nothing.

        Example:
            >>> beamgym.compare(["random"], "cell", episodes=20).save("study")
        """
        folder = Path(folder).expanduser()
        with stored.publishing(folder, self.results, self.failures, command) as (draft, summary):
            summary["baseline"] = self.baseline
            self._write_report(draft, summary)

    def _write_report(self, folder: Path, summary: dict[str, Any]) -> None:
        from beamgym.report.page import write_report

        write_report(folder, self.results, self.pooled().sections(), summary)

    def __repr__(self) -> str:
        from beamgym.report import tables

        sections = (tables.as_text(*each, self.baseline) for each in self.pooled().sections().items())
        return "\n\n".join([*sections, *self.failures.values()])

    def _repr_html_(self) -> str:
        from beamgym.report import tables

        sections = (tables.as_html(*each, self.baseline) for each in self.pooled().sections().items())
        return "".join([*sections, *map(tables.as_paragraph, self.failures.values())])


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
    results = [stored.read_run(folder, row["run_id"], Result) for row in summary["results"]]
    return Comparison(results, summary["failures"], summary.get("baseline"))
