"""Figures from records, each weighted back to the population."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from beamgym.envs.rules import Rules
from beamgym.envs.search import NO_BEAM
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
    percentiles_db = np.percentile(gap_db, _PERCENTILES, weights=weights, method="inverted_cdf")
    probes, rounds = (round(mean(records[name]), 9) for name in ("probes_made", "rounds_made"))
    return {
        "mean_gap_db": mean(gap_db),
        "mean_probes": probes,
        "mean_rounds": rounds,
        "score_db": mean(gap_db) + rules.probe_cost_db * probes + rules.round_cost_db * rounds,
        "mean_gap_interval_db": interval(gap_db, records, 0, stake_db),
        "gap_percentiles_db": dict(zip(map(str, _PERCENTILES), percentiles_db.tolist(), strict=True)),
        "top1": mean(gap_db <= 0),
        "within_1db": mean(gap_db <= 1),
        **(_prediction(records, mean) if "rank" in records else {"top_k": None}),
        "rate_bps_hz": mean(rates),
        "worst_group": max(groups, key=lambda name: groups[name]["mean_gap_db"], default=None),
        "groups": groups,
    }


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


def interval(values: NDArray, records: Records, least: float, most: float) -> list[float] | None:
    """A 95% interval of the weighted mean, over blocks: users, held-out blocks or routes. One block gives none.

    It is Student's t on the jackknife's error. Gaps are mostly small and now and then large, and a sample that lacks
    the large ones looks certain when it is not. So each side also allows for one more block like the most extreme one,
    or for one more episode with the value `least` or `most`, whichever weighs more.
    """
    from scipy.special import stdtrit

    weights = records["weight"] / records["weight"].sum()
    block = np.unique(records["block"], return_inverse=True)[1]
    mean, shares = values @ weights, np.bincount(block, weights)
    if len(shares) < 2:
        return None
    pulls = np.bincount(block, (values - mean) * weights)
    variance = np.sum(np.square(pulls / (1 - shares))) * (1 - 1 / len(shares))
    critical = stdtrit(max(1 / (shares @ shares) - 1, 1), 0.975)
    episode_share = np.bincount(records["episode"], weights).max()

    def reach(block_pull: float, extreme: float) -> float:
        unseen = max(block_pull, episode_share * extreme)
        return unseen + critical * np.sqrt(variance + unseen**2)

    low, high = mean - reach(-pulls.min(), mean - least), mean + reach(pulls.max(), most - mean)
    if least != 0 or values.min() < 0:
        return [float(low), float(high)]
    # Blocks of gaps differ by factors, so with few of them the interval on a logarithmic scale may reach higher.
    factor = np.exp(min((pulls.max() + critical * np.sqrt(variance)) / mean, 50)) if mean else 1
    return [float(max(low, 0)), float(max(high, min(mean * factor, most)))]
