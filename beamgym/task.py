"""What an agent is, and what it may know."""

import copy
import math
from dataclasses import replace
from functools import cached_property
from typing import Any, NamedTuple, Protocol, Self

import numpy as np
from numpy.typing import NDArray

from beamgym import checks, keys
from beamgym.envs.single import BeamEnv
from beamgym.envs.vector import BeamVectorEnv
from beamgym.games.fit_record import FitRecord
from beamgym.games.receiver import sweep_reports_db, told_positions_m
from beamgym.games.setting import Setting, load_setting
from beamgym.radio import ula
from beamgym.radio.covariances import Covariances, Factors
from beamgym.tables.splits import SPLITS

_SOURCES = ("simulator", "channels", "survey")  # from the one that tells the most


class Agent(Protocol):
    """Chooses beams for a batch of episodes. Only `act` is required.

    An agent may also have:

    - `fit(task)`: learn from a `Task`.
    - `fitted`: true if you have fitted it yourself, so that an evaluation scores it as it is. Otherwise an evaluation
      fits a copy of it.
    - `reset(keys)` or `reset(keys, game)`: a batch of episodes starts, with a seed for each, under this `Game`.
    - `codebook`: a phase-only (beams, antennas) array, through which it meets the users.
    - `probing_codebook`: its own probe-only beams, (probes, APs, antennas), in place of the environment's.
    - `steers = True`: `act` may return the weights of a probe for each user, and `decode(obs).steered_db` has reports.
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
            (episodes,) beam indices; or, if it steers, complex weights as (episodes, APs, antennas).
        """
        ...


class Survey(NamedTuple):
    """What an operator could collect."""

    sweeps_db: NDArray  # (users, beams): one noisy report of every beam
    channels: NDArray | None  # (users, antennas): noisy estimates, where the scenario has channels
    routes: NDArray | None  # each row's route, where users move; the rows of a route are consecutive slots
    positions_m: NDArray | None = None  # (users, 2), as noisy as the observed ones, if the game tells any


class Task:
    """What an agent may learn from: the game, surveys, and the simulator. No test user is in it.

    It has the `Game` as `game`, and answers for it too: `task.rounds` is `task.game.rounds`.

    Args:
        env: A short name, an id, or a scenario class or object.
        seed: Fixes the surveys. An agent seeds its own randomness from it too.
        survey_size: The most sweeps in each of the two surveys. The covariances and the simulator then have no others.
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
        self.seed = checks.integer("seed", seed, 0, 2**32 - 1)
        self.survey_size = None if survey_size is None else checks.integer("survey_size", survey_size)
        self.online = checks.one_of("online", online, (False, True))
        if online and survey_size:
            raise ValueError("online there is no survey: leave survey_size out")
        self.game = setting.game()
        table = setting.table
        visible = table.subset(table.splits != SPLITS.index("test"))
        visible = replace(visible, groups={}, layout=self.game.layout, codebook=self.game.codebook)
        described = {name: setting.options[name] for name in setting.scenario_options}
        self._setting = replace(setting, scenario=None, scenario_options=described, table=visible)
        self._users = table.footprint
        self._sources: set[str] = set()  # these two are shared with the tasks that `with_probes` makes
        self._earlier: list[FitRecord] = []

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or name == "game":  # as while it is being copied
            raise AttributeError(name)
        return getattr(self.game, name)

    def __setattr__(self, name: str, value: object) -> None:
        if name != "game" and name in dir(vars(self).get("game")) and not name.startswith("_"):
            raise AttributeError(f"cannot set {name} on a task: pass it as an option, to the task or to its make_env")
        super().__setattr__(name, value)

    def __dir__(self) -> list[str]:
        return [*super().__dir__(), *dir(self.game)]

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
        links = (len(rows), table.spatial.aps)
        checks.table_size("the table of covariances", *table.spatial[users[rows]].real_shape())
        covariances = table.spatial[users[rows]].loaded()
        game = self.game
        if game.samples and game.noise_power_db is not None:
            covariances = covariances.estimated(rng, 10 ** (game.noise_power_db / 10), game.samples)
        error_db = rng.normal(0, math.hypot(game.noise_db, game.rules.bias_db), links)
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
        return self._in(self._setting.changed(probing_beams=probing_beams))

    def steering(self) -> Self:
        """The same task as an agent that `steers` gets it, with room in its observations for steered probes.

        Returns:
            A task. What is learned from it counts as learned from this one.
        """
        return self._in(replace(self._setting, steers=True))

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
        setting = self._setting
        if self.survey_size:
            rows = np.concatenate([self._surveyed(each)[0] for each in ("train", "val")])
            setting = replace(setting, table=setting.table.only_surveyed(rows))
        if num_envs is None:
            return BeamEnv(setting, split=split, **options)
        return BeamVectorEnv(setting, num_envs, split=split, **options)

    def carry_on(self, earlier: FitRecord) -> None:
        """Say that this fit goes on from an earlier one, so that its record keeps that one's users out of tests too.

        Args:
            earlier: The agent's `fitted_on`.
        """
        self._earlier.append(earlier)

    def record(self, saw_all: bool = False) -> FitRecord:
        """Describe the fit so far.

        Args:
            saw_all: Take it that the agent has seen every user that it could, even if it has not asked for any.

        Returns:
            The settings, what was learned from, and hashes of the users that could be.
        """
        learned_from = next((source for source in _SOURCES if source in self._sources), None)
        if saw_all and not learned_from and not self.online:
            learned_from = "task"
        record = FitRecord(
            env=self._setting.env_id,
            options=self._setting.options,
            game=self._setting.game(),
            seed=self.seed,
            survey_size=self.survey_size,
            learned_from=learned_from,
            users=self._users if learned_from else None,
        )
        for earlier in self._earlier:
            record = record.after(earlier)
        return record

    def _in(self, setting: Setting) -> Self:
        task = copy.copy(self)
        task._setting = setting
        task.game = setting.game()
        for survey in ("train", "val"):
            vars(task).pop(survey, None)
        return task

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
        table = self._setting.table
        users, routes, rng = self._surveyed(split)
        report_keys = keys.key_sequence(self._key(split), keys.REPORT, len(users))
        # An error that stays for an episode stays for a route.
        episode_keys = report_keys if routes is None else report_keys[np.searchsorted(routes, routes)]
        sweeps_db = sweep_reports_db(self.game.packed, table.sweeps_db, users, episode_keys, report_keys)
        channels = None if table.channels is None else self._estimated_channels(users, rng)
        positions_m = None
        if self.game.observation.position and table.positions_m is not None:
            positions_m = told_positions_m(self.game.packed, table.positions_m[users], report_keys)
        return Survey(sweeps_db, channels, routes, positions_m)

    def _estimated_channels(self, users: NDArray, rng: np.random.Generator) -> NDArray:
        table = self._setting.table
        assert table.channels is not None
        channels = table.channels[users]
        if table.estimate_snr_db is not None:
            error_power = np.mean(abs(channels) ** 2, axis=1, keepdims=True) / 10 ** (table.estimate_snr_db / 10)
            channels += np.sqrt(error_power) * ula.complex_normal(rng, channels.shape)
        return channels
