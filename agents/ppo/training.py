"""Proximal policy optimisation (Schulman et al., 2017) with action masks, on the native vector environment."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from beamgym.agents.learning.networks import Network, layers
from beamgym.agents.ppo.features import Features
from beamgym.games.spec import Game

ENVS = 512
_HORIZON, _BATCH = 16, 1024
_DISCOUNT, _MILD_DISCOUNT = 0.9, 0.99
_VALUE_WEIGHT, _ENTROPY_WEIGHT = 0.5, 0.005
_GUIDE_SOFTNESS, _GUIDE_CAP, _GUIDE_BASE = 0.2, 2.0, 0.05  # in spreads of the levels
_STOP_SHARE = 0.5  # a beam's label is only a part of its gain, which it shares with its neighbours


class Rollout(NamedTuple):
    inputs: Tensor
    allowed: Tensor
    actions: Tensor
    log_probs: Tensor
    advantages: Tensor
    returns: Tensor
    guides: Tensor  # (samples, actions): the supervised loss's unnormalised labels


def train(agent: Any, envs: Any, features: Features, reports: int) -> Iterator[tuple[int, float, Network]]:
    """Yields the steps done, the recent training gap in dB and the policy, about `reports` times."""
    observations, _ = envs.reset()
    inputs, allowed = features(observations, envs.game.observation)
    # The last output is the value; the others are the policy's logits.
    network = layers([inputs.shape[1], agent.width, agent.width, allowed.shape[1] + 1]).to(agent.device)
    optimiser = torch.optim.Adam(network.parameters(), agent.learning_rate, fused=True)
    updates = -(-agent.steps // (ENVS * _HORIZON))
    schedule = torch.optim.lr_scheduler.LambdaLR(optimiser, lambda update: 1 - update / updates)
    gaps_db: list[float] = []
    for update in range(updates):
        rollout, observations = _roll_out(network, envs, features, observations, gaps_db, agent)
        for rows in torch.randperm(ENVS * _HORIZON).split(_BATCH):
            loss = _loss(network, Rollout(*(column[rows] for column in rollout)), agent.guidance, agent.clip)
            optimiser.zero_grad()
            loss.backward()
            torch.nn.utils.clip_grad_norm_(network.parameters(), 1.0)
            optimiser.step()
        schedule.step()
        if (update + 1) * reports // updates > update * reports // updates:
            yield (update + 1) * ENVS * _HORIZON, float(np.mean(gaps_db)) if gaps_db else np.nan, Network.of(network)
            gaps_db.clear()


def _policy(network: torch.nn.Module, inputs: Tensor, allowed: Tensor) -> tuple[Tensor, Tensor]:
    outputs = network(inputs)
    return torch.where(allowed, outputs[:, :-1], -1e4).log_softmax(1), outputs[:, -1]


def _loss(network: torch.nn.Module, batch: Rollout, guidance: float, clip: float) -> Tensor:
    log_probs, values = _policy(network, batch.inputs, batch.allowed)
    ratio = (log_probs.gather(1, batch.actions)[:, 0] - batch.log_probs).exp()
    clipped = ratio.clamp(1 - clip, 1 + clip)
    policy_loss = -torch.minimum(ratio * batch.advantages, clipped * batch.advantages).mean()
    value_loss = (values - batch.returns).square().mean()
    floored = log_probs.clamp(min=-30)  # smaller probabilities would be slow denormals
    entropy_loss = (floored.exp() * floored).sum(1).mean()
    guidance_loss = -(batch.guides * log_probs).sum(1).mean()
    return policy_loss + _VALUE_WEIGHT * value_loss + _ENTROPY_WEIGHT * entropy_loss + guidance * guidance_loss


@torch.no_grad()
def _roll_out(
    network: torch.nn.Module, envs: Any, features: Features, observations: Any, gaps_db: list[float], agent: Any
) -> tuple[Rollout, Any]:
    steps, device, discount = [], agent.device, _discount(agent, envs.game)
    for step in range(_HORIZON + 1):
        inputs, allowed = (
            torch.from_numpy(array).to(device) for array in features(observations, envs.game.observation)
        )
        log_probs, values = _policy(network, inputs, allowed)
        if step == _HORIZON:
            break
        cumulative = log_probs.clamp(min=-60).exp().cumsum(1)
        actions = torch.searchsorted(cumulative, (1 - torch.rand(ENVS, 1).to(device)) * cumulative[:, -1:])
        guides = _guides(torch.from_numpy(envs.scored_sweep_db).to(device), allowed, envs.game, features.spread_db)
        observations, rewards, terminated, truncated, infos = envs.step(actions[:, 0].cpu().numpy())
        if "gap_db" in (outcome := infos.get("final_info", infos)):
            gaps_db.append(outcome["gap_db"].mean())
        rewards = torch.as_tensor(rewards * 10 / features.spread_db, dtype=torch.float32, device=device)
        if (cut_short := np.flatnonzero(truncated & ~terminated)).size:  # the user walks on, and the rest counts too
            final_inputs, _ = features(np.stack(infos["final_obs"][cut_short]), envs.game.observation)
            rewards[cut_short] += discount * network(torch.from_numpy(final_inputs).to(device))[:, -1]
        goes_on = torch.as_tensor(~(terminated | truncated), device=device)
        steps.append((inputs, allowed, actions, log_probs.gather(1, actions)[:, 0], guides, values, rewards, goes_on))

    inputs, allowed, actions, log_probs, guides, all_values, rewards, goes_on = map(
        torch.stack, zip(*steps, strict=True)
    )
    advantages = _advantages(rewards, all_values, values, goes_on, discount, agent.gae_lambda)
    normalised = (advantages - advantages.mean()) / (advantages.std() + 1e-8)
    columns = (inputs, allowed, actions, log_probs, normalised, advantages + all_values, guides)
    return Rollout(*(column.flatten(0, 1) for column in columns)), observations


def _discount(agent: Any, game: Game) -> float:
    if agent.discount is not None:
        return agent.discount
    # Discounting lowers the variance, but would tax a probe that only informs, and distort the price of going on.
    return _DISCOUNT if game.observation.actions == game.serving_beams else _MILD_DISCOUNT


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
    levels, open_beams = levels_db[:, : game.serving_beams] / spread_db, allowed[:, : game.serving_beams]
    best = levels.amax(1, keepdim=True)
    found = torch.where(open_beams, levels.amin(1, keepdim=True), levels).amax(1, keepdim=True)
    labels = ((levels - best) / _GUIDE_SOFTNESS).clamp(min=-30).exp() * open_beams
    to_gain = (best - found).clamp(max=_GUIDE_CAP) + (0 if game.rules.stop else _GUIDE_BASE)
    guides = torch.zeros(allowed.shape, device=allowed.device)
    guides[:, : game.serving_beams] = labels * (to_gain / (labels.sum(1, keepdim=True) + 1e-30))
    if game.rules.stop:
        price_db = game.rules.probe_cost_db + game.rules.round_cost_db * len(game.rounds) / game.probes
        guides[:, -1] = allowed[:, -1] * _STOP_SHARE * price_db / spread_db
    return guides


@contextmanager
def tensorboard(folder: str | None) -> Iterator[Callable[[int, dict[str, float]], None]]:
    """Yields a function that logs figures at a step, or that does nothing if there is no folder."""
    if folder is None:
        yield lambda step, figures: None
        return
    try:
        from torch.utils.tensorboard import SummaryWriter
    except ImportError as error:
        raise ValueError(
            'TensorBoard logs need it: run pip install ".[tensorboard]" in your clone of beamgym'
        ) from error

    def log(step: int, figures: dict[str, float]) -> None:
        for name, value in figures.items():
            writer.add_scalar(name, value, step)

    with SummaryWriter(folder) as writer:
        yield log
