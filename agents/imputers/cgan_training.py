"""Trains the conditional GAN in torch."""

from typing import TYPE_CHECKING

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn.functional import huber_loss, softplus

from beamgym.agents.imputers.masking import Masking
from beamgym.agents.learning.networks import Network, layers

if TYPE_CHECKING:
    from beamgym.agents.imputers.cgan import ConditionalGAN

_LEAK = 0.2
_GENERATOR = (128, 256, 256, 128)
_DISCRIMINATOR = (64, 64, 64)
_PRETRAIN_RATE = 1e-3
_PRETRAIN_BATCH = 128
_ADVERSARIAL_RATE = 1e-5
_ADVERSARIAL_BATCH = 256
_ADVERSARIAL_ROWS = 1024  # in an epoch: at so low a rate, more of them only take longer
_LATENT_START = 0.05  # of the usual first weights: at full size, the latent noise drowns the few reports


def trained_generator(gan: ConditionalGAN, sweeps: NDArray, masking: Masking, rng: np.random.Generator) -> Network:
    """Pre-train on the smooth L1 loss, and then train against a discriminator. The lowest level in `sweeps` is 0."""
    users, beams = sweeps.shape
    latent = gan.latents.shape[1]
    all_real = torch.from_numpy(sweeps).to(gan.device)
    # The loss bends where it would on levels scaled from 0 to 1. An earlier bend neglects the strong beams.
    bend = max(float(sweeps.max()), 1)
    generator = layers([latent + beams, *_GENERATOR, beams], _LEAK).to(gan.device)
    for hidden in list(generator)[:-1:2]:
        torch.nn.init.kaiming_normal_(hidden.get_parameter("weight"), _LEAK)
    generator[0].get_parameter("weight").data[:, :latent] *= _LATENT_START
    discriminator = layers([2 * beams, *_DISCRIMINATOR, 1], _LEAK).to(gan.device)

    def generate(real: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Sweeps for these users under new masks, the masks, and the context that both networks are told."""
        kept = torch.from_numpy(masking.draw(len(real), beams, rng)).to(gan.device, torch.float32)
        context = (real + 1) * kept  # raised, so that only a hidden level is 0
        latents = torch.randn(len(real), latent).to(gan.device)
        return generator(torch.cat([latents, context], 1)), kept, context

    optimiser = torch.optim.Adam(generator.parameters(), _PRETRAIN_RATE, fused=True)
    for _ in range(gan.pretrain_epochs):
        for rows in torch.randperm(users).split(_PRETRAIN_BATCH):
            real = all_real[rows]
            generated, _, _ = generate(real)
            _descend(optimiser, huber_loss(generated, real, delta=bend))

    optimiser = torch.optim.Adam(generator.parameters(), _ADVERSARIAL_RATE, fused=True)
    discriminator_optimiser = torch.optim.Adam(discriminator.parameters(), _ADVERSARIAL_RATE, fused=True)
    for _ in range(gan.epochs):
        for rows in torch.randperm(users)[:_ADVERSARIAL_ROWS].split(_ADVERSARIAL_BATCH):
            real = all_real[rows]
            generated, kept, context = generate(real)
            fake = torch.cat([torch.lerp(generated, real, kept), context], 1)
            real_logits = discriminator(torch.cat([real, context], 1))
            fake_logits = discriminator(fake.detach())
            _descend(discriminator_optimiser, softplus(-real_logits).mean() + softplus(fake_logits).mean())
            adversarial_loss = softplus(-discriminator(fake)).mean()
            _descend(optimiser, adversarial_loss + gan.reconstruction * huber_loss(generated, real, delta=bend))
    return Network.of(generator)


def _descend(optimiser: torch.optim.Optimizer, loss: Tensor) -> None:
    """One step, for which only this optimiser's gradients are worked out."""
    optimiser.zero_grad()
    loss.backward(inputs=optimiser.param_groups[0]["params"])
    optimiser.step()
