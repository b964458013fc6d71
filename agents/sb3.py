"""Plays a Stable-Baselines3 model as it was trained."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from gymnasium.spaces import Box, Discrete
from numpy.typing import ArrayLike, NDArray

from beamgym import checks, user_code
from beamgym.games.fit_record import FitRecord
from beamgym.games.setting import Setting
from beamgym.games.spec import Game
from beamgym.options import Options, option
from beamgym.task import Task

_IF_A_BOX = ": a policy of weights needs steered=True, and the array that it was trained for"


def is_sb3_model(agent: Any) -> bool:
    return all(hasattr(agent, name) for name in ("predict", "observation_space", "action_space"))


@dataclass(eq=False)
class SB3Agent(Options):
    """A Stable-Baselines3 model as an agent. An evaluation wraps a bare model in this, with the default options.

    It applies the masks, the `VecFrameStack` and the `VecNormalize` that the model was trained with, and refuses a
    model that was trained on observations that it cannot reproduce.

    Example:
        >>> from stable_baselines3 import PPO
        >>> model = PPO("MlpPolicy", beamgym.make_sb3_env("cell", probes=4), device="cpu")
        >>> beamgym.evaluate(SB3Agent(model, deterministic=True), "cell", probes=4, episodes=10).learned_from
        'simulator'
    """

    model: Any = option(None, "The model.")
    deterministic: bool | None = option(
        None,
        "Play the likeliest action, or sample one. By default a policy without masks is sampled, as in training, since "
        "its likeliest action is often the same beam again; a masked one, and DQN, play their best.",
        checks.one_of,
        (False, True),
    )
    normaliser: Any = option(
        None, "The `VecNormalize` of training; by default the model's own. False says that observations need none."
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if not is_sb3_model(self.model):
            raise ValueError(f"{type(self.model).__name__} is not a Stable-Baselines3 model")
        self._masked = "action_masks" in user_code.parameters(self.model.predict)
        self._logits = getattr(getattr(self.model, "policy", self.model), "action_net", None)  # DQN has none
        has_weights = isinstance(self.model.action_space, Box)
        if self.deterministic is None:
            self.deterministic = self._masked or self._logits is None or has_weights
        if has_weights and not self.deterministic:
            raise ValueError("a policy of weights is played by its mean: leave deterministic out")
        if self.normaliser is None:
            self.normaliser = getattr(self.model, "get_vec_normalize_env", lambda: None)()
        if self.normaliser not in (None, False) and not hasattr(self.normaliser, "normalize_obs"):
            raise ValueError(f"normaliser must be a VecNormalize or false, not {self.normaliser!r:.60}")

    @property
    def fitted_on(self) -> FitRecord:
        """The environment that it was trained on, while the model still has it."""
        envs = self._envs
        setting = envs.get_attr("setting", [0])[0] if envs is not None and envs.has_attr("setting") else None
        # Loading a model with an environment clears its last observation, and only training there sets it again.
        if not isinstance(setting, Setting) or self.model._last_obs is None:
            return FitRecord(learned_from="simulator")
        if setting.rules.split == "test":
            raise ValueError('the model\'s environment has split="test": train on "train"')
        task = Task(setting, self.model.seed or 0)
        task.make_env()
        return task.record()

    def reset(self, keys: ArrayLike, game: Game) -> None:
        """Start a batch of episodes.

        Args:
            keys: (episodes,), an integer seed for each.
            game: The game to be played, `env.unwrapped.game`.
        """
        space = self.model.action_space
        actions = game.observation.actions
        own = game.action_space()
        if space not in (Discrete(actions), own) and not (game.rules.steered and space.shape == own.shape):
            advice = _IF_A_BOX if isinstance(space, Box) else ""
            raise ValueError(f"it acts in {space}, and this environment has {actions} actions{advice}")
        shape = self.model.observation_space.shape or (1,)
        self.one_shot = shape[0] % game.observation.features != 0
        self._layout = game.observation.one_shot if self.one_shot else game.observation
        features = self._layout.features
        if len(shape) != 1 or shape[0] % features or not self._stacks_by_vec_frame_stack(features):
            raise ValueError(
                f"it observes the shape {shape}, which is not this environment's {features} features, nor a "
                "VecFrameStack of them: apply your wrappers in an agent with act(obs)"
            )
        self._check_scale()
        self._check_masks()
        self._frames = np.zeros((np.size(keys), shape[0]), np.float32)
        self._rngs = [] if self.deterministic else [np.random.default_rng(key) for key in np.ravel(keys)]
        self._state = None

    def act(self, obs: NDArray) -> NDArray:
        """Choose the next beam of each episode. Call `reset` first.

        Args:
            obs: (episodes, features).

        Returns:
            (episodes,) beam indices.
        """
        import torch

        obs = obs[:, : self._layout.features]
        extra = {"action_masks": self._layout.mask(obs)} if self._masked else {}
        self._frames = np.hstack([self._frames[:, obs.shape[1] :], self._normalised(obs)])
        inputs = self._frames if obs.shape == self._frames.shape or self._fits(obs) else self._normalised(self._frames)
        hook = None
        if self._rngs and self._logits is not None:
            # The largest of logits plus Gumbel noise is a sample, and this noise depends on the episode alone.
            noise = torch.tensor(np.array([rng.gumbel(size=self._layout.actions) for rng in self._rngs]))
            hook = self._logits.register_forward_hook(lambda _, __, logits: logits + noise.to(logits))
        try:
            starts = np.full(len(obs), self._state is None)
            actions, self._state = self.model.predict(inputs, self._state, starts, deterministic=True, **extra)
        finally:
            if hook:
                hook.remove()
        return actions

    @property
    def _envs(self) -> Any:
        """Those that it was trained on. A bare policy, and a model that was loaded, have none."""
        return getattr(self.model, "env", None)

    def _stacks_by_vec_frame_stack(self, features: int) -> bool:
        """It repeats each bound in place. Gymnasium's stack, which starts an episode differently, tiles them."""
        bounds = self.model.observation_space.high.reshape(features, -1)
        return bool((bounds == bounds[:, :1]).all())

    def _fits(self, values: NDArray) -> bool:
        """Whether the normaliser is for arrays like this: it may sit under a frame stack, or over it."""
        return bool(self.normaliser) and self.normaliser.observation_space.shape == values.shape[1:]

    def _normalised(self, values: NDArray) -> NDArray:
        return self.normaliser.normalize_obs(values) if self._fits(values) else values

    def _check_masks(self) -> None:
        """Compare the last masks of training with ours. A model that was saved and loaded keeps none."""
        if not self._masked or self._envs is None or not self.model.rollout_buffer.full:
            return
        if own_normaliser := self.model.get_vec_normalize_env():  # the buffer's observations are rescaled
            observations = own_normaliser.get_original_obs()
            masks = np.stack(self._envs.env_method("action_masks"))
        else:
            observations = self.model.rollout_buffer.observations
            masks = self.model.rollout_buffer.action_masks
        if not np.array_equal(masks, self._layout.mask(observations[..., -self._layout.features :])):
            raise ValueError(
                "it was trained under other masks than this environment's, and would be scored without them: "
                "apply yours in an agent with act(obs)"
            )

    def _check_scale(self) -> None:
        """A saved model keeps the last observation that it trained on, and the raw one if a VecNormalize changed it."""
        if self.normaliser is False or not getattr(self.model, "num_timesteps", 0):
            return
        if self.normaliser is not None:
            rescaled = self.normaliser.norm_obs and self.normaliser.obs_rms.count < self.model.num_timesteps / 100
        elif self.model._last_obs is not None:
            rescaled = self._layout.is_rescaled(self.model._last_obs[:, -self._layout.features :])
        else:  # it was loaded with an environment; an off-policy model has a raw observation either way
            rescaled = self._logits is not None and self.model._last_original_obs is not None
        if rescaled:
            raise ValueError(
                "it was trained on rescaled observations, and lacks those statistics: load its VecNormalize, and pass "
                "beamgym.agents.SB3Agent(model, normaliser=...); or set normaliser=false if it needs none"
            )
