"""Learns from the survey's routes how users move between components, and what they hear some slots later."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import scipy
from numpy.typing import NDArray

from beamgym.compiled import chunks

_MEMBERSHIP = (0.45, 0.2, 0.12, 0.08, 0.15)  # of a sweep in its four nearest fine components, and its coarse one
_CLOSE_MEMBERSHIP = (0.6, 0.2, 0.1, 0.07, 0.03)  # the same, where slots are looked up and need less blur
LOOKS_BACK = (2, 5, 9)  # slots; where a user was then tells which way it is going
_OTHER_WAY = 0.002  # the odds of a surveyed slot whose past is nothing like the user's
_PERSISTENCE = 0.85  # the share of a user's difference from the surveyed slots that lasts over the horizon


def learn_moves(before: NDArray, after: NDArray, size: int) -> list[NDArray]:
    """Transitions between soft memberships, which blur. Staying put is mixed back in, as often as the routes did."""
    pairs = (before[:, :, None] * size + after[:, None, :]).ravel()
    weights = np.tile(np.outer(_MEMBERSHIP, _MEMBERSHIP).ravel(), len(before))
    counts = np.bincount(pairs, weights, size**2).reshape(size, size) + 1e-3 * np.eye(size)
    stay = np.mean(before[:, 0] == after[:, 0]) ** 2
    moves = (1 - stay) * counts / counts.sum(axis=1, keepdims=True) + stay * np.eye(size)
    source, target = np.nonzero(moves)
    return [source.astype(np.int32), target.astype(np.int32), moves[source, target].astype(np.float32)]


@dataclass(eq=False)
class Forecaster:
    """Predicts levels from the surveyed slots whose route went on for the horizon."""

    horizon: int
    belongs: NDArray  # (slots, 5): the components of each
    earlier: NDArray  # (looks back, slots): the slot of its route that long before, or the route's first
    onward: NDArray  # (slots, beams): the levels after the horizon, less the share of the present ones that persists

    def predict(self, levels: NDArray, posteriors: list[NDArray]) -> NDArray:
        """Each user's levels after the horizon, from the slots that were like its own, and came from the same way.

        `posteriors` has the (users, components) of the last few slots, the present one first.
        """
        onward = np.empty_like(levels)
        for part in chunks(len(levels), 64):
            weights = self._likeness(posteriors[0][part])
            for slots, earlier in zip(LOOKS_BACK, self.earlier, strict=True):
                if slots < len(posteriors):
                    past = self._likeness(posteriors[slots][part])[earlier]
                    weights *= np.sqrt(past / past.max(axis=0) + np.float32(_OTHER_WAY))
            onward[part] = (weights / weights.sum(axis=0)).T @ self.onward
        return onward + _PERSISTENCE * levels

    def _likeness(self, posteriors: NDArray) -> NDArray:
        """(slots, users): each component's weight, shared among its slots."""
        weights = np.maximum(posteriors[:, : self._members.shape[1]].T, 1e-20).astype(np.float32, order="C")
        return self._members @ weights

    @cached_property
    def _members(self) -> scipy.sparse.csr_array:
        slots = np.arange(len(self.belongs)).repeat(len(_MEMBERSHIP))
        components = self.belongs.ravel()
        shares = np.tile(_CLOSE_MEMBERSHIP, len(self.belongs))
        shares /= np.bincount(components, shares)[components]
        return scipy.sparse.csr_array((shares.astype(np.float32), (slots, components)))


def learn_forecaster(levels: NDArray, belongs: NDArray, routes: NDArray, horizon: int) -> Forecaster | None:
    """None if no route lasts for the horizon."""
    rows = np.flatnonzero(routes[horizon:] == routes[:-horizon])
    if not rows.size:
        return None
    first = np.searchsorted(routes[rows], routes[rows])
    earlier = np.maximum(np.arange(len(rows)) - np.array(LOOKS_BACK)[:, None], first)
    onward = levels[rows + horizon] - np.float32(_PERSISTENCE) * levels[rows]
    return Forecaster(horizon, belongs[rows], earlier, onward)
