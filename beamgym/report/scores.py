"""One agent's figures on one environment: a row of every table, and of results.json."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from functools import cached_property
from numbers import Real
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

type Records = dict[str, NDArray]  # a row for each game: an episode, or a slot of one
REFERENCES = ("exhaustive", "egc")
SEEDS = ("split_seed", "seed")  # the records of a pooled result have these columns
_NOT_IN_A_ROW = ("metrics", "records", "group_names", "site_map", "references")


@dataclass(eq=False, repr=False, kw_only=True)
class Scores:
    """The stored part of a `beamgym.Result`, which documents the fields."""

    env: str
    scenario: str
    agent: str
    schedule: str
    probes: int
    rounds: int
    seed: int
    episode_count: int
    mean_gap_db: float
    mean_probes: float
    mean_rounds: float
    score_db: float
    mean_gap_interval_db: list[float] | None
    gap_percentiles_db: dict[str, float]
    top1: float
    within_1db: float
    top_k: dict[str, float] | None
    top_1_of_k: dict[str, float] | None = None
    predicted_top1: float | None = None
    predicted_within_1db: float | None = None
    predicted_gap_db: float | None = None
    level_error_db: float | None = None
    set_b_top1: float | None = None
    set_b_gap_db: float | None = None
    rate_bps_hz: float | None
    worst_group: str | None
    groups: dict[str, dict[str, Any]]
    overhead_reduction: float | None
    learning_curve: list[list[float]] | None = None
    fit_seconds: float | None = None
    learned_from: str | None = None
    fitted_on: dict[str, Any] | None = None
    fitted_with: str = ""
    agent_options: dict[str, Any] = field(default_factory=dict)
    decision_us: float | None = None
    remarks: list[str] = field(default_factory=list)
    options: dict[str, Any]
    credit: str
    run_id: str
    table_id: str = ""
    stake_db: float = 0.0
    level_unit: str = "dB"
    headings: dict[str, str] = field(default_factory=dict)
    metrics: dict[str, Any] = field(default_factory=dict)
    records: Records
    group_names: list[str]
    site_map: dict[str, NDArray] = field(default_factory=dict)

    @classmethod
    def from_row(
        cls, row: dict[str, Any], records: Records, group_names: list[str], site_map: dict[str, NDArray]
    ) -> Self:
        declared = {each.name for each in fields(cls)}
        metrics = {name: value for name, value in row.items() if name not in declared}
        given = {name: value for name, value in row.items() if name in declared}
        # Before version 2 of the format, the whole budget was spent and nothing had a price.
        spent = {"mean_probes": row["probes"], "mean_rounds": row["rounds"], "score_db": row["mean_gap_db"]}
        return cls(**spent | given, metrics=metrics, records=records, group_names=group_names, site_map=site_map)

    @property
    def row(self) -> dict[str, Any]:
        """Every figure as JSON, as results.json holds it."""
        return {f.name: getattr(self, f.name) for f in fields(self) if f.name not in _NOT_IN_A_ROW} | self.metrics

    @cached_property
    def seeds(self) -> list[tuple[int, int]]:
        """The `split_seed` and `seed` of each run: one pair, unless this result is pooled."""
        if "seed" not in self.records:
            return [(self.options["split_seed"], self.seed)]
        return list(map(tuple, np.unique([self.records[name] for name in SEEDS], axis=1).T.tolist()))

    def add_metrics(self, metrics: Mapping[str, Any]) -> None:
        """Take in a scenario's own figures."""
        for name, value in metrics.items():
            if name == "groups":
                for group, figures in value.items():
                    self.groups[group] |= {each: _figure(each, number) for each, number in figures.items()}
            elif hasattr(self, name):
                raise ValueError(f"a result has {name} already: give the scenario's metric another name")
            else:
                self.metrics[name] = _figure(name, value)

    def __getattr__(self, name: str) -> Any:
        try:
            return vars(self)["metrics"][name]
        except KeyError:
            raise AttributeError(f"a result has no {name!r}: see dir(result)") from None

    def __dir__(self) -> list[str]:
        return [*super().__dir__(), *self.metrics]


def _figure(name: str, value: Any) -> float | None:
    if value is not None and not isinstance(value, Real):
        raise ValueError(f"the scenario's metric {name} must be one number or None, not {value!r:.60}")
    return float(value) if value is not None and math.isfinite(value) else None
