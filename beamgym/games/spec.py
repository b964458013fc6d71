"""What an agent is told of a game."""

import copy
import math
from dataclasses import dataclass, fields, replace
from functools import cached_property
from itertools import accumulate
from typing import Self

import numpy as np
from gymnasium.spaces import Box, Discrete, Space
from numpy.typing import NDArray

from beamgym import checks
from beamgym.compiled import record
from beamgym.describing import describe, digest
from beamgym.files.columns import folded
from beamgym.games.observation import ObservationLayout, View
from beamgym.games.receiver import round_reports_db
from beamgym.games.rules import Rules
from beamgym.radio.layout import BeamLayout
from beamgym.tables.routes import RouteTable
from beamgym.tables.table import SweepTable
from beamgym.tensors import Array, like, namespace

_SSB_SAMPLES = 127  # the resource elements of a synchronisation signal
_MOST_STEERED = 4096
_NEPERS = math.log(10) / 10  # of a power, for each dB
_NR_CEILING_DBM = -44.0  # the strongest level that NR can report; on any other scale it has no meaning


@dataclass(frozen=True, eq=False, kw_only=True)
class Game:
    """What an agent is told of the game that it is about to play. An environment has it as `env.unwrapped.game`.

    It cannot be changed: another game is another environment. Fits, saved agents and results keep it whole.

    Attributes:
        rules: The options that every environment has.
        rounds, probes: The probes in each round, and their sum.
        serve: "strongest" or "chosen".
        slots, horizon: The searches in an episode; and the slots between naming a beam and scoring it.
        noise_db, step_db, floor_db: A report's Gaussian error, quantisation step and weakest level.
        samples, noise_power_db: What a report averages, and the noise on the scale of the levels; each may be None.
        level_unit: That of the levels, such as "dBm".
        silence_db: About what a beam reports if it carries no signal: the noise, or else the floor.
        beams: How many beams can be probed. With `rules.stop`, this number is also the action that stops.
        serving_beams: How many of them, from the first on, can serve.
        layout: What the serving beams stand for: `shape`, and each one's `ap`, `azimuth_deg` and `zenith_deg`; and
            their `ids`, if the data names them.
        panel: The rows and columns of an AP's elements, or None if the scenario has only levels.
        aps: The APs that can share a probe, or None likewise.
        codebook: (beams, antennas) complex, each AP's serving beams, or None if they are not known.
        probing_codebook: (probes, APs, antennas) complex, the probe-only beams, or None if they are not known.
        probes_id: A hash of that codebook.
        observation: Where each part of an observation is.

    Example:
        >>> game = gym.make("beamgym/DMIMO-v0", probes=[8, 4], probing_beams="wide").unwrapped.game
        >>> game.rounds, game.beams, game.layout.shape
        ((8, 4), 360, (10, 4, 8))
    """

    rules: Rules
    layout: BeamLayout
    observation: ObservationLayout
    slots: int = 1
    samples: int | None = None
    noise_power_db: float | None = None
    level_unit: str = "dB"
    panel: tuple[int, int] | None = None
    aps: int | None = None
    codebook: NDArray | None = None
    probing_codebook: NDArray | None = None
    probes_id: str = ""

    @classmethod
    def of(cls, table: SweepTable, rules: Rules, steers: bool = False) -> Self:
        """Describe a game.

        Args:
            table, rules: What it is played on, and by.
            steers: Whether its agent steers probes, as it may anyway under `rules.steered`.

        Returns:
            The game, with copies of the table's arrays, so that an agent which writes to them harms no other.
        """
        if rules.probing_beams is not None:
            rules = replace(rules, probing_beams=describe(rules.probing_beams))
        spatial = table.spatial
        slots = table.slots if isinstance(table, RouteTable) else 1
        observation = ObservationLayout(
            table.beams,
            table.serving_beams,
            table.floor_db,
            memory=isinstance(table, RouteTable),
            position=rules.position_error_m is not None,
            stop=rules.stop,
            steered=_steered_probes(table, rules) if steers or rules.steered else 0,
        )
        return cls(
            rules=rules,
            layout=copy.deepcopy(table.layout),
            observation=observation,
            slots=slots,
            samples=_samples(rules, table),
            noise_power_db=table.noise_power_db,
            level_unit=table.level_unit,
            panel=None if spatial is None else spatial.panel,
            aps=None if spatial is None else spatial.aps,
            codebook=copy.deepcopy(table.codebook),
            probing_codebook=copy.deepcopy(table.probing_codebook),
            probes_id="" if table.probing_codebook is None else digest(table.probing_codebook),
        )

    @property
    def rounds(self) -> tuple[int, ...]:
        return self.rules.rounds

    @property
    def probes(self) -> int:
        return sum(self.rules.rounds)

    @property
    def serve(self) -> str:
        return self.rules.serve

    @property
    def horizon(self) -> int:
        return self.rules.horizon

    @property
    def noise_db(self) -> float:
        return self.rules.noise_db

    @property
    def step_db(self) -> float:
        return self.rules.step_db

    @property
    def floor_db(self) -> float:
        return self.observation.floor_db

    @property
    def beams(self) -> int:
        return self.observation.beams

    @property
    def serving_beams(self) -> int:
        return self.observation.serving_beams

    @property
    def silence_db(self) -> float:
        if self.samples and self.noise_power_db is not None:
            return max(self.floor_db, self.noise_power_db)
        return self.floor_db

    @cached_property
    def packed(self) -> NDArray:
        """One record, from which kernels read each rule by name. None is 0, and a choice is its number."""
        values: dict[str, float] = {}
        for each in fields(self.rules):
            value = vars(self.rules).get(each.name)
            check = each.metadata.get("check")
            if check is checks.one_of:
                values[each.name] = each.metadata["limits"][0].index(value)
            elif check is checks.number:
                values[each.name] = float(value or 0)
            elif check is checks.integer:
                values[each.name] = int(value or 0)
        values |= {
            "beams": self.beams,
            "serving_beams": self.serving_beams,
            "first_steered": self.observation.first_steered,
            "pays_each_round": not self.observation.memory,
            "floor_db": float(np.float32(self.floor_db)),
            "nr_ceiling_db": _NR_CEILING_DBM if self.level_unit == "dBm" else np.inf,
            "samples": self.samples or 0,
            "noise_power_db": float(self.noise_power_db or 0),
        }
        names = ((name, "f8" if isinstance(value, float) else "i8") for name, value in values.items())
        return np.array([tuple(values.values())], record(*names))

    def action_space(self) -> Space:
        """That of one environment, as is `observation_space`."""
        if not self.rules.steered:
            return Discrete(self.observation.actions)
        assert self.aps is not None and self.panel is not None
        return Box(-1, 1, (2 * self.aps * math.prod(self.panel),))

    def observation_space(self) -> Box:
        return self.observation.space(self.probes)

    def other_beams(self, fitted: Game) -> str | None:
        """Compare the beams' ids with those of an agent's fit. Beams without ids are matched by their places.

        Args:
            fitted: The game of that fit.

        Returns:
            The first difference in words, or None.
        """
        for had, has in zip(fitted.layout.ids or (), self.layout.ids or (), strict=False):
            if folded(had) != folded(has):
                return f"was fitted on the beam {had!r} where this data has the beam {has!r}: fit a new one"
        return None

    def decode(self, obs: NDArray) -> View:
        """Read observations back in dB.

        Args:
            obs: One observation, or a batch as (episodes, features).

        Returns:
            `reports_db` (NaN where there is none), `probed`, `pending` and `unreported` for each beam; the counters
            `left_in_round`, `left` and `naming`; and `position_m` or None. When steering, also `steered_db`, the report
            of each probe in turn. When tracking, also each beam's `last_db` and its `age` in slots.
        """
        layout = self.observation
        columns = np.shape(obs)[-1] - (layout.one_shot.features - layout.beams)
        if layout.memory and (columns % 3 or columns < 3 * self.serving_beams):
            layout = layout.one_shot
        if self.panel:  # an agent's own codebook may have other beams
            layout = replace(layout, beams=columns // 3 if layout.memory else columns)
        return layout.decode(obs)

    def hear(self, true_db: Array, rng: np.random.Generator, made: int = 0) -> Array:
        """Simulate the reports of an episode's probes, round by round, as a learner needs to.

        Args:
            true_db: (users, probes), the levels of the beams in the order of probing: an array, or a torch tensor.
            rng: The source of the errors.
            made: The probes that came before these.

        Returns:
            (users, probes) reports in dB, with NaN for a beam that goes unreported. A tensor's reports have the
            gradient of the mean level of signal plus noise.

        Example:
            >>> game = beamgym.Task("dmimo", probes=[3], noise_db=0, samples=None, reports="nr")
            >>> game.hear([[-70.2, -75.5, -110]], np.random.default_rng(0))
            array([[ -71.,  -75., -101.]], dtype=float32)
        """
        xp = namespace(true_db)
        if xp is not np:
            reports_db = like(true_db, self.hear(true_db.detach().cpu().numpy(), rng, made))
            mean_db = xp.logaddexp(true_db * _NEPERS, xp.full_like(true_db, self.silence_db * _NEPERS)) / _NEPERS
            return reports_db + (mean_db - mean_db.detach())
        levels_db = np.asarray(true_db, float)
        if levels_db.ndim != 2 or not levels_db.shape[1]:
            raise ValueError(f"true_db must be (users, probes), not of shape {levels_db.shape}")
        ends = [end - made for end in accumulate(self.rounds) if 0 < end - made < levels_db.shape[1]]
        rounds_db = [part.copy() for part in np.split(levels_db, ends, axis=1)]
        for round_db in rounds_db:
            round_reports_db(self.packed, round_db.ravel(), rng.integers(2**63, size=round_db.size), round_db.shape[1])
        return np.hstack(rounds_db, dtype=np.float32)


def _steered_probes(table: SweepTable, rules: Rules) -> int:
    if table.spatial is None or table.codebook is None:
        raise ValueError("steered probes need channels or covariances, and this scenario has only levels")
    return checks.integer("the probes of a search that is steered", sum(rules.rounds), 1, _MOST_STEERED)


def _samples(rules: Rules, table: SweepTable) -> int | None:
    if not isinstance(rules.samples, str):
        return rules.samples
    is_ideal = not rules.noise_db and not rules.step_db
    return None if is_ideal or table.noise_power_db is None else _SSB_SAMPLES
