"""The PPO agent."""

from dataclasses import dataclass, field
from functools import partial

import numpy as np
from numpy.typing import ArrayLike, NDArray

from beamgym import checks
from beamgym.agents.base import Validated, mean_score_db
from beamgym.agents.learning.networks import Network, seeded_torch
from beamgym.agents.ppo.features import Features
from beamgym.games.observation import ObservationLayout
from beamgym.games.spec import Game
from beamgym.options import option
from beamgym.task import Task

_VALIDATION_GAMES = 4000
_VALIDATION_ROUTES = 64


@dataclass(eq=False)
class PPO(Validated):
    """Masked PPO on the simulator. The policy kept is the one that did best on validation users.

    If the game has probe-only beams, it spends the rounds in the first half of its budget on them.

    Example:
        >>> agent = beamgym.fit(PPO(steps=1, width=8), "cell", antennas=8, probes=2)
        >>> len(agent.curve)  # validations
        1
    """

    uses_probe_only = True
    steps: int = option(4_000_000, "The environment steps to train for.", checks.integer)
    width: int = option(256, "The units in each of the two hidden layers.", checks.integer)
    learning_rate: float = option(6e-3, "Adam's, at the start.", checks.number, 0, 1)
    guidance: float = option(
        1.0,
        "The weight of a supervised loss that favours the beams that would truly have improved on the serving one; "
        "0 is plain PPO.",
        checks.number,
        0,
    )
    device: str = option("cpu", "The torch device to train on.")
    log_dir: str | None = option(None, "A folder for TensorBoard logs.")
    discount: float | None = option(
        None,
        "What a reward counts for, for each step that it lies ahead. By default it is 0.9, or 0.99 in a game with "
        "probe-only beams or stopping.",
        checks.number,
        0,
        1,
    )
    gae_lambda: float = option(0.8, "The λ of generalised advantage estimation.", checks.number, 0, 1)
    clip: float = option(0.2, "How far an update may change the odds of an action, as a share.", checks.number, 0)
    policy: Network = field(init=False, repr=False)
    features: Features = field(init=False, repr=False)
    curve: list[list[float]] = field(init=False, repr=False)  # steps, training gap and validation score in dB

    @property
    def one_shot(self) -> bool:  # type: ignore[override]
        return not self.fitted or not self.features.tracking

    def reset(self, keys: ArrayLike, game: Game | None = None) -> None:
        super().reset(keys, game)
        if self.layout.one_shot != self._fitted_layout.one_shot:
            raise ValueError("its network was trained on other beams, or another choice of stop or position: fit anew")

    def fit(self, task: Task) -> None:
        """If this is interrupted, the agent is left fitted with its best policy so far."""
        from beamgym.agents.ppo.training import ENVS, tensorboard, train

        envs = task.make_env("train", ENVS, autoreset_mode="SameStep")
        validation = task.make_env("val", _VALIDATION_ROUTES if task.game.observation.memory else _VALIDATION_GAMES)
        first, _ = envs.reset(seed=task.seed * ENVS)
        features = Features.of(task.game, envs.true_sweep_db, task.game.decode(first).position_m)
        best_gap_db = np.inf
        self.curve = []
        self._told_layout = None
        with seeded_torch(task.seed, self.device), tensorboard(self.log_dir) as writer:
            for steps, training_gap_db, policy in train(self, envs, features):
                gap_db = mean_score_db(validation, partial(_act, task.game.observation, policy, features), task.seed)
                self.curve.append([steps, training_gap_db, gap_db])
                if gap_db < best_gap_db:
                    best_gap_db = gap_db
                    self.policy = policy
                    self.features = features
                    self.fitted_on = task.record()
                if writer:
                    writer.add_scalar("gap_db/training", training_gap_db, steps)
                    writer.add_scalar("gap_db/validation", gap_db, steps)
                if self.on_validation:
                    self.on_validation(steps, gap_db)

    def act(self, obs: NDArray) -> NDArray:
        """Choose the next beam of each episode.

        Args:
            obs: (episodes, features).

        Returns:
            (episodes,) beam indices.
        """
        return _act(self.layout, self.policy, self.features, obs)


def _act(layout: ObservationLayout, policy: Network, features: Features, obs: NDArray) -> NDArray:
    inputs, allowed = features(obs, layout)
    return np.where(allowed, policy(inputs)[:, :-1], -np.inf).argmax(axis=1)
