"""The prior over whole sweeps: a mixture whose components are clusters of the survey, and users met since."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import scipy
from numpy.typing import NDArray

from beamgym import checks
from beamgym.agents.base import at_most
from beamgym.agents.bayes.clusters import RANK, SHARED_RANK, cluster, features_of, shared_axes
from beamgym.agents.bayes.columns import Columns
from beamgym.agents.bayes.motion import Forecaster, learn_forecaster, learn_moves
from beamgym.agents.bayes.places import learn_places, site_variance_m2
from beamgym.agents.bayes.posterior import MEAN, SPREAD, Mixture
from beamgym.task import Task

_MAX_SWEEPS = 30_000
_MAX_CELLS = 30_000_000
_MAX_COMPONENTS = 1536
_MAX_COMPONENT_CELLS = 4_000_000
_SWEEPS_PER_COMPONENT = 4
_FINE_PER_COARSE = 12
_PATTERNS = 160
_PATTERN_LINKS = 6000
_OWN_PATTERN_SHARE = 0.3  # of an AP's odds; the rest are those of all APs together
_UNDER_FLOOR = 0.5  # where a level at the floor is taken to be, in units
_POSITION_WEIGHT = 1.0  # in clustering, a position's error counts as this many units
_MEMORY = 1024  # users
_UNUSED = 1e-12  # the share of a component that awaits its user


@dataclass(eq=False)
class Prior:
    """Levels are dB over the floor. See `posterior.Mixture` for what the arrays mean."""

    components: NDArray
    shared: NDArray
    shares: NDArray  # (components,): of the survey, within the fine and within the coarse components
    is_coarse: NDArray
    unit_db: float  # the spread of the levels that are heard: all else is scaled to it
    patterns: NDArray  # as `components`, for the beams of any one AP
    pattern_odds: NDArray  # (aps, patterns)
    moves: list[NDArray] = field(default_factory=list)  # tracking: from, to and probability, of the moves in one slot
    places: NDArray | None = None  # (components, 3), if positions tell anything
    forecaster: Forecaster | None = None  # tracking under a horizon
    remembered: int = 0  # users met online; the last components are the latest of them

    @cached_property
    def mixture(self) -> Mixture:
        return Mixture.of(self.components)

    @cached_property
    def pattern_mixture(self) -> Mixture:
        """The patterns, repeated over the beams of every AP."""
        return Mixture.of(np.tile(self.patterns, len(self.pattern_odds)))

    @cached_property
    def move_matrix(self) -> scipy.sparse.csr_array:
        """(components, components): the probability of each move."""
        source, target, probability = self.moves
        size = len(self.shares)
        return scipy.sparse.csr_array((probability.astype(float), (source, target)), shape=(size, size))

    def remember(self, means: NDArray, spreads: NDArray, places: NDArray | None) -> None:
        """Make each of these users a component, in place of the oldest of those met online."""
        if not self.remembered and self.is_coarse.any():
            self._make_room()
        slots = len(self.shares) - _MEMORY + (self.remembered + np.arange(len(means))) % _MEMORY
        self.components[slots, MEAN] = means
        self.components[slots, SPREAD] = spreads
        self.shares[slots] = 1 / _MEMORY
        added = Mixture.of(self.components[slots])
        self.mixture.by_beam[:, :, slots] = added.by_beam
        self.mixture.variances[slots] = added.variances
        if self.places is not None and places is not None:
            self.places[slots] = places
        self.remembered += len(means)

    def _make_room(self) -> None:
        def extended(rows: NDArray, value: float) -> NDArray:
            return np.concatenate([rows, np.full((_MEMORY, *rows.shape[1:]), value, rows.dtype)])

        self.components = extended(self.components, 0)
        self.shares = extended(self.shares, _UNUSED)
        self.is_coarse = extended(self.is_coarse, False)
        self.mixture = Mixture.of(self.components)
        if self.places is not None:
            self.places = extended(self.places, 0)

    def check(self, aps: int, beams: int) -> None:
        """Raise a `ValueError` unless the arrays that the kernels index agree in their shapes."""
        size = len(checks.stored_array("components", self.components, (None, 2 + RANK, beams)))
        checks.stored_array("shared", self.shared, (SHARED_RANK, beams))
        checks.stored_array("shares", self.shares, (size,))
        checks.stored_array("is_coarse", self.is_coarse, (size,), "b")
        count = len(checks.stored_array("patterns", self.patterns, (None, 2 + RANK, beams // aps)))
        checks.stored_array("pattern_odds", self.pattern_odds, (aps, count))
        if self.places is not None:
            checks.stored_array("places", self.places, (size, 3))


def learn_prior(task: Task, columns: Columns, rng: np.random.Generator) -> Prior:
    aps = columns.groups
    survey = task.train
    rows = np.arange(len(survey.sweeps_db))
    limit = min(_MAX_SWEEPS, _MAX_CELLS // task.game.beams)
    rows = at_most(rows, limit, rng) if survey.routes is None else rows[:limit]  # a route's slots must stay in order
    levels = columns.arranged(survey.sweeps_db[rows] - np.float32(task.game.floor_db))
    latent, unit_db = _latent(levels)
    features = features_of(levels, aps, rng)
    error_m = task.game.rules.position_error_m or 0
    positions_m = None if survey.positions_m is None else survey.positions_m[rows]
    if positions_m is not None and not site_variance_m2(positions_m, error_m):
        positions_m = None
    if positions_m is not None:
        features = np.hstack([features, _position_features(positions_m, error_m, unit_db)], dtype=np.float32)

    count = min(len(levels) // _SWEEPS_PER_COMPONENT, _MAX_COMPONENTS, _MAX_COMPONENT_CELLS // levels.shape[1])
    fine = cluster(latent, features, max(count, 1), aps, unit_db, rng)
    coarse = cluster(latent, features, max(count // _FINE_PER_COARSE, 1), aps, unit_db, rng)
    components = np.concatenate([fine.components, coarse.components])
    # In order of best beam, a systematic sample of the components is a stratified one.
    order = components[:, MEAN].argmax(axis=1).argsort(kind="stable")
    shared = shared_axes(np.vstack([fine.residuals, coarse.residuals]), aps, rng)
    patterns, pattern_odds, _ = _patterns(latent, aps, unit_db, rng)
    prior = Prior(
        components=components[order],
        shared=shared,
        shares=np.concatenate([fine.shares, coarse.shares])[order],
        is_coarse=order >= len(fine.shares),
        unit_db=unit_db,
        patterns=patterns,
        pattern_odds=pattern_odds,
    )

    if survey.routes is not None:
        belongs = order.argsort()[np.column_stack([fine.nearest, coarse.nearest[:, 0] + len(fine.shares)])]
        routes = survey.routes[rows]
        steps = np.flatnonzero(routes[1:] == routes[:-1])
        if steps.size:
            prior.moves = learn_moves(belongs[steps], belongs[steps + 1], len(order))
        if steps.size and task.game.horizon:
            prior.forecaster = learn_forecaster(levels, belongs, routes, task.game.horizon)
    if positions_m is not None:
        places = [learn_places(positions_m, clusters.labels, error_m) for clusters in (fine, coarse)]
        prior.places = np.vstack(places)[order]
    return prior


def imagined_prior(levels: NDArray, aps: int, has_places: bool, rng: np.random.Generator) -> Prior:
    """The patterns of imagined sweeps, and vague components that await their users."""
    latent, unit_db = _latent(levels)
    patterns, pattern_odds, residuals = _patterns(latent, aps, unit_db, rng)
    vague = np.zeros((_MEMORY, 2 + RANK, levels.shape[1]), np.float32)
    vague[:, MEAN] = latent.mean(axis=0)
    vague[:, SPREAD] = latent.std(axis=0)
    return Prior(
        components=vague,
        shared=np.tile(shared_axes(residuals, 1, rng), aps),
        shares=np.full(_MEMORY, _UNUSED),
        is_coarse=np.zeros(_MEMORY, bool),
        unit_db=unit_db,
        patterns=patterns,
        pattern_odds=pattern_odds,
        places=np.zeros((_MEMORY, 3)) if has_places else None,
    )


def _position_features(positions_m: NDArray, error_m: float, unit_db: float) -> NDArray:
    site_m2 = site_variance_m2(positions_m, error_m)
    units_per_m = _POSITION_WEIGHT * unit_db / np.sqrt(error_m**2 + 1e-4 * site_m2)
    return units_per_m * (positions_m - positions_m.mean(axis=0))


def _latent(levels: NDArray) -> tuple[NDArray, float]:
    """The levels with those at the floor put under it, and the unit."""
    heard = levels > 0
    unit_db = max(float(levels.std(where=heard)), 0.01) if heard.any() else 1.0
    return np.where(heard, levels, np.float32(-_UNDER_FLOOR * unit_db)), unit_db


def _patterns(latent: NDArray, aps: int, unit_db: float, rng: np.random.Generator) -> tuple[NDArray, NDArray, NDArray]:
    """Clusters of the links of all APs together, their odds at each AP, and some residuals."""
    users = rng.permutation(len(latent))[: max(_PATTERN_LINKS // aps, 1)]
    links = latent[users].reshape(-1, latent.shape[1] // aps)
    count = max(min(_PATTERNS, len(links) // _SWEEPS_PER_COMPONENT), 1)
    found = cluster(links, features_of(links.clip(0), 1, rng), count, 1, unit_db, rng)
    by_ap = found.nearest[:, 0].reshape(-1, aps).T
    own = np.array([np.bincount(labels, minlength=len(found.shares)) / len(labels) for labels in by_ap])
    odds = _OWN_PATTERN_SHARE * own + (1 - _OWN_PATTERN_SHARE) * found.shares
    return found.components, odds, found.residuals
