"""Trains probes and their ranking network end to end, on disturbed copies of the surveyed links."""

import math
from collections.abc import Iterator

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from beamgym.agents.learning.networks import Network, layers, rise_and_fall
from beamgym.agents.learning.novelty import novelty
from beamgym.agents.probing.antennas import Antennas
from beamgym.agents.probing.features import features
from beamgym.compiled import chunks
from beamgym.radio.covariances import Covariances
from beamgym.radio.probes import cosines_of
from beamgym.task import Task

_HIDDEN = 256
_BATCH = 256
_RATE = 1e-2
_PROBE_RATE = 6e-2
_BATCHES_AT_ONCE = 8
_USES = 2  # disturbing and labelling cost as much as learning, so each batch is used again
_WEIGHT_PER_DB = 0.3
_WORST_GAP_DB = 20.0
_PROBES_FIXED_AFTER = 0.8  # of the steps: the rest fits the network to the probes as they will be sent
_NEW_STREETS = 0.6  # the novelty of held-out blocks
# At full strength: each link's gain error, its chance of being blocked and the loss then, and the shift of its cosines.
_GAIN_ERROR_DB = 2.5
_BLOCKED_SHARE = 0.1
_BLOCKED_DB = 20.0
_SHIFT_V = 0.06
_SHIFT_U = 0.08


class Probes(torch.nn.Module):
    """Each probe's phases on each AP, and the AP's share of its power."""

    def __init__(self, count: int, antennas: Antennas, joint: bool, bits: int | None) -> None:
        super().__init__()
        aps, panel, codebook = antennas
        self.bits = bits
        # They start as widened beams, each towards one of the serving beams.
        towards = torch.randint(len(codebook), (count, aps, 1)).numpy()
        v, u = cosines_of(codebook, panel)
        row, column = np.indices(panel).reshape(2, -1)
        widening = np.square(column - column.mean()) / (2 * panel[1])
        phases_rad = np.pi * (row * v[towards] + column * u[towards] + widening)
        self.phases_rad = torch.nn.Parameter(torch.tensor(phases_rad, dtype=torch.float32))
        if joint:
            log_shares = torch.zeros(count, aps)
        else:
            own_ap = torch.arange(count) * aps // count
            log_shares = torch.eye(aps)[own_ap].log().clamp(min=-1e4)
        self.log_shares = torch.nn.Parameter(log_shares, requires_grad=joint)

    def codebook(self) -> NDArray:
        """The probes as they would be sent, as (probes, APs, antennas)."""
        return self(quantised=True).detach().cpu().numpy()

    def forward(self, quantised: bool) -> Tensor:
        phases_rad: Tensor = self.phases_rad
        if quantised and self.bits:  # the gradient passes as if nothing were rounded
            step_rad = 2 * math.pi / 2**self.bits
            phases_rad = phases_rad + ((phases_rad / step_rad).round() * step_rad - phases_rad).detach()
        amplitudes = (self.log_shares.log_softmax(1) / 2).exp()[..., None] / math.sqrt(phases_rad.shape[2])
        return torch.complex(amplitudes * phases_rad.cos(), amplitudes * phases_rad.sin())


def train(
    probes: Probes, task: Task, links: Covariances, *, steps: int, learn_probes: bool, augmentation: float
) -> tuple[Network, float]:
    """Train the probes in place. Returns the network, and the level that its inputs are taken from."""
    game = task.game
    rng = np.random.default_rng(task.seed)
    device = probes.phases_rad.device
    count = len(probes.phases_rad)
    ranker = layers([features(np.zeros((1, count))).size, _HIDDEN, _HIDDEN, game.serving_beams]).to(device)
    optimiser = torch.optim.AdamW(ranker.parameters(), _RATE, betas=(0.9, 0.99), weight_decay=0.01, fused=True)
    optimiser.add_param_group({"params": probes.parameters(), "lr": _PROBE_RATE, "weight_decay": 0})
    schedule = rise_and_fall(optimiser, steps)
    noise_power = 10 ** (game.silence_db / 10)
    centre_db = 10 * math.log10(np.median(links.powers(probes.codebook())) + noise_power)
    scale = 10 ** (-centre_db / 10)  # powers near 1 keep their gradients well within float32
    tries = min(max(game.probes - count, 1), game.serving_beams)
    batches = _batches(links, task, scale, augmentation, rng)
    for step in range(steps):
        batch, labels = next(batches)
        done = step / steps
        with torch.set_grad_enabled(learn_probes and done < _PROBES_FIXED_AFTER):
            powers = batch.powers(probes(quantised=done > _PROBES_FIXED_AFTER / 2)).clamp(min=1e-12)
        reports_db = game.hear(10 * powers.log10() + centre_db, rng) - centre_db
        logits = ranker(features(reports_db))
        optimiser.zero_grad()
        _loss(logits, torch.from_numpy(labels).to(device), tries).backward()
        optimiser.step()
        schedule.step()
    return Network.of(ranker), centre_db


def _batches(
    links: Covariances, task: Task, scale: float, augmentation: float, rng: np.random.Generator
) -> Iterator[tuple[Covariances, NDArray]]:
    # Where the map is known, most users are disturbed a little, which keeps it sharp. On new streets, geometry matters.
    novel = min(novelty(task.train.sweeps_db, task.val.sweeps_db, rng) / _NEW_STREETS, 1)
    strongest = augmentation * (1 + 0.3 * novel)
    skew = 2 - 1.3 * novel
    codebook = Antennas.of(task.game).codebook
    while True:
        users = rng.integers(len(links), size=_BATCHES_AT_ONCE * _BATCH)
        strengths = strongest * rng.random((len(users), 1)) ** skew
        drawn = _disturbed(links[users], scale, strengths, rng)
        labels = _labels(drawn, codebook)
        for _ in range(_USES):
            for rows in chunks(len(drawn), _BATCH):
                yield drawn[rows], labels[rows]


def _disturbed(links: Covariances, scale: float, strengths: NDArray, rng: np.random.Generator) -> Covariances:
    shape = len(links), links.aps
    gain_error, shift_v, shift_u = strengths * rng.standard_normal((3, *shape))
    is_blocked = rng.random(shape) < _BLOCKED_SHARE * strengths
    gain_db = _GAIN_ERROR_DB * gain_error
    gain_db[is_blocked] -= _BLOCKED_DB
    return links.changed(scale * 10 ** (gain_db / 10), _SHIFT_V * shift_v, _SHIFT_U * shift_u)


def _labels(links: Covariances, codebook: NDArray) -> NDArray:
    """Each beam's power over the best one's, to the fourth: a beam that is 1.1 dB weaker gets 1/e of its label."""
    powers = links.beam_powers(codebook)
    of_best = np.maximum(powers / (powers.max(axis=1, keepdims=True) + 1e-30), 1e-4)
    labels = np.square(np.square(of_best))
    return labels / labels.sum(axis=1, keepdims=True)


def _loss(logits: Tensor, labels: Tensor, tries: int) -> Tensor:
    """Cross-entropy, in which a user counts for more the further the `tries` highest beams are from its best."""
    found = labels.gather(1, logits.topk(tries).indices).amax(1, keepdim=True)
    gaps_db = 10 / 4 * (labels.amax(1, keepdim=True) / found).log10()
    weights = 1 + _WEIGHT_PER_DB * gaps_db.clamp(max=_WORST_GAP_DB)
    return torch.nn.functional.cross_entropy(logits, labels * (weights / weights.mean()))
