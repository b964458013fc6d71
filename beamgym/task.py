"""What an agent is, and what it may know."""

from dataclasses import replace
from functools import cached_property
from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from beamgym import __version__, checks, keys
from beamgym.envs.observation import View
from beamgym.envs.rules import sweep_reports_db
from beamgym.envs.setting import Setting, load_setting
from beamgym.envs.single import BeamEnv, TrackingEnv
from beamgym.envs.vector import BeamVectorEnv
from beamgym.radio import ula
from beamgym.scenarios.table import SPLITS


class Agent(Protocol):
    """Only `act` is required. An agent may also have:

    - `fit(task)`: learn from a `Task`. beamgym calls it once, unless the agent's `fitted` is true.
    - `reset(keys)`: a batch of episodes starts, with an integer seed for each.
    - `codebook`: a phase-only (beams, antennas) array, through which it meets the users.
    - `one_shot = True`: when tracking, start it afresh in each slot, on the one-shot observation.
    - `ranking(obs)`: a score for each beam, (episodes, beams), from which Top-K/1 is reported.
    """

    def act(self, obs: NDArray) -> NDArray:
        """(episodes, features) -> (episodes,) beam indices. The episodes of a batch are always in step."""
        ...


class Survey(NamedTuple):
    """What an operator could collect."""

    sweeps_db: NDArray  # (users, beams): one noisy report of every beam
    channels: NDArray | None  # (users, antennas): noisy estimates, where the scenario has channels
    routes: NDArray | None  # tracking: each row's route; the rows of a route are consecutive slots


class Task:
    """The schedule, the beam layout, the report model and the surveys of an environment. No test user is in it."""

    def __init__(self, env: str | Setting, seed: int = 0, survey_size: int | None = None, **options: Any) -> None:
        setting = load_setting(env, **options)
        table = setting.table
        self.seed = checks.integer("seed", seed, 0, 2**32 - 1)
        self.survey_size = None if survey_size is None else checks.integer("survey_size", survey_size)
        self.rounds = setting.rounds
        self.probes = sum(self.rounds)
        self.serve, self.noise_db, self.step_db = (setting.options[name] for name in ("serve", "noise_db", "step_db"))
        self.floor_db, self.beams, self.layout, self.codebook = (
            table.floor_db,
            table.beams,
            table.layout,
            table.codebook,
        )
        self.tracking = setting.tracking
        visible = replace(table.subset(table.splits != SPLITS.index("test")), groups={})
        self._setting = replace(
            setting,
            table=visible,
            options=setting.described_options() | {"probes": list(self.rounds), "split": "train"},
        )
        self._options = setting.described_options() | {"split": "train"}
        self._learned_from: str | None = None

    @cached_property
    def train(self) -> Survey:
        return self._survey("train")

    @cached_property
    def val(self) -> Survey:
        return self._survey("val")

    def decode(self, obs: NDArray) -> View:
        """Reports in dB, masks and counters, for one observation or a batch."""
        return self._setting.decode(obs)

    def make_env(self, split: str = "train", num_envs: int | None = None, **options: Any) -> Any:
        """The training or validation environment; a vector one if `num_envs` is given. Its rewards use the truth."""
        checks.one_of("a task's split", split, ("train", "val"))
        self._learned_from = "simulator"
        if num_envs is not None:
            return BeamVectorEnv(self._setting, num_envs, split=split, **options)
        return (TrackingEnv if self.tracking else BeamEnv)(self._setting, split=split, **options)

    def description(self) -> dict[str, Any]:
        """What an agent was fitted on, as JSON."""
        return {
            "env": self._setting.env_id,
            "options": self._options,
            "seed": self.seed,
            "survey_size": self.survey_size,
            "beams": self.beams,
            "floor_db": self.floor_db,
            "learned_from": self._learned_from,
            "beamgym": __version__,
        }

    def _survey(self, split: str) -> Survey:
        self._learned_from = self._learned_from or "survey"
        table = self._setting.table
        key = keys.key_sequence(self.seed, keys.SURVEY, len(SPLITS))[SPLITS.index(split)]
        rng = np.random.default_rng(key)
        users = table.users(split)
        # Thinning gives the population's mix. Handing over weights would reveal the groups.
        weights = table.weights_of(users)
        users = users[rng.random(len(users)) < weights / weights.max()]
        if self.survey_size is not None and self.survey_size < len(users):
            users = (
                users[: self.survey_size]
                if self.tracking
                else np.sort(rng.choice(users, self.survey_size, replace=False))
            )
        sweeps_db = sweep_reports_db(
            self._setting.rules, table.sweeps_db, users, keys.key_sequence(key, keys.REPORT, len(users))
        )
        channels = None if table.channels is None else table.channels[users]
        if channels is not None and table.estimate_snr_db is not None:
            error_power = np.mean(abs(channels) ** 2, axis=1, keepdims=True) / 10 ** (table.estimate_snr_db / 10)
            channels += np.sqrt(error_power) * ula.complex_normal(rng, channels.shape)
        return Survey(sweeps_db, channels, table.blocks[users] if self.tracking else None)
