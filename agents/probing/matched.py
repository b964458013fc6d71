"""Untrained searches that know only the array: they match the powers heard to those of one path."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from beamgym.agents.base import top_unprobed
from beamgym.agents.probing.antennas import Antennas
from beamgym.agents.probing.base import ProbingAgent
from beamgym.games.observation import View
from beamgym.games.spec import Game
from beamgym.radio import probes, ula
from beamgym.radio.panel import steering
from beamgym.task import Task

_OFFSETS = np.array([-1 / 3, 0, 1 / 3])  # of the paths tried around each serving beam, in beamwidths
_MISFIT = 0.02  # a path's odds fall as (what it leaves unexplained + _MISFIT) ** −_SHARPNESS
_SHARPNESS = 4
_CAUTION = 0.01  # against explaining a strong report by a null, in the gains of one element
_COSINE_STEPS = 2**14  # a power of two, so that no cosine of a grid lies halfway between two steps
_EDGE_LOSS = 0.1  # of the odds of a path along a panel, whose elements are strongest at boresight
_TIE_BREAK = 0.003  # the largest share of its score that a beam gives up


class _Amplitudes(NamedTuple):
    """What each path gives in each beam."""

    serving: NDArray  # (beams, paths), of one AP
    probes: NDArray  # (probes, APs · paths)


@dataclass(eq=False)
class MatchedSearch(ProbingAgent):
    """Weighs each direction by how much of the amplitudes heard one path there explains, and probes the likeliest."""

    serving: NDArray = field(init=False, repr=False)  # (beams, antennas), of each AP
    paths: NDArray = field(init=False, repr=False)  # (beams · offsets, antennas): the array's response to each
    prior: NDArray = field(init=False, repr=False)  # the odds of each path
    silence_db: float = field(init=False, repr=False)

    def __post_init__(self) -> None:
        super().__post_init__()
        self._told_silence_db: float | None = None
        self._known_amplitudes: _Amplitudes | None = None

    def design(self, task: Task, antennas: Antennas, count: int) -> NDArray:
        """The probing codebook, for `count` first probes."""
        raise NotImplementedError

    def learn(self, task: Task) -> None:
        antennas = Antennas.of(task.game)
        rows, columns = antennas.panel
        self.probing_codebook = self.design(task, antennas, self.first_probes(task.game))
        self.serving = np.asarray(antennas.codebook)
        v, u = probes.cosines_of(self.serving, antennas.panel)
        azimuths = len(np.unique(np.rint(u * _COSINE_STEPS)))
        around_u = u[:, None] + _OFFSETS * 2 / max(columns, azimuths)
        self.paths = steering(np.repeat(v, len(_OFFSETS)), around_u.ravel(), antennas.panel) * (rows * columns) ** 0.5
        # Users stand on the ground, so most are seen near the horizon.
        odds = 1 / (abs(v) + 0.1)
        if rows > 1:  # a line of elements is taken to have no pattern
            odds *= 1 - _EDGE_LOSS * u**2
        self.prior = np.repeat(odds, len(_OFFSETS)).astype(np.float32)
        self.silence_db = task.game.silence_db
        self._known_amplitudes = None

    def reset(self, keys: ArrayLike, game: Game | None = None) -> None:
        super().reset(keys, game)
        self._told_silence_db = game.silence_db if game else None

    def scores(self, view: View) -> NDArray:
        return self._served(self._odds(view))

    def confirming(self, view: View, count: int) -> NDArray:
        """Each beam serves the likeliest paths that those before it would miss."""
        odds = self._odds(view)
        probed = view.probed[:, : self.layout.serving_beams].copy()
        episodes = np.arange(len(odds))
        chosen = []
        for _ in range(count):
            chosen.append(top_unprobed(self._served(odds), probed, 1)[:, 0])
            ap, beam = np.divmod(chosen[-1], len(self.serving))
            odds[episodes, ap] *= 1 - self._shares[beam]
            probed[episodes, chosen[-1]] = True
        return np.column_stack(chosen)

    def _served(self, odds: NDArray) -> NDArray:
        by_ap = odds.reshape(-1, len(self.paths)) @ self._shares.T
        return _untied(by_ap.reshape(len(odds), -1))

    @property
    def _shares(self) -> NDArray:
        """(beams, paths): each beam's gain, as a share of the best beam's."""
        return (self._amplitudes.serving / self._amplitudes.serving.max(axis=0)) ** 2

    def _odds(self, view: View) -> NDArray:
        """(episodes, APs, paths): how likely each is to be the user's main path."""
        narrow, own = self._amplitudes
        serving_beams = self.layout.serving_beams
        silence_db = self.silence_db if self._told_silence_db is None else self._told_silence_db
        over_silence = 10 ** ((view.reports_db - silence_db) / 10) - 1
        power = np.nan_to_num(over_silence).clip(0)
        heard = np.sqrt(power / (power.sum(axis=1, keepdims=True) + 1e-9))
        measured = view.probed & ~view.pending

        def summed(values: NDArray, exponent: int) -> NDArray:
            """Over the beams, for each path. A serving beam has only its own AP's paths."""
            of_own_ap = values[:, :serving_beams].reshape(-1, len(self.serving)) @ narrow**exponent
            return of_own_ap.reshape(len(values), -1) + values[:, serving_beams:] @ own**exponent

        explained = summed(heard, 1) ** 2 / (summed(measured.astype(np.float32), 2) + _CAUTION)
        misfit = 1 + _MISFIT - explained
        odds = (misfit.min(axis=1, keepdims=True) / misfit) ** _SHARPNESS
        return odds.reshape(len(heard), -1, len(self.paths)) * self.prior

    @property
    def _amplitudes(self) -> _Amplitudes:
        if self._known_amplitudes is None:
            of_each_ap = [ula.gains(self.paths, beams).T for beams in self.probing_codebook.swapaxes(0, 1)]
            self._known_amplitudes = _Amplitudes(
                serving=np.sqrt(ula.gains(self.paths, self.serving).T + self.scattered),
                probes=np.sqrt(np.hstack(of_each_ap) + self.scattered / len(of_each_ap)),
            )
        return self._known_amplitudes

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

    def design(self, task: Task, antennas: Antennas, count: int) -> NDArray:
        return probes.random_probes(antennas.aps, antennas.codebook.shape[1], count, task.seed)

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

    def design(self, task: Task, antennas: Antennas, count: int) -> NDArray:
        game = task.game
        aps, panel, serving = antennas
        if max(game.rounds) == 1 and aps <= game.probes - 4:  # the same number for each AP, if that leaves enough
            count = max(count // aps, 1) * aps
        self.wide = min(count, game.serving_beams)
        wide = np.zeros((self.wide, aps, serving.shape[1]), np.complex64)
        if self.wide < aps:
            for probe, senders in zip(wide, np.array_split(np.arange(aps), self.wide), strict=True):
                probe[senders] = probes.wide_beams(serving, panel, 1) / len(senders) ** 0.5
        else:
            for ap, own in enumerate(np.array_split(np.arange(self.wide), aps)):
                wide[own, ap] = probes.wide_beams(serving, panel, len(own))
        rounds_left = np.count_nonzero(np.cumsum(game.rounds) > self.wide)
        if rounds_left < 2 or game.probes < self.wide + 4 or game.serving_beams <= 16 * self.wide:
            return wide
        return np.vstack([wide, probes.wide_probes(serving, aps, panel)])

    def plan(self, view: View, count: int) -> NDArray:
        made = self.probes - int(view.left[0])
        first_middle = self.layout.serving_beams + self.wide
        in_the_middle = self.wide <= made and made + count <= self.wide + (self.probes - self.wide) / 2
        if not in_the_middle or first_middle == self.read_beams:
            return super().plan(view, count)
        likeliest = self.scores(view).argmax(axis=1) * len(_OFFSETS) + len(_OFFSETS) // 2
        gains = self._amplitudes.probes[self.wide :, likeliest].T
        return first_middle + top_unprobed(_untied(gains), view.probed[:, first_middle:], count)


def _untied(scores: NDArray) -> NDArray:
    """(episodes, beams) scores, with each beam's lowered a little more than the one before it.

    Symmetry gives many beams the same score. Rounding would choose among them, and it differs between processors.
    """
    return scores * np.linspace(1, 1 - _TIE_BREAK, scores.shape[1], dtype=np.float32)
