"""What an agent is, and what it may know."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from beamgym import checks, keys
from beamgym.envs.rules import Rules, sweep_reports_db
from beamgym.envs.game import Game
from beamgym.envs.setting import load_setting
from beamgym.envs.single import BeamEnv
from beamgym.envs.vector import BeamVectorEnv
from beamgym.radio import ula
from beamgym.scenarios.identity import Footprint
from beamgym.scenarios.table import SPLITS
from beamgym.version import __version__


class Agent(Protocol):
    """Chooses beams for a batch of episodes. Only `act` is required.

    An agent may also have:

    - `fit(task)`: learn from a `Task`.
    - `fitted`: true if you have fitted it yourself, so that an evaluation leaves it as it is; false to have it fitted.
    - `reset(keys)` or `reset(keys, game)`: a batch of episodes starts, with a seed for each, under this `Game`.
    - `codebook`: a phase-only (beams, antennas) array, through which it meets the users.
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
            obs: (episodes, features). The episodes of a batch are always in step.

        Returns:
            (episodes,) beam indices.
        """
        ...


class Survey(NamedTuple):
    """What an operator could collect."""

    sweeps_db: NDArray  # (users, beams): one noisy report of every beam
    channels: NDArray | None  # (users, antennas): noisy estimates, where the scenario has channels
    routes: NDArray | None  # each row's route, where users move; the rows of a route are consecutive slots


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

    @property
    def rounds(self) -> tuple[int, ...]:
        return Rules(self.options.get("probes", 1)).rounds

    def as_json(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name not in ("features", "seconds", "users")}


class Task(Game):
    """What an agent may learn from: all that a `Game` tells, surveys, and the simulator. No test user is in it.

    Args:
        env: A short name, an id, or a scenario class or object.
        seed: Fixes the surveys. An agent seeds its own randomness from it too.
        survey_size: The most sweeps in a survey.
        options: The rules, and the scenario's own options.

    Example:
        >>> task = beamgym.Task("dmimo", survey_size=100, probes=[8, 4])
        >>> task.train.sweeps_db.shape, task.rounds
        ((100, 320), (8, 4))
    """

    def __init__(self, env: Any, seed: int = 0, survey_size: int | None = None, **options: Any) -> None:
        setting = load_setting(env, **options).changed(split="train")
        super().__init__(setting)
        self.seed = checks.integer("seed", seed, 0, 2**32 - 1)
        self.survey_size = None if survey_size is None else checks.integer("survey_size", survey_size)
        table = setting.table
        visible = table.subset(table.splits != SPLITS.index("test"))
        visible = replace(visible, groups={}, layout=self.layout, codebook=self.codebook)
        described = {name: setting.options[name] for name in setting.scenario_options}
        self._setting = replace(setting, scenario=None, scenario_options=described, table=visible)
        self._footprint = table.footprint
        self._learned_from: str | None = None

    @cached_property
    def train(self) -> Survey:
        """The training survey: `sweeps_db` as (users, beams), and `channels` and `routes` where there are any."""
        return self._survey("train")

    @cached_property
    def val(self) -> Survey:
        """The validation survey, like `train`."""
        return self._survey("val")

    def make_env(self, split: str = "train", num_envs: int | None = None, **options: Any) -> Any:
        """Make the simulator. Its rewards use the truth, so a result says that its agent learned from it.

        Args:
            split: "train" or "val".
            num_envs: The number of copies, for a vector environment.
            options: Other rules, or a vector environment's own arguments.

        Returns:
            A Gymnasium environment.
        """
        checks.one_of("a task's split", split, ("train", "val"))
        self._learned_from = "simulator"
        if num_envs is None:
            return BeamEnv(self._setting, split=split, **options)
        return BeamVectorEnv(self._setting, num_envs, split=split, **options)

    def record(self) -> FitRecord:
        """Describe the fit so far.

        Returns:
            The settings, what was learned from, and hashes of the users that could be.
        """
        setting = self._setting
        return FitRecord(
            setting.env_id,
            setting.options,
            self.seed,
            self.survey_size,
            setting.table.beams,
            setting.table.floor_db,
            self._learned_from,
            features=self.observation.features,
            users=self._footprint if self._learned_from else None,
        )

    def _survey(self, split: str) -> Survey:
        self._learned_from = self._learned_from or "survey"
        table = self._setting.table
        key = keys.key_sequence(self.seed, keys.SURVEY, len(SPLITS))[SPLITS.index(split)]
        rng = np.random.default_rng(key)
        users, routes = table.surveyed(split, self.survey_size, rng)
        report_keys = keys.key_sequence(key, keys.REPORT, len(users))
        sweeps_db = sweep_reports_db(self._setting.rules.packed(table), table.sweeps_db, users, report_keys)
        channels = None if table.channels is None else table.channels[users]
        if channels is not None and table.estimate_snr_db is not None:
            error_power = np.mean(abs(channels) ** 2, axis=1, keepdims=True) / 10 ** (table.estimate_snr_db / 10)
            channels += np.sqrt(error_power) * ula.complex_normal(rng, channels.shape)
        return Survey(sweeps_db, channels, routes)
