"""Clusters sweeps, and fits a Gaussian to each cluster."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from threadpoolctl import threadpool_limits

from beamgym.agents.learning.linear import ROWS_AT_ONCE, distances, nearest, principal_axes, smallest
from beamgym.compiled import chunks

RANK = 4
SHARED_RANK = 16
_FEATURES = 64
_LEVEL_IGNORED = 0.7  # of an AP's mean level, which a body or a turn of the device changes more than its pattern
_MAX_MEMBERS = 96
_NEIGHBOURS = 16
_NEIGHBOUR_WEIGHT = 0.5  # of all a cluster's neighbours together, in members
# Few sweeps overstate their main directions.
_FACTOR_SHRINK = 0.9
_SHARED_SHRINK = 0.95


class Clusters(NamedTuple):
    components: NDArray
    shares: NDArray
    labels: NDArray  # (sweeps,)
    nearest: NDArray  # (sweeps, 4)
    residuals: NDArray  # some sweeps' standardised deviations from their components


def features_of(levels: NDArray, aps: int, rng: np.random.Generator) -> NDArray:
    """The few coordinates in which sweeps are compared."""
    by_ap = (levels - levels.mean(axis=0)).reshape(len(levels), aps, -1)
    by_ap -= _LEVEL_IGNORED * by_ap.mean(axis=2, keepdims=True)
    centred = by_ap.reshape(levels.shape)
    return centred @ principal_axes(centred, _FEATURES, rng).T


def cluster(
    latent: NDArray, features: NDArray, count: int, aps: int, unit_db: float, rng: np.random.Generator
) -> Clusters:
    from sklearn.cluster import KMeans

    count = min(count, len(np.unique(features[:, 0].round(3))))
    with threadpool_limits(1):  # threads would add up in a different order each time
        start = features[spread_rows(features, count, rng)]
        centres = KMeans(count, init=start, max_iter=10).fit(features).cluster_centers_
    occupied, labels, sizes = np.unique(nearest(features, centres, 1)[:, 0], return_inverse=True, return_counts=True)
    centres = centres[occupied]
    shuffled = rng.permutation(len(labels))  # once, so that later draws do not depend on the clusters' sizes
    components = []
    residuals = []
    for label, to_sweeps in enumerate(_distances_of_each(centres, features)):
        members = shuffled[labels[shuffled] == label]
        to_sweeps[members] = np.inf
        members = members[:_MAX_MEMBERS]
        neighbours = smallest(to_sweeps[None], _NEIGHBOURS)[0]
        weights = np.r_[np.ones(len(members)), np.full(_NEIGHBOURS, _NEIGHBOUR_WEIGHT / _NEIGHBOURS)]
        weights = (weights / weights.sum()).astype(np.float32)
        component, own_residuals = _component(latent[np.r_[members, neighbours]], weights, aps, unit_db)
        components.append(component)
        residuals.append(own_residuals)
    return Clusters(
        components=np.array(components),
        shares=sizes / len(labels),
        labels=labels,
        nearest=nearest(features, centres, 4),
        residuals=np.vstack(residuals),
    )


def _distances_of_each(centres: NDArray, features: NDArray) -> Iterator[NDArray]:
    for part in chunks(len(centres), ROWS_AT_ONCE):
        yield from distances(centres[part], features)


def spread_rows(features: NDArray, count: int, rng: np.random.Generator) -> NDArray:
    """The start of k-means++: each row is drawn in proportion to its squared distance from those drawn before.

    The rows race, each with a random time of its own. scikit-learn searches a running sum instead. There a change in
    rounding picks another row, and so changes all later ones: one seed would give another agent in each release.
    """
    features = features.astype(float)
    norms = np.square(features).sum(axis=1)
    squared_distances = np.full(len(features), np.inf)
    rows = [int(rng.integers(len(features)))]
    while len(rows) < count:
        from_last = norms - 2 * (features @ features[rows[-1]]) + norms[rows[-1]]
        squared_distances = np.minimum(squared_distances, from_last)
        speeds = squared_distances / rng.standard_exponential(len(features))
        rows.append(int(speeds.argmax()))
    return np.array(rows)


def _component(sweeps: NDArray, weights: NDArray, aps: int, unit_db: float) -> tuple[NDArray, NDArray]:
    """A mean, a spread and a few factors for each AP, fitted to weighted sweeps; and some of their residuals."""
    mean = weights @ sweeps
    deviations = (sweeps - mean) * np.sqrt(weights)[:, None]
    variance = np.square(deviations).sum(axis=0) / max(1 - weights @ weights, 0.2)
    by_ap = deviations.reshape(len(sweeps), aps, -1).transpose(1, 0, 2)
    gram = by_ap @ by_ap.transpose(0, 2, 1)
    basis = np.linalg.qr(gram @ np.linalg.qr(gram @ gram[:, :, :RANK]).Q).Q
    factors = _FACTOR_SHRINK * (basis.transpose(0, 2, 1) @ by_ap).transpose(1, 0, 2).reshape(RANK, -1)
    spread = np.sqrt(np.maximum(variance - np.square(factors).sum(axis=0), 0))
    residuals = (sweeps[:6] - mean) / np.sqrt(variance + (0.1 * unit_db) ** 2)
    return np.vstack([mean, spread, factors]), residuals


def shared_axes(residuals: NDArray, aps: int, rng: np.random.Generator) -> NDArray:
    """How the beams of an AP err together, whatever the component: a correlation matrix of low rank."""
    residuals = residuals / (np.sqrt(np.square(residuals).mean(axis=0)) + 1e-6)
    shared = np.zeros((SHARED_RANK, residuals.shape[1]), np.float32)
    for block, out in zip(np.hsplit(residuals, aps), np.hsplit(shared, aps), strict=True):
        axes = principal_axes(block, SHARED_RANK, rng)
        out[: len(axes)] = _SHARED_SHRINK * axes * np.sqrt(np.square(block @ axes.T).mean(axis=0))[:, None]
    return shared / np.maximum(np.linalg.norm(shared, axis=0) / _SHARED_SHRINK, 1)
