"""Trains the conditional GAN in torch."""

from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn.functional import huber_loss, softplus

from beamgym.agents.imputers.masking import Masking
from beamgym.agents.learning.networks import layers

_LEAK = 0.2
_GENERATOR = (128, 256, 256, 128)
_DISCRIMINATOR = (64, 64, 64)
_PRETRAIN_RATE = 1e-3
_PRETRAIN_BATCH = 128
_ADVERSARIAL_RATE = 1e-5
_ADVERSARIAL_BATCH = 256
_ADVERSARIAL_ROWS = 1024  # in an epoch: at so low a rate, more of them only take longer
_LATENT_START = 0.05  # of the usual first weights: at full size, the latent noise drowns the few reports


class _Batch(NamedTuple):
    real: Tensor
    kept: Tensor  # 1 where the mask leaves a level, or 0
    context: Tensor  # what both networks are told: those levels, raised by 1, and 0 elsewhere
    generated: Tensor


class Training:
    """A generator and a discriminator, and the sweeps that they learn from, whose lowest level is 0."""

    def __init__(self, sweeps: NDArray, latent: int, masking: Masking, rng: np.random.Generator, device: str) -> None:
        self._sweeps = torch.from_numpy(sweeps).to(device)
        self._latent = latent
        self._masking = masking
        self._rng = rng
        self._device = device
        # The loss bends where it would on levels scaled from 0 to 1. An earlier bend neglects the strong beams.
        self._bend = max(float(sweeps.max()), 1)
        beams = sweeps.shape[1]
        self.generator = layers([latent + beams, *_GENERATOR, beams], _LEAK).to(device)
        for hidden in list(self.generator)[:-1:2]:
            torch.nn.init.kaiming_normal_(hidden.get_parameter("weight"), _LEAK)
        self.generator[0].get_parameter("weight").data[:, :latent] *= _LATENT_START
        self._discriminator = layers([2 * beams, *_DISCRIMINATOR, 1], _LEAK).to(device)

    def pretrain(self, epochs: int) -> None:
        """Train the generator on the smooth L1 loss alone."""
        optimiser = torch.optim.Adam(self.generator.parameters(), _PRETRAIN_RATE, fused=True)
        for _ in range(epochs):
            for rows in torch.randperm(len(self._sweeps)).split(_PRETRAIN_BATCH):
                _descend(optimiser, self._smooth_l1_loss(self._batch(rows)))

    def train_adversarially(self, epochs: int, reconstruction: float) -> None:
        """Train both networks against each other. `reconstruction` is the weight of the smooth L1 loss."""
        discriminator = self._discriminator
        generator_optimiser = torch.optim.Adam(self.generator.parameters(), _ADVERSARIAL_RATE, fused=True)
        discriminator_optimiser = torch.optim.Adam(discriminator.parameters(), _ADVERSARIAL_RATE, fused=True)
        for _ in range(epochs):
            for rows in torch.randperm(len(self._sweeps))[:_ADVERSARIAL_ROWS].split(_ADVERSARIAL_BATCH):
                batch = self._batch(rows)
                fake = torch.cat([torch.lerp(batch.generated, batch.real, batch.kept), batch.context], 1)
                real_logits = discriminator(torch.cat([batch.real, batch.context], 1))
                fake_logits = discriminator(fake.detach())
                _descend(discriminator_optimiser, softplus(-real_logits).mean() + softplus(fake_logits).mean())
                adversarial_loss = softplus(-discriminator(fake)).mean()
                _descend(generator_optimiser, adversarial_loss + reconstruction * self._smooth_l1_loss(batch))

    def _batch(self, rows: Tensor) -> _Batch:
        real = self._sweeps[rows]
        mask = self._masking.draw(len(rows), real.shape[1], self._rng)
        kept = torch.from_numpy(mask).to(self._device, torch.float32)
        context = (real + 1) * kept
        latents = torch.randn(len(rows), self._latent).to(self._device)
        return _Batch(real, kept, context, self.generator(torch.cat([latents, context], 1)))

    def _smooth_l1_loss(self, batch: _Batch) -> Tensor:
        return huber_loss(batch.generated, batch.real, delta=self._bend)


def _descend(optimiser: torch.optim.Optimizer, loss: Tensor) -> None:
    """One step, for which only this optimiser's gradients are worked out."""
    optimiser.zero_grad()
    loss.backward(inputs=optimiser.param_groups[0]["params"])
    optimiser.step()
