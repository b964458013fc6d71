"""Learns the prior over whole sweeps: a mixture whose components are clusters of the survey, fine and coarse."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from beamgym import checks
from beamgym.agents.linear import principal_axes

_MAX_COMPONENTS = 1536
_MAX_COMPONENT_CELLS = 4_000_000
_SWEEPS_PER_COMPONENT = 4
_FINE_PER_COARSE = 12
_RANK, _SHARED_RANK, _FEATURES = 4, 16, 64
_MAX_MEMBERS, _NEIGHBOURS = 96, 16
_NEIGHBOUR_WEIGHT = 0.5  # of all a cluster's neighbours together, in members
_FACTOR_SHRINK, _SHARED_SHRINK = 0.9, 0.95  # few sweeps overstate their main directions
_UNDER_FLOOR = 0.5  # where a level at the floor is taken to be, in units
_MEMBERSHIP = (0.45, 0.2, 0.12, 0.08, 0.15)  # of a sweep in its four nearest fine components, and its coarse one


@dataclass(eq=False)
class Prior:
    """Levels are dB over the floor. See `posterior.Model` for what the arrays mean."""

    components: NDArray
    shared: NDArray
    shares: NDArray  # (components,): of the survey, within the fine and within the coarse components
    is_coarse: NDArray
    unit_db: float  # the spread of the levels that are heard: all else is scaled to it
    moves: list[NDArray]  # tracking: from, to and probability of moving between components in one slot

    def check(self, beams: int) -> None:
        size = len(checks.stored_array("components", self.components, (None, 2 + _RANK, beams)))
        checks.stored_array("shared", self.shared, (_SHARED_RANK, beams))
        checks.stored_array("is_coarse", self.is_coarse, (size,), "b")
        checks.number("unit_db", self.unit_db, 1e-6)
        if not size or checks.stored_array("shares", self.shares, (size,)).min() <= 0:
            raise ValueError("the shares of its components are not positive")
        if self.moves:
            source, target, probability = self.moves
            checks.stored_array("the probability of a move", probability, (None,), "f", 2)
            for ends in (source, target):
                checks.stored_array("the ends of a move", ends, probability.shape, "i", size)


class _Clusters(NamedTuple):
    components: NDArray
    shares: NDArray
    nearest: NDArray  # (sweeps, 4)
    residuals: NDArray  # some sweeps' standardised deviations from their components


def learn_prior(levels: NDArray, aps: int, routes: NDArray | None, rng: np.random.Generator) -> Prior:
    sweeps, beams = levels.shape
    heard = levels > 0
    unit_db = max(float(levels.std(where=heard)), 0.01) if heard.any() else 1.0
    centred = levels - levels.mean(axis=0)
    features = centred @ principal_axes(centred, _FEATURES, rng).T
    latent = np.where(heard, levels, np.float32(-_UNDER_FLOOR * unit_db))
    count = min(sweeps // _SWEEPS_PER_COMPONENT, _MAX_COMPONENTS, _MAX_COMPONENT_CELLS // beams)
    fine, coarse = (
        _cluster(latent, features, max(n, 1), aps, unit_db, rng) for n in (count, count // _FINE_PER_COARSE)
    )
    components = np.concatenate([fine.components, coarse.components])
    # In order of best beam, a systematic sample of the components is a stratified one.
    order = components[:, 0].argmax(axis=1).argsort(kind="stable")
    moves = []
    if routes is not None and (steps := np.flatnonzero(routes[1:] == routes[:-1])).size:
        belongs = order.argsort()[np.column_stack([fine.nearest, coarse.nearest[:, 0] + len(fine.shares)])]
        moves = _moves(belongs[steps], belongs[steps + 1], len(order))
    return Prior(
        components=components[order],
        shared=_shared_axes(np.vstack([fine.residuals, coarse.residuals]), aps, rng),
        shares=np.r_[fine.shares, coarse.shares][order],
        is_coarse=order >= len(fine.shares),
        unit_db=unit_db,
        moves=moves,
    )


def _cluster(
    latent: NDArray, features: NDArray, count: int, aps: int, unit_db: float, rng: np.random.Generator
) -> _Clusters:
    from sklearn.cluster import KMeans, kmeans_plusplus
    from threadpoolctl import threadpool_limits

    count = min(count, len(np.unique(features[:, 0].round(3))))
    with threadpool_limits(1):  # threads would add up in a different order each time
        start = kmeans_plusplus(features, count, random_state=int(rng.integers(2**31)), n_local_trials=2)[0]
        centres = KMeans(count, init=start, max_iter=10).fit(features).cluster_centers_
    labels = np.concatenate([_distances(part, centres).argmin(axis=1) for part in _parts(features)])
    occupied, labels, sizes = np.unique(labels, return_inverse=True, return_counts=True)
    centres = centres[occupied]
    nearest = np.vstack([_smallest(_distances(part, centres), 4) for part in _parts(features)])
    fits = []
    for label, distances in enumerate(row for part in _parts(centres) for row in _distances(part, features)):
        members = rng.permutation(np.flatnonzero(labels == label))
        distances[members] = np.inf
        members = members[:_MAX_MEMBERS]
        neighbours = _smallest(distances[None], _NEIGHBOURS)[0]
        weights = np.r_[np.ones(len(members)), np.full(_NEIGHBOURS, _NEIGHBOUR_WEIGHT / _NEIGHBOURS)]
        fits.append(
            _component(latent[np.r_[members, neighbours]], (weights / weights.sum()).astype(np.float32), aps, unit_db)
        )
    components, residuals = zip(*fits, strict=True)
    return _Clusters(np.array(components), sizes / len(labels), nearest, np.vstack(residuals))


def _component(sweeps: NDArray, weights: NDArray, aps: int, unit_db: float) -> tuple[NDArray, NDArray]:
    """A mean, a spread and a few factors for each AP, fitted to weighted sweeps."""
    mean = weights @ sweeps
    deviations = (sweeps - mean) * np.sqrt(weights)[:, None]
    variance = np.square(deviations).sum(axis=0) / max(1 - weights @ weights, 0.2)
    by_ap = deviations.reshape(len(sweeps), aps, -1).transpose(1, 0, 2)
    gram = by_ap @ by_ap.transpose(0, 2, 1)
    basis = np.linalg.qr(gram @ np.linalg.qr(gram @ gram[:, :, :_RANK]).Q).Q
    factors = _FACTOR_SHRINK * (basis.transpose(0, 2, 1) @ by_ap).transpose(1, 0, 2).reshape(_RANK, -1)
    spread = np.sqrt(np.maximum(variance - np.square(factors).sum(axis=0), 0))
    return np.vstack([mean, spread, factors]), (sweeps[:6] - mean) / np.sqrt(variance + (0.1 * unit_db) ** 2)


def _shared_axes(residuals: NDArray, aps: int, rng: np.random.Generator) -> NDArray:
    """How the beams of an AP err together, whatever the component: a correlation matrix of low rank."""
    residuals = residuals / (np.sqrt(np.square(residuals).mean(axis=0)) + 1e-6)
    shared = np.zeros((_SHARED_RANK, residuals.shape[1]), np.float32)
    for block, out in zip(np.hsplit(residuals, aps), np.hsplit(shared, aps), strict=True):
        axes = principal_axes(block, _SHARED_RANK, rng)
        out[: len(axes)] = _SHARED_SHRINK * axes * np.sqrt(np.square(block @ axes.T).mean(axis=0))[:, None]
    return shared / np.maximum(np.linalg.norm(shared, axis=0) / _SHARED_SHRINK, 1)


def _moves(before: NDArray, after: NDArray, size: int) -> list[NDArray]:
    """Transitions between soft memberships, which blur. Staying put is mixed back in, as often as the routes did."""
    pairs = (before[:, :, None] * size + after[:, None, :]).ravel()
    weights = np.tile(np.outer(_MEMBERSHIP, _MEMBERSHIP).ravel(), len(before))
    counts = np.bincount(pairs, weights, size**2).reshape(size, size) + 1e-3 * np.eye(size)
    stay = np.mean(before[:, 0] == after[:, 0]) ** 2
    moves = (1 - stay) * counts / counts.sum(axis=1, keepdims=True) + stay * np.eye(size)
    source, target = np.nonzero(moves)
    return [source.astype(np.int32), target.astype(np.int32), moves[source, target].astype(np.float32)]


def _parts(rows: NDArray) -> list[NDArray]:
    return np.array_split(rows, len(rows) // 256 + 1)


def _distances(rows: NDArray, others: NDArray) -> NDArray:
    """Squared, less a constant for each row."""
    return np.square(others).sum(axis=1) - 2 * rows @ others.T


def _smallest(distances: NDArray, count: int) -> NDArray:
    """Each row's `count` nearest, in order; the last repeats if there are fewer."""
    some = np.argpartition(distances, min(count, distances.shape[1]) - 1, axis=1)[:, :count]
    ordered = np.take_along_axis(some, np.take_along_axis(distances, some, axis=1).argsort(axis=1), axis=1)
    return ordered[:, np.minimum(np.arange(count), ordered.shape[1] - 1)]
