"""What an agent is told of a game."""

import copy
from dataclasses import replace
from itertools import accumulate
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from beamgym.games.observation import View
from beamgym.games.receiver import round_reports_db
from beamgym.games.setting import Setting


class Game:
    """What an agent is told of the game that it is about to play. An environment has it as `env.unwrapped.game`.

    Attributes:
        rules: The options that every environment has.
        rounds, probes: The probes in each round, and their sum.
        serve: "strongest" or "chosen".
        horizon: The slots between naming a beam and scoring it.
        noise_db, step_db, floor_db: A report's Gaussian error, quantisation step and weakest level.
        samples, noise_power_db: What a report averages, and the noise on the scale of the levels; each may be None.
        silence_db: About what a beam reports if it carries no signal: the noise, or else the floor.
        beams: How many beams can be probed. With `rules.stop`, this number is also the action that stops.
        serving_beams: How many of them, from the first on, can serve.
        layout: What the serving beams stand for: `shape`, and each one's `ap`, `azimuth_deg` and `zenith_deg`.
        panel: The rows and columns of an AP's elements, or None if the scenario has only levels.
        aps: The APs that can share a probe, or None likewise.
        codebook: (beams, antennas) complex, each AP's serving beams, or None if they are not known.
        probing_codebook: (probes, APs, antennas) complex, the probe-only beams, or None if they are not known.
        observation: Where each part of an observation is.

    Example:
        >>> game = gym.make("beamgym/DMIMO-v0", probes=[8, 4], probing_beams="wide").unwrapped.game
        >>> game.rounds, game.beams, game.layout.shape
        ((8, 4), 360, (10, 4, 8))
    """

    def __init__(self, setting: Setting) -> None:
        self.rules, table, spatial = setting.rules, setting.table, setting.table.spatial
        self.rounds, self.probes, self.serve = self.rules.rounds, sum(self.rules.rounds), self.rules.serve
        self.horizon = getattr(table, "horizon", 0)
        self.noise_db, self.step_db, self.floor_db = self.rules.noise_db, self.rules.step_db, table.floor_db
        self.samples, self.noise_power_db = self.rules.samples_on(table), table.noise_power_db
        self.silence_db = max(self.floor_db, table.noise_power_db or 0.0) if self.samples else self.floor_db
        self.beams, self.serving_beams = table.beams, table.serving_beams
        self.panel: Any = None if spatial is None else spatial.panel
        self.aps: Any = None if spatial is None else spatial.aps
        arrays = copy.deepcopy((table.layout, table.codebook, table.probing_codebook))  # the agent's to write to
        self.layout, self.probing_codebook = arrays[0], arrays[2]
        self.codebook: Any = arrays[1]
        self.observation = setting.kind.layout_of(table, self.rules)
        self._packed = self.rules.packed(table)

    def decode(self, obs: NDArray) -> View:
        """Read observations back in dB.

        Args:
            obs: One observation, or a batch as (episodes, features).

        Returns:
            `reports_db` (NaN where there is none), `probed`, `pending` and `unreported` for each beam; the counters
            `left_in_round`, `left` and `naming`; and `position_m` or None. When tracking, also each beam's `last_db`
            and its `age` in slots.
        """
        layout = self.observation
        columns = np.shape(obs)[-1] - (layout.one_shot.features - layout.beams)
        if layout.memory and (columns % 3 or columns < 3 * self.serving_beams):
            layout = layout.one_shot
        if self.panel:  # an agent's own codebook may have other beams
            layout = replace(layout, beams=columns // 3 if layout.memory else columns)
        return layout.decode(obs)

    def hear(self, true_db: ArrayLike, rng: np.random.Generator) -> NDArray:
        """Simulate the reports of an episode's first probes, round by round, as a learner needs to.

        Args:
            true_db: (users, probes), the levels of the beams in the order of probing.
            rng: The source of the errors.

        Returns:
            (users, probes) reports in dB, with NaN for a beam that goes unreported.

        Example:
            >>> game = beamgym.Task("dmimo", probes=[3], noise_db=0, samples=None, reports="nr")
            >>> game.hear([[-70.2, -75.5, -110]], np.random.default_rng(0))
            array([[ -71.,  -75., -101.]], dtype=float32)
        """
        levels_db = np.asarray(true_db, float)
        if levels_db.ndim != 2 or not levels_db.shape[1]:
            raise ValueError(f"true_db must be (users, probes), not of shape {levels_db.shape}")
        ends = [end for end in accumulate(self.rounds) if end < levels_db.shape[1]]
        rounds_db = [part.copy() for part in np.split(levels_db, ends, axis=1)]
        for round_db in rounds_db:
            round_reports_db(self._packed, round_db.ravel(), rng.integers(2**63, size=round_db.size), round_db.shape[1])
        return np.hstack(rounds_db, dtype=np.float32)
