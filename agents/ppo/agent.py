"""The PPO agent."""

from dataclasses import dataclass, field
from functools import partial
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from beamgym import ENV_IDS, checks
from beamgym.agents.base import mean_gap_db
from beamgym.agents.networks import Network, seeded_torch
from beamgym.agents.ppo.features import Features
from beamgym.task import Task

_VALIDATIONS = 30
_VALIDATION_GAMES = 4000


@dataclass(eq=False)
class PPO:
    """Masked PPO on the simulator. The policy kept is the one that did best on validation users.

    `guidance` weighs a second, supervised loss that pulls the policy towards the beams that would truly have improved
    on the serving one; 0 is plain PPO. `log_dir` turns on TensorBoard logs.
    """

    steps: int = 4_000_000
    width: int = 256
    learning_rate: float = 6e-3
    guidance: float = 1.0
    device: str = "cpu"
    log_dir: str | None = None
    policy: Network = field(init=False, repr=False)
    features: Features = field(init=False, repr=False)
    curve: list[list[float]] = field(init=False, repr=False)  # steps, training gap and validation gap in dB
    fitted_on: dict[str, Any] = field(init=False, repr=False)
    on_validation: ClassVar[Any] = None  # set it to a function, to hear the steps done and the gap in dB

    def __post_init__(self) -> None:
        checks.integer("steps", self.steps)
        checks.integer("width", self.width)
        checks.number("learning_rate", self.learning_rate, 0, 1)
        checks.number("guidance", self.guidance, 0)

    @property
    def fitted(self) -> bool:
        return hasattr(self, "fitted_on")

    @property
    def one_shot(self) -> bool:
        return not self.fitted or self.fitted_on["env"] != ENV_IDS["tracking"]

    def fit(self, task: Task) -> None:
        """If this is interrupted, the agent is left fitted with its best policy so far."""
        from beamgym.agents.ppo.training import ENVS, tensorboard, train

        envs = task.make_env("train", ENVS, autoreset_mode="SameStep")
        validation = task.make_env("val", 64 if task.tracking else _VALIDATION_GAMES)
        envs.reset(seed=task.seed * ENVS)
        features, best_gap_db = Features.of(envs.true_sweep_db, task.floor_db, task.tracking), np.inf
        self.curve = []
        with seeded_torch(task.seed, self.device), tensorboard(self.log_dir) as log:
            for steps, training_gap_db, policy in train(self, envs, features, _VALIDATIONS):
                gap_db = mean_gap_db(validation, partial(_act, policy, features), task.seed)
                self.curve.append([steps, training_gap_db, gap_db])
                if gap_db < best_gap_db:
                    best_gap_db, self.policy, self.features, self.fitted_on = (
                        gap_db,
                        policy,
                        features,
                        task.description(),
                    )
                log(steps, {"gap_db/training": training_gap_db, "gap_db/validation": gap_db})
                if self.on_validation:
                    self.on_validation(steps, gap_db)

    def act(self, obs: NDArray) -> NDArray:
        if not self.fitted:
            raise ValueError("PPO is not fitted: call beamgym.fit(agent, env) first")
        return _act(self.policy, self.features, obs)


def _act(policy: Network, features: Features, obs: NDArray) -> NDArray:
    inputs, allowed = features(obs)
    return np.where(allowed, policy(inputs)[:, :-1], -np.inf).argmax(axis=1)
