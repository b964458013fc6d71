"""Untrained searches that know only the array: they match the powers heard to those of one path."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike, NDArray

from beamgym.agents.base import top_unprobed
from beamgym.agents.probing.base import ProbingAgent
from beamgym.games.observation import View
from beamgym.games.spec import Game
from beamgym.radio import probes, ula
from beamgym.radio.panel import steering
from beamgym.task import Task

_OFFSETS = np.array([-1 / 3, 0, 1 / 3])  # of the paths tried around each serving beam, in beamwidths
_MISFIT, _SHARPNESS = 0.02, 4  # a path's odds fall as (what it leaves unexplained + the first) ** −(the second)
_CAUTION = 0.01  # against explaining a strong report by a null, in the gains of one element
_COSINE_STEPS = 2**14  # a power of two, so that no cosine of a grid lies halfway between two steps
_EDGE_LOSS = 0.1  # of the odds of a path along a panel, whose elements are strongest at boresight
_TIE_BREAK = 0.003  # the largest share of its score that a beam gives up


@dataclass(eq=False)
class MatchedSearch(ProbingAgent):
    """Weighs each direction by how much of the amplitudes heard one path there explains, and probes the likeliest."""

    serving: NDArray = field(init=False, repr=False)  # (beams, antennas), of each AP
    paths: NDArray = field(init=False, repr=False)  # (beams · offsets, antennas): the array's response to each
    prior: NDArray = field(init=False, repr=False)  # the odds of each path
    silence_db: float = field(init=False, repr=False)

    def design(self, task: Task, count: int) -> NDArray:
        """The probing codebook, for `count` first probes."""
        raise NotImplementedError

    def learn(self, task: Task) -> None:
        self.probing_codebook, self.serving = self.design(task, self.first_probes(task)), np.asarray(task.codebook)
        v, u = probes.cosines_of(self.serving, task.panel)
        around_u = (u[:, None] + _OFFSETS * 2 / max(task.panel[1], len(np.unique(np.rint(u * _COSINE_STEPS))))).ravel()
        self.paths = steering(np.repeat(v, len(_OFFSETS)), around_u, task.panel) * self.serving.shape[1] ** 0.5
        # Users stand on the ground, so most are seen near the horizon.
        odds = 1 / (abs(v) + 0.1)
        if task.game.panel[0] > 1:  # a line of elements is taken to have no pattern
            odds *= 1 - _EDGE_LOSS * u**2
        self.prior = np.repeat(odds, len(_OFFSETS)).astype(np.float32)
        self.silence_db = task.silence_db
        vars(self).pop("_amplitudes", None)

    def reset(self, keys: ArrayLike, game: Game | None = None) -> None:
        super().reset(keys, game)
        self._silence_db = game.silence_db if game else self.silence_db

    def scores(self, view: View) -> NDArray:
        return self._served(self._odds(view))

    def confirming(self, view: View, count: int) -> NDArray:
        """Each beam serves the likeliest paths that those before it would miss."""
        odds, probed = self._odds(view), view.probed[:, : self.layout.serving_beams].copy()
        episodes, chosen = np.arange(len(odds)), []
        for _ in range(count):
            chosen.append(top_unprobed(self._served(odds), probed, 1)[:, 0])
            ap, beam = np.divmod(chosen[-1], len(self.serving))
            odds[episodes, ap] *= 1 - self._shares[beam]
            probed[episodes, chosen[-1]] = True
        return np.column_stack(chosen)

    def _served(self, odds: NDArray) -> NDArray:
        return _untied((odds.reshape(-1, len(self.paths)) @ self._shares.T).reshape(len(odds), -1))

    @property
    def _shares(self) -> NDArray:
        """(beams, paths): each beam's gain, as a share of the best beam's."""
        return (self._amplitudes[0] / self._amplitudes[0].max(axis=0)) ** 2

    def _odds(self, view: View) -> NDArray:
        """(episodes, APs, paths): how likely each is to be the user's main path."""
        (narrow, own), serving_beams = self._amplitudes, self.layout.serving_beams
        power = np.nan_to_num(10 ** ((view.reports_db - getattr(self, "_silence_db", self.silence_db)) / 10) - 1).clip(
            0
        )
        heard, measured = np.sqrt(power / (power.sum(axis=1, keepdims=True) + 1e-9)), view.probed & ~view.pending

        def summed(values: NDArray, exponent: int) -> NDArray:
            """Over the beams, for each path. A serving beam has only its own AP's paths."""
            of_own_ap = values[:, :serving_beams].reshape(-1, len(self.serving)) @ narrow**exponent
            return of_own_ap.reshape(len(values), -1) + values[:, serving_beams:] @ own**exponent

        explained = summed(heard, 1) ** 2 / (summed(measured.astype(np.float32), 2) + _CAUTION)
        misfit = 1 + _MISFIT - explained
        odds = (misfit.min(axis=1, keepdims=True) / misfit) ** _SHARPNESS
        return odds.reshape(len(heard), -1, len(self.paths)) * self.prior

    @cached_property
    def _amplitudes(self) -> tuple[NDArray, NDArray]:
        """What each path gives in an AP's serving beams, and each path of each AP in each probe."""
        own = [ula.gains(self.paths, beams).T for beams in self.probing_codebook.swapaxes(0, 1)]
        narrow = ula.gains(self.paths, self.serving).T
        return np.sqrt(narrow + self.scattered), np.sqrt(np.hstack(own) + self.scattered / len(own))

    @property
    def scattered(self) -> float:
        """What any beam collects from other paths, as a share of what one element does from the main one."""
        return 0.01


@dataclass(eq=False)
class Compressive(MatchedSearch):
    """Probes with pseudo-random beams from all APs at once, matches on power alone, and confirms the top K.

    Example:
        >>> beamgym.evaluate(Compressive(), "cell", probes=[16, 4], snr_db=20, episodes=50).mean_gap_db < 4
        True
    """

    def design(self, task: Task, count: int) -> NDArray:
        return probes.random_probes(task.aps, task.panel[0] * task.panel[1], count, task.seed)

    @property
    def scattered(self) -> float:
        return 0.05 * self.probing_codebook.shape[1]  # every AP is heard in each probe


@dataclass(eq=False)
class Hierarchical(MatchedSearch):
    """Sweeps wide beams, and then the narrow ones under the strongest, as networks do today.

    The wide beams divide the APs and their azimuths evenly; if there are fewer of them than APs, several APs share one.
    The neighbouring wide beams' reports order the narrow ones. If a wide beam covers many, and there are rounds to
    spare, beams of a middle width come between.

    Example:
        >>> beamgym.evaluate(Hierarchical(), "cell", probes=[8, 4], episodes=50).mean_gap_db < 6
        True
    """

    wide: int = field(init=False, repr=False)  # the first of its probes; the others are of the middle width

    @property
    def set_b(self) -> NDArray:
        return super().set_b[: self.wide]

    def design(self, task: Task, count: int) -> NDArray:
        serving, aps = np.asarray(task.codebook), task.aps
        if set(task.rounds) == {1}:  # the same number for each AP, if that leaves enough
            count = max(count // aps, 1) * aps if aps <= task.probes - 4 else count
        self.wide = min(count, task.serving_beams)
        wide = np.zeros((self.wide, aps, serving.shape[1]), np.complex64)
        if self.wide < aps:
            for probe, senders in zip(wide, np.array_split(np.arange(aps), self.wide), strict=True):
                probe[senders] = probes.wide_beams(serving, task.panel, 1) / len(senders) ** 0.5
        else:
            for ap, own in enumerate(np.array_split(np.arange(self.wide), aps)):
                wide[own, ap] = probes.wide_beams(serving, task.panel, len(own))
        rounds_left = np.count_nonzero(np.cumsum(task.rounds) > self.wide)
        if rounds_left < 2 or task.probes < self.wide + 4 or task.serving_beams <= 16 * self.wide:
            return wide
        return np.vstack([wide, probes.wide_probes(serving, aps, task.panel)])

    def plan(self, view: View, count: int) -> NDArray:
        made, first_middle = self.probes - int(view.left[0]), self.layout.serving_beams + self.wide
        in_the_middle = self.wide <= made and made + count <= self.wide + (self.probes - self.wide) / 2
        if not in_the_middle or first_middle == self.read_beams:
            return super().plan(view, count)
        likeliest = self.scores(view).argmax(axis=1) * len(_OFFSETS) + len(_OFFSETS) // 2
        gains = self._amplitudes[1][self.wide :, likeliest].T
        return first_middle + top_unprobed(_untied(gains), view.probed[:, first_middle:], count)


def _untied(scores: NDArray) -> NDArray:
    """(episodes, beams) scores, with each beam's lowered a little more than the one before it.

    Symmetry gives many beams the same score. Rounding would choose among them, and it differs between processors.
    """
    return scores * np.linspace(1, 1 - _TIE_BREAK, scores.shape[1], dtype=np.float32)
