"""The result of one run."""

import math
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from functools import cached_property, partial
from itertools import compress
from numbers import Real
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from beamgym import checks
from beamgym.evaluation.spec import RunSpec, Training
from beamgym.evaluation.statistics import SEEDS, interval, paired
from beamgym.games.kinds import KINDS
from beamgym.games.scoring import PROBE_US, ROUND_US, Budget, Metric, Records, Scoring
from beamgym.games.spec import Game
from beamgym.report.section import Section

if TYPE_CHECKING:  # a grid's workers seldom need pandas, which takes 40 MB in each
    import pandas as pd


class Difference(NamedTuple):
    difference: float
    low: float  # NaN where there is no interval
    high: float


@dataclass(eq=False, repr=False, kw_only=True)
class Result:
    """One agent's figures on one environment, each weighted back to the population. Printing it shows a table.

    Each key of its `row` is an attribute too, such as `agent`, `schedule`, `mean_gap_db`, `groups` and `learned_from`.
    docs/evaluation.md lists them.

    Attributes:
        spec, game: What was run, with every option; and the `Game` that was played, which old results lack.
        budget, episode_count: The probes and rounds that the agent was allowed; and the episodes that it played.
        figures: The game's, by name.
        metrics, headings: The scenario's own figures; and their column titles.
        training: How the agent was fitted, and on what.
        decision_us: The time of one episode's decision. A first run includes compiling.
        stored_bytes: The agent's size, uncompressed; None if it cannot be measured.
        remarks: What a reader should know.
        extremes: The least and the most that the interval allows one unseen episode to score.
        run_id, table_id, credit: This run's file in a results folder; a hash of the users; the data's source.
        level_unit, site_map: The unit of the levels; and the streets and APs, which the report draws its map on.
        records, group_names: The columns of `episodes` as arrays; and the names of the columns of `records["groups"]`.
        references: The exhaustive sweep, and any bound, on the same episodes. Only `evaluate` fills this in.
        fitted_agent: The agent that played, with all that it learned. Only `evaluate` and `compare` fill this in, and
            a pickled result lacks it.

    Example:
        >>> result = beamgym.evaluate("random", "dmimo", probes=[4, 4], episodes=100)
        >>> result.schedule, result.rounds, sorted(result.groups)
        ('4+4', 2, ['los', 'nlos', 'rare-beam'])
    """

    spec: RunSpec
    game: Game | None = None
    budget: Budget
    episode_count: int
    figures: dict[str, Any]
    metrics: dict[str, float | None] = field(default_factory=dict)
    headings: dict[str, str] = field(default_factory=dict)
    training: Training = field(default_factory=Training)
    decision_us: float | None = None
    stored_bytes: int | None = None
    remarks: list[str] = field(default_factory=list)
    extremes: tuple[float, float]
    run_id: str
    table_id: str
    credit: str
    level_unit: str
    site_map: dict[str, NDArray] = field(default_factory=dict)
    records: Records
    group_names: list[str]
    references: list[Result] = field(default_factory=list)
    fitted_agent: Any = None

    @property
    def row(self) -> dict[str, Any]:
        """Every figure as JSON, as results.json holds it."""
        spec = self.spec
        return {
            "env": spec.env,
            "scenario": self.title,
            "agent": spec.agent,
            **asdict(self.budget),
            "seed": spec.seed,
            "episode_count": self.episode_count,
            **self.figures,
            "fit_seconds": self.training.seconds,
            "learned_from": self.training.learned_from,
            "fitted_by": self.training.by,
            "fitted_on": self.training.settings,
            "fitted_with": self.training.fitted_with,
            "agent_options": spec.agent_options,
            "decision_us": self.decision_us,
            "stored_bytes": self.stored_bytes,
            "remarks": self.remarks,
            "options": spec.options,
            "fit_options": spec.fit_options,
            "online": spec.online,
            "case": spec.case,
            "credit": self.credit,
            "run_id": self.run_id,
            "table_id": self.table_id,
            "level_unit": self.level_unit,
            "headings": self.headings,
            **self.metrics,
        }

    @cached_property
    def episodes(self) -> pd.DataFrame:
        """A row for each episode, or each slot of one. A mean over them needs their `weight`."""
        import pandas as pd

        columns: dict[str, Any] = {
            name: list(values) if values.ndim > 1 else values for name, values in self.records.items()
        }
        columns["groups"] = [tuple(compress(self.group_names, member)) for member in self.records["groups"].tolist()]
        return pd.DataFrame(columns)

    @cached_property
    def seeds(self) -> list[tuple[int, int]]:
        """The `split_seed` and `seed` of each run: one pair, unless this result is pooled."""
        if "seed" not in self.records:
            return [(self.spec.options["split_seed"], self.spec.seed)]
        return list(map(tuple, np.unique([self.records[name] for name in SEEDS], axis=1).T.tolist()))

    @property
    def title(self) -> str:
        """The environment's short name, with the options that are not at their defaults."""
        return self.spec.title(sorted({split_seed for split_seed, _ in self.seeds}))

    @property
    def scoring(self) -> Scoring:
        """What its game says of its figures."""
        return KINDS[self.spec.game].scoring

    @property
    def metric(self) -> Metric:
        """What its game is judged by."""
        return self.scoring.metric

    @property
    def mean(self) -> float:
        """That of the metric."""
        return self.figures[self.metric.mean]

    def interval(self, among: NDArray | None = None) -> list[float] | None:
        """Give the mean's 95% interval.

        Args:
            among: True for the rows of `episodes` to take; by default all.

        Returns:
            Its two ends, or None if the episodes are all of one block.
        """
        if among is None:
            return self.figures[self.metric.interval]
        records = {name: column[among] for name, column in self.records.items() if column.ndim == 1}
        return interval(records[self.metric.column], records, *self.extremes, self.metric.ceiling)

    def minus(self, base: Result, figure: str | None = None) -> Difference | None:
        """Compare with another result, episode by episode.

        Args:
            base: That result. A reference is a baseline for any budget.
            figure: In place of the score: a group's name, or a network's figure such as "p5_throughput".

        Returns:
            The difference of the scores with its paired 95% interval, or None unless both met the same episodes with
            as many probes and rounds.
        """
        has_equal_budget = (self.budget.probes, self.budget.rounds) == (base.budget.probes, base.budget.rounds)
        is_fair = base.spec.is_reference or (has_equal_budget and not self.spec.is_reference)
        met_the_same = self.seeds == base.seeds and np.array_equal(self.records["key"], base.records["key"])
        if self is base or not is_fair or not met_the_same:
            return None
        scoring = self.scoring
        if figure is not None:
            checks.known("figure or group", [figure], [*scoring.figures, *self.group_names])
            of_records = scoring.figures.get(figure) or partial(self._group_mean, figure)
            return Difference(*paired(of_records, self.records, base.records))
        extra = scoring.scores(self.records, self.spec.options) - scoring.scores(base.records, base.spec.options)
        least = min(self.extremes[0] - base.extremes[1], -1e-9)  # an interval takes a least of 0 to be a hard limit
        most = self.extremes[1] - base.extremes[0]
        moved_alike = np.array_equal(self.records.get(scoring.moves, 0), base.records.get(scoring.moves, 0))
        if moved_alike and not extra.any():
            least = most = 0.0
        bounds = interval(extra, base.records, least, most) or (np.nan, np.nan)
        return Difference(float(np.average(extra, weights=base.records["weight"])), *bounds)

    def net_rate(
        self, coherence_ms: ArrayLike | None = None, probe_us: float = PROBE_US, round_us: float = ROUND_US
    ) -> dict[float, float]:
        """Give the mean rate that is left if each search is made once in a coherence time, and sends no data.

        Args:
            coherence_ms: Some coherence times; by default from 1 to 500 ms. A moving user's is its `period_ms`.
            probe_us, round_us: The time of a probe, and that of a round's report; by default NR's at 120 kHz.

        Returns:
            The rate in bit/s/Hz at each coherence time, or nothing if the result has no rates of searches.

        Example:
            >>> result = beamgym.evaluate("random", "cell", probes=[4, 4], episodes=20)
            >>> round(result.net_rate([10], probe_us=125, round_us=500)[10] / result.rate_bps_hz, 3)
            0.8
        """
        checks.number("probe_us", probe_us, 0)
        checks.number("round_us", round_us, 0)
        given = [] if coherence_ms is None else np.ravel(coherence_ms).tolist()
        times_ms = [checks.number("coherence_ms", each, 1e-3) for each in given]
        return self.scoring.net_rate(self.records, self.row, times_ms, probe_us, round_us)

    def add_metrics(self, metrics: Mapping[str, Any]) -> None:
        """Take in a scenario's own figures.

        Args:
            metrics: What its method of that name returned.
        """
        for name, value in metrics.items():
            if name == "groups":
                for group, figures in value.items():
                    self.figures["groups"][group] |= {each: _figure(each, number) for each, number in figures.items()}
            elif name in dir(self):
                raise ValueError(f"a result has {name} already: give the scenario's metric another name")
            else:
                self.metrics[name] = _figure(name, value)

    def _group_mean(self, name: str, records: Records) -> float:
        weights = records["weight"] * records["groups"][:, self.group_names.index(name)]
        return float(records[self.metric.column] @ weights / weights.sum()) if weights.any() else np.nan

    def __getattr__(self, name: str) -> Any:
        if "spec" in vars(self) and name in (row := self.row):  # it has no spec while it is being unpickled
            return row[name]
        raise AttributeError(f"a result has no {name!r}: see dir(result)")

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"fitted_agent": None}  # a user's agent may not pickle, and a result must

    def __dir__(self) -> list[str]:
        return [*super().__dir__(), *self.row]

    def __repr__(self) -> str:
        from beamgym.report import tables

        return tables.as_text(Section(self.title, [self, *self.references]))

    def _repr_html_(self) -> str:
        from beamgym.report import tables

        return tables.as_html(Section(self.title, [self, *self.references]))


@dataclass(frozen=True)
class Failure:
    """A run whose agent failed."""

    spec: RunSpec
    budget: Budget
    reason: str


def _figure(name: str, value: object) -> float | None:
    if value is None:
        return None
    if not isinstance(value, Real):
        raise ValueError(f"the scenario's metric {name} must be one number or None, not {value!r:.60}")
    return float(value) if math.isfinite(value) else None
