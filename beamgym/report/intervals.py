"""95% intervals of a weighted mean, and of the paired difference between two results."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from beamgym.report.scores import REFERENCES, SEEDS, Records, Scores


class Difference(NamedTuple):
    difference_db: float
    low_db: float  # NaN where there is no interval
    high_db: float


def interval(values: NDArray, records: Records, least: float, most: float) -> list[float] | None:
    """A 95% interval of the weighted mean, over blocks: users, held-out blocks or routes. One block gives none.

    It is Student's t on the jackknife's error. Gaps are mostly small and now and then large, and a sample that lacks
    the large ones looks certain when it is not. So each side also allows for one more block like the most extreme one,
    or for one more episode with the value `least` or `most`, whichever weighs more.

    Where the records pool several seeds, Student's interval over the seeds' means is added in quadrature.
    """
    weights = records["weight"] / records["weight"].sum()
    block = np.unique(records["block"], return_inverse=True)[1]
    mean, shares = values @ weights, np.bincount(block, weights)
    if len(shares) < 2:
        return None
    pulls = np.bincount(block, (values - mean) * weights)
    variance = np.sum(np.square(pulls / (1 - shares))) * (1 - 1 / len(shares))
    critical = _student(max(1 / float(shares @ shares) - 1, 1))
    seeds = [np.unique(records[name], return_inverse=True)[1] for name in SEEDS if name in records]
    episode = np.unique([records["episode"], *seeds], axis=1, return_inverse=True)[1] if seeds else records["episode"]
    episode_share = np.bincount(episode.ravel(), weights).max()
    over_seeds = sum(_reach_over_seeds(values, weights, seed) ** 2 for seed in seeds) ** 0.5

    def reach(block_pull: float, extreme: float) -> float:
        unseen = max(block_pull, episode_share * extreme)
        return unseen + np.hypot(critical * np.sqrt(variance + unseen**2), over_seeds)

    low, high = mean - reach(-pulls.min(), mean - least), mean + reach(pulls.max(), most - mean)
    if least != 0 or values.min() < 0:
        return [float(low), float(high)]
    # Blocks of gaps differ by factors, so with few of them the interval on a logarithmic scale may reach higher.
    factor = np.exp(min((pulls.max() + critical * np.sqrt(variance)) / mean, 50)) if mean else 1
    return [float(max(low, 0)), float(max(high, min(mean * factor, most)))]


def gap_interval_db(result: Scores, among: NDArray) -> list[float] | None:
    """That of the mean gap of some of a result's games."""
    records = {name: column[among] for name, column in result.records.items() if column.ndim == 1}
    return interval(records["gap_db"], records, 0, result.stake_db)


def can_be_paired(other: Scores, base: Scores) -> bool:
    """Whether they met the same episodes with as many probes and rounds. A reference is a baseline for any budget."""
    equal_budgets = other.agent not in REFERENCES and (other.probes, other.rounds) == (base.probes, base.rounds)
    return (
        other is not base
        and (equal_budgets or base.agent in REFERENCES)
        and other.seeds == base.seeds
        and np.array_equal(other.records["key"], base.records["key"])
    )


def difference(other: Scores, base: Scores) -> Difference:
    """One's score minus the other's. At equal budgets that is the difference of the gaps, unless agents may stop."""
    extra_db = _scores_db(other) - _scores_db(base)
    played_alike = not extra_db.any() and np.array_equal(other.records.get("probes", 0), base.records.get("probes", 0))
    extremes_db = (0.0, 0.0) if played_alike else (-max(base.stake_db, 1e-9), other.stake_db)
    bounds_db = interval(extra_db, base.records, *extremes_db) or (np.nan, np.nan)
    return Difference(other.score_db - base.score_db, *bounds_db)


def _scores_db(result: Scores) -> NDArray:
    prices_db = {"probes_made": result.options.get("probe_cost_db"), "rounds_made": result.options.get("round_cost_db")}
    return result.records["gap_db"] + sum(price * result.records[made] for made, price in prices_db.items() if price)


def _reach_over_seeds(values: NDArray, weights: NDArray, seed: NDArray) -> float:
    means = np.bincount(seed, values * weights) / np.bincount(seed, weights)
    return _student(len(means) - 1) * means.std(ddof=1) / len(means) ** 0.5 if len(means) > 1 else 0.0


def _student(degrees_of_freedom: float) -> float:
    from scipy.special import stdtrit

    return stdtrit(degrees_of_freedom, 0.975)
