"""The statistics of any game's metric, weighted back to the population: means, percentiles and 95% intervals."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from beamgym.games.scoring import Metric, Records, Scoring, weighted_mean

SEEDS = ("split_seed", "seed")  # the records of a pooled result have these columns
_PERCENTILES = (5, 50, 90, 95, 99)
_CURVE_POINTS = 25
_FOLDS = 40


def spread(metric: Metric, records: Records, extremes: tuple[float, float]) -> dict[str, Any]:
    """The interval of the metric's mean, and its percentiles."""
    values = records[metric.column]
    percentiles = np.percentile(values, _PERCENTILES, weights=records["weight"], method="inverted_cdf")
    return {
        metric.interval: interval(values, records, *extremes, metric.ceiling),
        metric.percentiles: dict(zip(map(str, _PERCENTILES), percentiles.tolist(), strict=True)),
    }


def by_group(scoring: Scoring, records: Records, names: list[str]) -> dict[str, dict[str, Any]]:
    """The share, the count and the means of each group that has members."""
    columns = {scoring.metric.mean: scoring.metric.column} | {column: column for column in scoring.group_columns}
    groups = {}
    for name, is_member in zip(names, records["groups"].T, strict=True):
        if not is_member.any():
            continue
        mean = weighted_mean({"weight": records["weight"][is_member]})
        figures: dict[str, Any] = {"share": weighted_mean(records)(is_member), "games": int(is_member.sum())}
        for figure, column in columns.items():
            figures[figure] = mean(records[column][is_member]) if column in records else None
        groups[name] = figures
    return groups


def worst_group(metric: Metric, groups: dict[str, dict[str, Any]]) -> str | None:
    return max(groups, key=lambda name: metric.sign * groups[name][metric.mean], default=None)


def learning_curve(metric: Metric, records: Records) -> list[list[float]]:
    """The episodes so far, and the mean since the last point, at the end of each of up to 25 equal stretches."""
    episodes = records["episode"][-1] + 1
    stretch = records["episode"] * min(_CURVE_POINTS, episodes) // episodes
    means = np.bincount(stretch, records[metric.column] * records["weight"]) / np.bincount(stretch, records["weight"])
    ends = 1 + records["episode"][np.bincount(stretch).cumsum() - 1]
    return [[int(end), float(mean)] for end, mean in zip(ends, means, strict=True)]


def interval(
    values: NDArray, records: Records, least: float, most: float, ceiling: float = np.inf
) -> list[float] | None:
    """A 95% interval of the weighted mean, over blocks: users, held-out blocks or routes. One block gives none.

    It is Student's t on the jackknife's error. Losses are mostly small and now and then large, and a sample that lacks
    the large ones looks certain when it is not. So each side also allows for one more block like the most extreme one,
    or for one more episode with the value `least` or `most`, whichever weighs more.

    Where the records pool several seeds, Student's interval over the seeds' means is added in quadrature.
    """
    weights = records["weight"] / records["weight"].sum()
    block = np.unique(records["block"], return_inverse=True)[1]
    mean = values @ weights
    shares = np.bincount(block, weights)
    if len(shares) < 2:
        return None
    pulls = np.bincount(block, (values - mean) * weights)
    variance = np.sum(np.square(pulls / (1 - shares))) * (1 - 1 / len(shares))
    critical = _student(max(1 / float(shares @ shares) - 1, 1))
    seeds = [np.unique(records[name], return_inverse=True)[1] for name in SEEDS if name in records]
    episode = records.get("arrival", records["episode"])  # where an episode has many users, one of them stands in
    if seeds:
        episode = np.unique([episode, *seeds], axis=1, return_inverse=True)[1]
    episode_share = np.bincount(episode.ravel(), weights).max()
    over_seeds = sum(_reach_over_seeds(values, weights, seed) ** 2 for seed in seeds) ** 0.5

    def reach(block_pull: float, extreme: float) -> float:
        unseen = max(block_pull, episode_share * extreme)
        return unseen + np.hypot(critical * np.sqrt(variance + unseen**2), over_seeds)

    low = mean - reach(-pulls.min(), mean - least)
    high = min(mean + reach(pulls.max(), most - mean), ceiling)
    if least != 0 or values.min() < 0:
        return [float(low), float(high)]
    # Blocks of positive values differ by factors, so with few of them an interval on a log scale may reach higher.
    factor = np.exp(min((pulls.max() + critical * np.sqrt(variance)) / mean, 50)) if mean else 1
    return [float(max(low, 0)), float(max(high, min(mean * factor, most)))]


def paired(figure: Callable[[Records], float], records: Records, base: Records) -> tuple[float, float, float]:
    """The difference in any figure of the same episodes, and its 95% interval by the jackknife over folds of blocks."""

    def difference(rows: NDArray) -> float:
        own, theirs = ({name: column[rows] for name, column in each.items()} for each in (records, base))
        return figure(own) - figure(theirs)

    fold = np.unique(records["block"], return_inverse=True)[1] % _FOLDS
    folds = int(fold.max()) + 1
    whole = difference(np.arange(len(fold)))
    if folds < 2:
        return whole, np.nan, np.nan
    reach = _student(folds - 1) * np.std([difference(fold != each) for each in range(folds)]) * np.sqrt(folds - 1)
    return whole, whole - reach, whole + reach


def _reach_over_seeds(values: NDArray, weights: NDArray, seed: NDArray) -> float:
    means = np.bincount(seed, values * weights) / np.bincount(seed, weights)
    return _student(len(means) - 1) * means.std(ddof=1) / len(means) ** 0.5 if len(means) > 1 else 0.0


def _student(degrees_of_freedom: float) -> float:
    from scipy.special import stdtrit

    return stdtrit(degrees_of_freedom, 0.975)
