"""What an agent is, and what it may know."""

import copy
import math
from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from typing import Any, NamedTuple, Protocol, Self

import numpy as np
from numpy.typing import NDArray

from beamgym import checks, keys
from beamgym.describing import digest
from beamgym.envs.single import BeamEnv
from beamgym.envs.vector import BeamVectorEnv
from beamgym.games.observation import ObservationLayout
from beamgym.games.receiver import sweep_reports_db, told_positions_m
from beamgym.games.rules import Rules
from beamgym.games.setting import load_setting
from beamgym.games.spec import Game
from beamgym.radio import ula
from beamgym.radio.covariances import Covariances, Factors
from beamgym.tables.identity import Footprint
from beamgym.tables.table import SPLITS
from beamgym.version import __version__


class Agent(Protocol):
    """Chooses beams for a batch of episodes. Only `act` is required.

    An agent may also have:

    - `fit(task)`: learn from a `Task`.
    - `fitted`: true if you have fitted it yourself, so that an evaluation leaves it as it is; false to have it fitted.
    - `reset(keys)` or `reset(keys, game)`: a batch of episodes starts, with a seed for each, under this `Game`.
    - `codebook`: a phase-only (beams, antennas) array, through which it meets the users.
    - `probing_codebook`: its own probe-only beams, (probes, APs, antennas), in place of the environment's.
    - `update(obs)`: in an online evaluation, learn from the final observations of a batch.
    - `one_shot = True`: when tracking, start it afresh in each slot, on the observation without the memory.
    - `ranking(obs)`: a score for each beam, (episodes, beams), from which 3GPP's figures are reported. It is read
      after the probes of `set_b`, if the agent has that; `ranks_by_level = True` says that the scores are levels in dB.

    Example:
        >>> class InOrder:
        ...     def act(self, obs):
        ...         return (obs != 0).argmin(axis=1)  # the first unprobed beam
        >>> beamgym.evaluate(InOrder, "cell", probes=64, noise_db=0, step_db=0, episodes=20).mean_gap_db
        0.0
    """

    def act(self, obs: NDArray) -> NDArray:
        """Choose the next beam of each episode.

        Args:
            obs: (episodes, features). The episodes of a batch are always in step. One that has stopped has no probes
                left, and its action is ignored until the others have stopped too.

        Returns:
            (episodes,) beam indices.
        """
        ...


class Survey(NamedTuple):
    """What an operator could collect."""

    sweeps_db: NDArray  # (users, beams): one noisy report of every beam
    channels: NDArray | None  # (users, antennas): noisy estimates, where the scenario has channels
    routes: NDArray | None  # each row's route, where users move; the rows of a route are consecutive slots
    positions_m: NDArray | None = None  # (users, 2), as noisy as the observed ones, if the game tells any


@dataclass(frozen=True, eq=False)
class FitRecord:
    """What an agent was fitted on. A fitted agent has it as `fitted_on`."""

    env: str | None = None
    options: dict[str, Any] = field(default_factory=dict)  # as JSON
    seed: int = 0
    survey_size: int | None = None
    beams: int = 0
    floor_db: float = 0.0
    learned_from: str | None = None
    beamgym: str = __version__
    features: int = 0  # of an observation
    seconds: float | None = None
    users: Footprint | None = field(default=None, repr=False)  # those that it could learn from
    probe_only_beams: int = 0  # of `beams`
    probes_id: str = ""  # a hash of their codebook
    online_episodes: int = 0
    met: Footprint | None = field(default=None, repr=False)  # the users of those episodes

    @property
    def layout(self) -> ObservationLayout:
        """That of the observations of the fit."""
        position, stop = self.options.get("position_error_m") is not None, bool(self.options.get("stop"))
        layout = ObservationLayout(self.beams, self.beams - self.probe_only_beams, self.floor_db, False, position, stop)
        return replace(layout, memory=self.features > layout.features)

    @property
    def rules(self) -> Rules:
        """Those of the fit."""
        return Rules(**{each.name: self.options[each.name] for each in fields(Rules) if each.name in self.options})

    @property
    def rounds(self) -> tuple[int, ...]:
        return Rules(self.options.get("probes", 1)).rounds

    def as_json(self) -> dict[str, Any]:
        hidden = ("features", "seconds", "users", "probes_id", "met")
        return {name: value for name, value in vars(self).items() if name not in hidden}


def probes_id(game: Game) -> str:
    return "" if game.probing_codebook is None else digest(game.probing_codebook)


class Task(Game):
    """What an agent may learn from: all that a `Game` tells, surveys, and the simulator. No test user is in it.

    Args:
        env: A short name, an id, or a scenario class or object.
        seed: Fixes the surveys. An agent seeds its own randomness from it too.
        survey_size: The most sweeps in a survey.
        online: There is no survey and no simulator, only what a `Game` tells.
        options: The rules, and the scenario's own options.

    Example:
        >>> task = beamgym.Task("dmimo", survey_size=100, probes=[8, 4])
        >>> task.train.sweeps_db.shape, task.rounds
        ((100, 320), (8, 4))
    """

    def __init__(
        self, env: Any, seed: int = 0, survey_size: int | None = None, online: bool = False, **options: Any
    ) -> None:
        setting = load_setting(env, **options).changed(split="train")
        super().__init__(setting)
        self.seed = checks.integer("seed", seed, 0, 2**32 - 1)
        self.survey_size = None if survey_size is None else checks.integer("survey_size", survey_size)
        self.online = checks.one_of("online", online, (False, True))
        if online and survey_size:
            raise ValueError("online there is no survey: leave survey_size out")
        table = setting.table
        visible = table.subset(table.splits != SPLITS.index("test"))
        visible = replace(visible, groups={}, layout=self.layout, codebook=self.codebook)
        described = {name: setting.options[name] for name in setting.scenario_options}
        self._setting = replace(setting, scenario=None, scenario_options=described, table=visible)
        self._footprint = table.footprint
        self._sources: set[str] = set()  # shared with the tasks that `with_probes` makes

    @property
    def game(self) -> Game:
        """The game that the agent is to play."""
        return self

    @cached_property
    def train(self) -> Survey:
        """The training survey: `sweeps_db` as (users, beams), and `channels`, `routes` and `positions_m` if any."""
        return self._survey("train")

    @cached_property
    def val(self) -> Survey:
        """The validation survey, like `train`."""
        return self._survey("val")

    def covariances(self, split: str = "train", size: int | None = None) -> Covariances:
        """Estimate the spatial covariance of each surveyed link. A result says that its agent learned from channels.

        Each estimate has the receiver's noise and one report's error in its gain, or is the survey's noisy channel.

        Args:
            split: "train" or "val". The rows are those of that survey.
            size: Take only this many of them, evenly spaced.

        Returns:
            Compact covariances. `powers(codebook)` gives any probes' powers, and `matrices()` writes them out.

        Example:
            >>> task = beamgym.Task("dmimo", survey_size=100)
            >>> task.covariances().matrices().shape, task.covariances().beam_powers(task.codebook).shape
            ((100, 10, 32, 32), (100, 320))
        """
        table = self._setting.table
        if table.spatial is None:
            raise ValueError("this scenario has only levels, and no channels or covariances to learn from")
        self._use("channels", split)
        users, _, rng = self._surveyed(split)
        rows = np.arange(len(users))
        if size is not None and checks.integer("size", size) < len(users):
            rows = np.arange(size) * len(users) // size
        if table.channels is not None:
            return Factors(self._estimated_channels(users, rng)[rows, None, None], table.spatial.panel)
        links, (panel_rows, panel_columns) = (len(rows), table.spatial.aps), table.spatial.panel
        checks.table_size("the table of covariances", math.prod(links), 4 * panel_rows * panel_columns)
        covariances = table.spatial[users[rows]].loaded()
        if self.samples and self.noise_power_db is not None:
            covariances = covariances.estimated(rng, 10 ** (self.noise_power_db / 10), self.samples)
        error_db = rng.normal(0, math.hypot(self.noise_db, self.rules.bias_db), links)
        return covariances.changed(10 ** (error_db / 10), *np.zeros((2, *links)))

    def with_probes(self, probing_beams: Any) -> Self:
        """The same task with other probe-only beams, in its surveys and its simulator.

        Args:
            probing_beams: As the option of that name; None for none.

        Returns:
            A task. What is learned from it counts as learned from this one.

        Example:
            >>> beamgym.Task("cell", survey_size=50).with_probes("wide").train.sweeps_db.shape
            (50, 72)
        """
        task = copy.copy(self)
        task._setting = self._setting.changed(probing_beams=probing_beams)
        Game.__init__(task, task._setting)
        for survey in ("train", "val"):
            vars(task).pop(survey, None)
        return task

    def make_env(self, split: str = "train", num_envs: int | None = None, **options: Any) -> Any:
        """Make the simulator. Its rewards use the truth, so a result says that its agent learned from it.

        Args:
            split: "train" or "val".
            num_envs: The number of copies, for a vector environment.
            options: Other rules, or a vector environment's own arguments.

        Returns:
            A Gymnasium environment.
        """
        self._use("simulator", split)
        if num_envs is None:
            return BeamEnv(self._setting, split=split, **options)
        return BeamVectorEnv(self._setting, num_envs, split=split, **options)

    def carry_on(self, earlier: FitRecord) -> None:
        """Say that this fit goes on from an earlier one, so that its record keeps that one's users out of tests too.

        Args:
            earlier: The agent's `fitted_on`.
        """
        self._footprint = self._footprint.joined(earlier.users)

    def record(self) -> FitRecord:
        """Describe the fit so far.

        Returns:
            The settings, what was learned from, and hashes of the users that could be.
        """
        setting = self._setting
        learned_from = next((source for source in ("simulator", "channels", "survey") if source in self._sources), None)
        return FitRecord(
            setting.env_id,
            setting.options,
            self.seed,
            self.survey_size,
            setting.table.beams,
            setting.table.floor_db,
            learned_from,
            features=self.observation.features,
            users=self._footprint if learned_from else None,
            probe_only_beams=setting.table.beams - setting.table.serving_beams,
            probes_id=probes_id(self),
        )

    def _use(self, source: str, split: str) -> None:
        checks.one_of("a task's split", split, ("train", "val"))
        if self.online:
            raise ValueError(
                f"online there is no {source} to learn from: an agent has only its reports, in update(obs)"
            )
        self._sources.add(source)

    def _key(self, split: str) -> int:
        return keys.key_sequence(self.seed, keys.SURVEY, len(SPLITS))[SPLITS.index(split)]

    def _surveyed(self, split: str) -> tuple[NDArray, NDArray | None, np.random.Generator]:
        rng = np.random.default_rng(self._key(split))
        return *self._setting.table.surveyed(split, self.survey_size, rng), rng

    def _survey(self, split: str) -> Survey:
        self._use("survey", split)
        table, (users, routes, rng) = self._setting.table, self._surveyed(split)
        report_keys = keys.key_sequence(self._key(split), keys.REPORT, len(users))
        # An error that stays for an episode stays for a route.
        episode_keys = report_keys if routes is None else report_keys[np.searchsorted(routes, routes)]
        return Survey(
            sweep_reports_db(self._packed, table.sweeps_db, users, episode_keys, report_keys),
            None if table.channels is None else self._estimated_channels(users, rng),
            routes,
            told_positions_m(self._packed, table.positions_m[users], report_keys)  # type: ignore[index]
            if self.observation.position
            else None,
        )

    def _estimated_channels(self, users: NDArray, rng: np.random.Generator) -> NDArray:
        table: Any = self._setting.table
        channels = table.channels[users]
        if table.estimate_snr_db is not None:
            error_power = np.mean(abs(channels) ** 2, axis=1, keepdims=True) / 10 ** (table.estimate_snr_db / 10)
            channels += np.sqrt(error_power) * ula.complex_normal(rng, channels.shape)
        return channels
