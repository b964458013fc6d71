"""Figures from records, each weighted back to the population."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from beamgym.games.rules import Rules
from beamgym.games.search.moves import NO_BEAM
from beamgym.report.intervals import interval
from beamgym.report.scores import Records

_PERCENTILES = (5, 50, 90, 95, 99)
_CURVE_POINTS = 25
_TOP_K = (1, 2, 4, 8, 16)


def summarise(records: Records, group_names: list[str], stake_db: float, rules: Rules) -> dict[str, Any]:
    gap_db, weights, rates = records["gap_db"], records["weight"], records.get("rate_bps_hz")

    def mean(values: NDArray | None, among: NDArray | slice = slice(None)) -> Any:
        return None if values is None else float(np.average(values[among], weights=weights[among]))

    members = {name: column for name, column in zip(group_names, records["groups"].T, strict=True) if column.any()}
    groups = {
        name: {
            "share": mean(among),
            "games": int(among.sum()),
            "mean_gap_db": mean(gap_db, among),
            "rate_bps_hz": mean(rates, among),
        }
        for name, among in members.items()
    }
    probes, rounds = (round(mean(records[name]), 9) for name in ("probes_made", "rounds_made"))
    return {
        "mean_gap_db": mean(gap_db),
        "mean_probes": probes,
        "mean_rounds": rounds,
        "score_db": mean(gap_db) + rules.probe_cost_db * probes + rules.round_cost_db * rounds,
        **spread(records, stake_db),
        "top1": mean(gap_db <= 0),
        "within_1db": mean(gap_db <= 1),
        **(_prediction(records, mean) if "rank" in records else {"top_k": None}),
        "rate_bps_hz": mean(rates),
        "worst_group": worst_group(groups),
        "groups": groups,
    }


def spread(records: Records, stake_db: float) -> dict[str, Any]:
    percentiles_db = np.percentile(records["gap_db"], _PERCENTILES, weights=records["weight"], method="inverted_cdf")
    return {
        "mean_gap_interval_db": interval(records["gap_db"], records, 0, stake_db),
        "gap_percentiles_db": dict(zip(map(str, _PERCENTILES), percentiles_db.tolist(), strict=True)),
    }


def worst_group(groups: dict[str, dict[str, Any]]) -> str | None:
    return max(groups, key=lambda name: groups[name]["mean_gap_db"], default=None)


def learning_curve(records: Records) -> list[list[float]]:
    """The episodes so far, and the mean gap since the last point, at the end of each of up to 25 equal stretches."""
    episodes = records["episode"][-1] + 1
    stretch = records["episode"] * min(_CURVE_POINTS, episodes) // episodes
    gaps_db = np.bincount(stretch, records["gap_db"]) / np.bincount(stretch)
    ends = 1 + records["episode"][np.bincount(stretch).cumsum() - 1]
    return [[int(end), float(gap_db)] for end, gap_db in zip(ends, gaps_db, strict=True)]


def _prediction(records: Records, mean: Callable[[NDArray], float]) -> dict[str, Any]:
    """The figures of TR 38.843 §6.3.1."""
    gap_db, set_b_gap_db = records["predicted_gap_db"], records["set_b_gap_db"]
    figures = {
        "predicted_top1": mean(gap_db <= 0),
        "predicted_within_1db": mean(gap_db <= 1),
        "predicted_gap_db": mean(gap_db),
        "top_k": {str(k): mean(records["rank"] <= k) for k in _TOP_K},
        "top_1_of_k": {str(k): mean(records["predicted_true_rank"] <= k) for k in _TOP_K},
    }
    if "level_error_db" in records:
        figures["level_error_db"] = mean(abs(records["level_error_db"]))
    if (records["set_b_beam"] != NO_BEAM).any():
        figures |= {"set_b_top1": mean(set_b_gap_db <= 0), "set_b_gap_db": mean(set_b_gap_db)}
    return figures
