"""Proximal policy optimisation (Schulman et al., 2017) with action masks, on the native vector environment."""

import math
from collections.abc import Iterator
from contextlib import nullcontext
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from beamgym.agents.learning.networks import Network, layers
from beamgym.agents.ppo.features import Features
from beamgym.envs.vector import BeamVectorEnv
from beamgym.games.spec import Game

if TYPE_CHECKING:
    from torch.utils.tensorboard import SummaryWriter

    from beamgym.agents.ppo.agent import PPO

ENVS = 512
_VALIDATIONS = 30
_DISCOUNT = 0.9
_MILD_DISCOUNT = 0.99
_HORIZON = 16
_BATCH = 1024
_VALUE_WEIGHT = 0.5
_ENTROPY_WEIGHT = 0.005
_GUIDE_SOFTNESS = 0.2  # in spreads of the levels, as are the next two
_GUIDE_CAP = 2.0
_GUIDE_BASE = 0.05
_STOP_SHARE = 0.5  # a beam's label is only a part of its gain, which it shares with its neighbours


class _Steps(NamedTuple):
    """Steps of copies of the environment, with a row for each."""

    inputs: Tensor
    allowed: Tensor
    actions: Tensor
    log_probs: Tensor
    guides: Tensor  # the supervised loss's unnormalised labels
    values: Tensor
    rewards: Tensor
    goes_on: Tensor


def train(agent: PPO, envs: BeamVectorEnv, features: Features) -> Iterator[tuple[int, float, Network]]:
    """Yields the steps done, the recent training gap in dB and the policy, whenever a validation is due."""
    observations, _ = envs.reset()
    inputs, allowed = features(observations, envs.game.observation)
    # The last output is the value; the others are the policy's logits.
    network = layers([inputs.shape[1], agent.width, agent.width, allowed.shape[1] + 1]).to(agent.device)
    updates = math.ceil(agent.steps / (ENVS * _HORIZON))
    optimiser = torch.optim.Adam(network.parameters(), agent.learning_rate, fused=True)
    schedule = torch.optim.lr_scheduler.LambdaLR(optimiser, lambda done: 1 - done / updates)
    gaps_db: list[float] = []
    for done in range(1, updates + 1):
        steps, advantages, observations = _roll_out(network, envs, features, observations, gaps_db, agent)
        returns = advantages + steps.values
        advantages = (advantages - advantages.mean()) / (advantages.std() + 1e-8)
        for rows in torch.randperm(ENVS * _HORIZON).split(_BATCH):
            batch = _Steps(*(column[rows] for column in steps))
            optimiser.zero_grad()
            _loss(network, batch, advantages[rows], returns[rows], agent).backward()
            torch.nn.utils.clip_grad_norm_(network.parameters(), 1.0)
            optimiser.step()
        schedule.step()
        is_due = done * _VALIDATIONS // updates > (done - 1) * _VALIDATIONS // updates
        if is_due:
            gap_db = float(np.mean(gaps_db)) if gaps_db else np.nan
            yield done * ENVS * _HORIZON, gap_db, Network.of(network)
            gaps_db.clear()


def _policy(network: torch.nn.Module, inputs: Tensor, allowed: Tensor) -> tuple[Tensor, Tensor]:
    outputs = network(inputs)
    return torch.where(allowed, outputs[:, :-1], -1e4).log_softmax(1), outputs[:, -1]


def _loss(network: torch.nn.Module, batch: _Steps, advantages: Tensor, returns: Tensor, agent: PPO) -> Tensor:
    log_probs, values = _policy(network, batch.inputs, batch.allowed)
    ratio = (log_probs.gather(1, batch.actions)[:, 0] - batch.log_probs).exp()
    clipped = ratio.clamp(1 - agent.clip, 1 + agent.clip)
    policy_loss = -torch.minimum(ratio * advantages, clipped * advantages).mean()
    value_loss = (values - returns).square().mean()
    floored = log_probs.clamp(min=-30)  # smaller probabilities would be slow denormals
    entropy_loss = (floored.exp() * floored).sum(1).mean()
    guidance_loss = -(batch.guides * log_probs).sum(1).mean()
    return policy_loss + _VALUE_WEIGHT * value_loss + _ENTROPY_WEIGHT * entropy_loss + agent.guidance * guidance_loss


@torch.no_grad()
def _roll_out(
    network: torch.nn.Module,
    envs: BeamVectorEnv,
    features: Features,
    observations: NDArray,
    gaps_db: list[float],
    agent: PPO,
) -> tuple[_Steps, Tensor, NDArray]:
    """Play on from these observations, and add to `gaps_db`. Returns steps, advantages and the next observations."""
    discount = agent.discount
    if discount is None:
        # Discounting lowers the variance, but would tax a probe that only informs, and distort the price of going on.
        discount = _DISCOUNT if envs.game.observation.actions == envs.game.serving_beams else _MILD_DISCOUNT

    def tensor(values: NDArray) -> Tensor:
        return torch.from_numpy(values).to(agent.device)

    def values_of(observations: NDArray) -> Tensor:
        inputs, _ = features(observations, envs.game.observation)
        return network(tensor(inputs))[:, -1]

    steps = []
    for _ in range(_HORIZON):
        inputs, allowed = map(tensor, features(observations, envs.game.observation))
        log_probs, values = _policy(network, inputs, allowed)
        actions = _sample(log_probs)
        guides = _guides(tensor(envs.scored_sweep_db), allowed, envs.game, features.spread_db)
        observations, paid, terminated, truncated, infos = envs.step(actions[:, 0].cpu().numpy())
        outcome = infos.get("final_info", infos)
        if "gap_db" in outcome:
            gaps_db.append(outcome["gap_db"].mean())
        rewards = tensor(paid * 10 / features.spread_db).float()
        cut_short = np.flatnonzero(truncated & ~terminated)
        if cut_short.size:  # the user walks on, and what follows counts too
            rewards[cut_short] += discount * values_of(np.stack(infos["final_obs"][cut_short]))
        goes_on = tensor(~(terminated | truncated))
        chosen_log_probs = log_probs.gather(1, actions)[:, 0]
        steps.append(_Steps(inputs, allowed, actions, chosen_log_probs, guides, values, rewards, goes_on))

    played = _Steps(*(torch.stack(column) for column in zip(*steps, strict=True)))
    last_values = values_of(observations)
    advantages = _advantages(played.rewards, played.values, last_values, played.goes_on, discount, agent.gae_lambda)
    return _Steps(*(column.flatten(0, 1) for column in played)), advantages.flatten(), observations


def _sample(log_probs: Tensor) -> Tensor:
    """An action for each row, as (rows, 1). The random numbers are drawn on the CPU, whatever the device."""
    cumulative = log_probs.clamp(min=-60).exp().cumsum(1)
    draws = 1 - torch.rand(len(log_probs), 1).to(log_probs.device)
    return torch.searchsorted(cumulative, draws * cumulative[:, -1:])


def _advantages(
    rewards: Tensor, values: Tensor, last_values: Tensor, goes_on: Tensor, discount: float, gae_lambda: float
) -> Tensor:
    """Generalised advantage estimation, on (steps, envs). `last_values` are those after the last step."""
    next_values = torch.cat([values[1:], last_values[None]])
    advantages = rewards + discount * goes_on * next_values - values
    for step in reversed(range(len(rewards) - 1)):
        advantages[step] += discount * gae_lambda * goes_on[step] * advantages[step + 1]
    return advantages


def _guides(levels_db: Tensor, allowed: Tensor, game: Game, spread_db: float) -> Tensor:
    """Labels that favour the strongest allowed serving beams, in all as much as there is still to gain.

    Stopping is labelled with the price that it saves, so it wins once no beam is expected to gain as much.
    """
    levels = levels_db[:, : game.serving_beams] / spread_db
    open_beams = allowed[:, : game.serving_beams]
    best = levels.amax(1, keepdim=True)
    found = torch.where(open_beams, levels.amin(1, keepdim=True), levels).amax(1, keepdim=True)
    labels = ((levels - best) / _GUIDE_SOFTNESS).clamp(min=-30).exp() * open_beams
    to_gain = (best - found).clamp(max=_GUIDE_CAP)
    if not game.rules.stop:
        to_gain += _GUIDE_BASE
    guides = torch.zeros(allowed.shape, device=allowed.device)
    guides[:, : game.serving_beams] = labels * (to_gain / (labels.sum(1, keepdim=True) + 1e-30))
    if game.rules.stop:
        price_db = game.rules.probe_cost_db + game.rules.round_cost_db * len(game.rounds) / game.probes
        guides[:, -1] = allowed[:, -1] * _STOP_SHARE * price_db / spread_db
    return guides


def tensorboard(folder: str | None) -> SummaryWriter | nullcontext[None]:
    if folder is None:
        return nullcontext()
    try:
        from torch.utils.tensorboard import SummaryWriter
    except ImportError as error:
        raise ValueError(
            'TensorBoard logs need it: run pip install ".[tensorboard]" in your clone of beamgym'
        ) from error
    return SummaryWriter(folder)
