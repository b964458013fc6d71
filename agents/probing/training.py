"""Trains probes and their ranking network end to end, on disturbed copies of the surveyed links."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from beamgym.agents.learning.networks import Network, layers, rise_and_fall
from beamgym.agents.learning.novelty import novelty
from beamgym.agents.probing.features import feature_count, features
from beamgym.compiled import chunks
from beamgym.radio.covariances import Covariances, Lags, lag_weights
from beamgym.radio.probes import cosines_of
from beamgym.task import Task

_HIDDEN, _BATCH, _RATE, _PROBE_RATE = 256, 256, 1e-2, 6e-2
_BATCHES_AT_ONCE, _USES = 8, 2  # disturbing and labelling cost as much as learning, so each batch is used again
_WEIGHT_PER_DB, _WORST_GAP_DB = 0.3, 20.0
_PROBES_FIXED_AFTER = 0.8  # of the steps: the rest fits the network to the probes as they will be sent
_NEW_STREETS = 0.6  # the novelty of held-out blocks
# At full strength: each link's gain error, its chance of being blocked and the loss then, and the shift of its cosines.
_GAIN_ERROR_DB, _BLOCKED_SHARE, _BLOCKED_DB, _SHIFT_V, _SHIFT_U = 2.5, 0.1, 20.0, 0.06, 0.08


class Probes(torch.nn.Module):
    """Each probe's phases on each AP, and the AP's share of its power."""

    def __init__(self, count: int, task: Task, joint: bool, bits: int | None) -> None:
        super().__init__()
        self.bits, (row, column) = bits, np.indices(task.panel).reshape(2, -1)
        # They start as widened beams, each towards one of the serving beams.
        towards = torch.randint(len(task.codebook), (count, task.aps, 1)).numpy()
        v, u = (cosines[towards] for cosines in cosines_of(task.codebook, task.panel))
        widening = np.square(column - column.mean()) / (2 * task.panel[1])
        self.phases_rad = torch.nn.Parameter(
            torch.tensor(np.pi * (row * v + column * u + widening), dtype=torch.float32)
        )
        own_ap = torch.arange(count) * task.aps // count
        log_shares = torch.zeros(count, task.aps) if joint else torch.eye(task.aps)[own_ap].log()
        self.log_shares = torch.nn.Parameter(log_shares.clamp(min=-1e4), requires_grad=joint)

    def forward(self, quantised: bool) -> Tensor:
        phases_rad: Tensor = self.phases_rad
        if quantised and self.bits:  # the gradient passes as if nothing were rounded
            step_rad = 2 * math.pi / 2**self.bits
            phases_rad = phases_rad + ((phases_rad / step_rad).round() * step_rad - phases_rad).detach()
        amplitudes = (self.log_shares.log_softmax(1) / 2).exp()[..., None] / math.sqrt(phases_rad.shape[2])
        return torch.complex(amplitudes * phases_rad.cos(), amplitudes * phases_rad.sin())


def train(agent: Any, task: Task, links: Covariances, count: int) -> tuple[NDArray, Network, float]:
    """Returns the probes, the network, and the level that its inputs are taken from."""
    rng, device = np.random.default_rng(task.seed), agent.device
    probes = Probes(count, task, agent.joint, agent.bits).to(device)
    ranker = layers([feature_count(count), _HIDDEN, _HIDDEN, task.serving_beams]).to(device)
    groups = [{"params": ranker.parameters()}, {"params": probes.parameters(), "lr": _PROBE_RATE, "weight_decay": 0}]
    optimiser = torch.optim.AdamW(groups, _RATE, betas=(0.9, 0.99), weight_decay=0.01, fused=True)
    schedule = rise_and_fall(optimiser, agent.steps)
    noise_power = 10 ** (task.silence_db / 10)
    centre_db = 10 * math.log10(np.median(links.powers(probes(True).detach().cpu().numpy())) + noise_power)
    scale = 10 ** (-centre_db / 10)  # powers near 1 keep their gradients well within float32
    tries = min(max(task.probes - count, 1), task.serving_beams)
    batches = _batches(links, task, scale, agent.augmentation, rng)
    for step, (batch, labels) in zip(range(agent.steps), batches, strict=False):
        done = step / agent.steps
        with torch.set_grad_enabled(agent.learn_probes and done < _PROBES_FIXED_AFTER):
            powers = _powers(batch, probes(done > _PROBES_FIXED_AFTER / 2))
        # The reports are the game's own, and their gradient is that of their mean.
        heard_db = task.hear(10 * powers.detach().log10().cpu().numpy() + centre_db, rng) - np.float32(centre_db)
        reports_db = torch.from_numpy(heard_db).to(device)
        mean_db = 10 * (powers + noise_power * scale).log10()
        levels_db = reports_db.nan_to_num() + (mean_db - mean_db.detach())
        logits = ranker(features(levels_db, reports_db.isfinite().float(), torch))
        optimiser.zero_grad()
        _loss(logits, torch.from_numpy(labels).to(device), tries).backward()
        optimiser.step()
        schedule.step()
    return probes(True).detach().cpu().numpy(), Network.of(ranker), centre_db


def _batches(
    links: Covariances, task: Task, scale: float, augmentation: float, rng: np.random.Generator
) -> Iterator[tuple[Covariances, NDArray]]:
    # Where the map is known, most users are disturbed a little, which keeps it sharp. On new streets, geometry matters.
    novel = min(novelty(task.train.sweeps_db, task.val.sweeps_db, rng) / _NEW_STREETS, 1)
    strongest, skew = augmentation * (1 + 0.3 * novel), 2 - 1.3 * novel
    while True:
        users = rng.integers(len(links), size=_BATCHES_AT_ONCE * _BATCH)
        drawn = _disturbed(links[users], scale, strongest * rng.random((len(users), 1)) ** skew, rng)
        labels = _labels(drawn, task.codebook)
        for rows in _USES * chunks(len(drawn), _BATCH):
            yield drawn[rows], labels[rows]


def _disturbed(links: Covariances, scale: float, strengths: NDArray, rng: np.random.Generator) -> Covariances:
    shape = len(links), links.aps
    gain_error, shift_v, shift_u = strengths * rng.standard_normal((3, *shape))
    gain_db = _GAIN_ERROR_DB * gain_error - _BLOCKED_DB * (rng.random(shape) < _BLOCKED_SHARE * strengths)
    return links.changed(scale * 10 ** (gain_db / 10), _SHIFT_V * shift_v, _SHIFT_U * shift_u)


def _labels(links: Covariances, codebook: NDArray) -> NDArray:
    """Each beam's power over the best one's, to the fourth: a beam that is 1.1 dB weaker gets 1/e of its label."""
    powers = links.beam_powers(codebook)
    labels = np.square(np.square(np.maximum(powers / (powers.max(axis=1, keepdims=True) + 1e-30), 1e-4)))
    return labels / labels.sum(axis=1, keepdims=True)


def _loss(logits: Tensor, labels: Tensor, tries: int) -> Tensor:
    """Cross-entropy, in which a user counts for more the further the `tries` highest beams are from its best."""
    found = labels.gather(1, logits.topk(tries).indices).amax(1, keepdim=True)
    gaps_db = 10 / 4 * (labels.amax(1, keepdim=True) / found).log10()
    weights = 1 + _WEIGHT_PER_DB * gaps_db.clamp(max=_WORST_GAP_DB)
    return torch.nn.functional.cross_entropy(logits, labels * (weights / weights.mean()))


def _powers(links: Covariances, codebook: Tensor) -> Tensor:
    """`links.powers`, with a gradient."""
    values = torch.from_numpy(links.values).to(codebook.device)
    if isinstance(links, Lags):
        weights = lag_weights(codebook, links.panel, torch.fft).resolve_conj()
        powers = torch.view_as_real(values).flatten(1) @ torch.view_as_real(weights).flatten(1).T
    else:
        powers = torch.view_as_real(torch.einsum("uarn,pan->uarp", values, codebook.conj())).square().sum((1, 2, 4))
    return powers.clamp(min=1e-12)
