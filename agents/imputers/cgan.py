"""The D-MIMO paper's conditional GAN."""

from dataclasses import dataclass, field
from functools import partial
from typing import Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from beamgym import checks
from beamgym.agents.base import at_most
from beamgym.agents.imputers.base import Imputer
from beamgym.agents.imputers.masking import Masking, as_rows, paper_masking, require_fitted
from beamgym.agents.learning.networks import Network, layers, seeded_torch
from beamgym.options import option

_LATENT, _LEAK = 100, 0.2
_GENERATOR, _DISCRIMINATOR = (128, 256, 256, 128), (64, 64, 64)
_PRETRAIN_RATE, _ADVERSARIAL_RATE = 1e-3, 1e-5
_PRETRAIN_BATCH, _ADVERSARIAL_BATCH = 128, 256
_ADVERSARIAL_ROWS = 1024  # in an epoch: at so low a rate, more of them only take longer
_MAX_ROWS = 30_000
_SAMPLES = 4
_LATENT_START = 0.05  # of the usual first weights: at full size, the latent noise drowns the few reports
_LEAST_SCALE_DB = 1e-3


@dataclass(eq=False)
class ConditionalGAN(Imputer):
    """The D-MIMO paper's c-GAN: a generator pre-trained on a smooth L1 loss, then trained against a discriminator.

    Layers, epochs and rates are the paper's. Each epoch draws new masks, and an adversarial one takes at most 1,024
    sweeps. The paper's second stage has only the adversarial loss; here the smooth L1 loss stays on beside it.

    Example:
        >>> import numpy as np
        >>> sweeps_db = np.tile([[-60.0, -70.0], [-90.0, -80.0]], (50, 1))
        >>> imputer = ConditionalGAN(pretrain_epochs=60, epochs=1).fit(sweeps_db)
        >>> imputer.transform([[-60.0, np.nan]]).round(-1).tolist()
        [[-60.0, -70.0]]
    """

    pretrain_epochs: int = option(50, "The epochs on the smooth L1 loss alone.", checks.integer, 0)
    epochs: int = option(200, "The epochs against the discriminator.", checks.integer, 0)
    reconstruction: float = option(100.0, "The smooth L1 loss's weight beside the adversarial one.", checks.number, 0)
    device: str = option("cpu", "The torch device that it trains on.")
    generator: Network = field(init=False, repr=False)
    latents: NDArray = field(init=False, repr=False)  # fixed draws, so that an imputation depends on its row alone
    lowest_db: float = field(init=False, repr=False)
    scale_db: float = field(init=False, repr=False)

    @property
    def beams(self) -> int:
        """How many beams it was fitted on."""
        return np.size(self.generator.biases[-1])

    def fit(self, sweeps_db: ArrayLike, masking: Masking | None = None) -> Self:
        """Learn from complete sweeps, which it masks by itself.

        Args:
            sweeps_db: (users, beams) levels in dB, without NaN.
            masking: Which beams a first round probes, and the seed. By default they are a random 5%.

        Returns:
            This imputer, fitted.
        """
        import torch
        from torch.nn.functional import huber_loss, softplus

        sweeps_db = as_rows(sweeps_db, complete=True)
        beams = sweeps_db.shape[1]
        masking = masking or paper_masking(beams)
        rng = np.random.default_rng(masking.seed)
        sweeps_db = at_most(sweeps_db, _MAX_ROWS, rng)
        self.lowest_db, self.scale_db = float(sweeps_db.min()), max(float(sweeps_db.std()), _LEAST_SCALE_DB)
        self.latents = rng.standard_normal((_SAMPLES, _LATENT), np.float32)
        with seeded_torch(masking.seed, self.device):
            sweeps = torch.from_numpy((sweeps_db - self.lowest_db) / self.scale_db).to(self.device)
            # The loss bends where it would on levels scaled from 0 to 1. An earlier bend neglects the strong beams.
            smooth_l1_loss = partial(huber_loss, delta=max(float(sweeps.max()), 1))
            generator = layers([_LATENT + beams, *_GENERATOR, beams], _LEAK).to(self.device)
            for hidden in list(generator)[:-1:2]:
                torch.nn.init.kaiming_normal_(hidden.get_parameter("weight"), _LEAK)
            generator[0].get_parameter("weight").data[:, :_LATENT] *= _LATENT_START
            discriminator = layers([2 * beams, *_DISCRIMINATOR, 1], _LEAK).to(self.device)

            def generate(rows: torch.Tensor) -> tuple[torch.Tensor, ...]:
                real = sweeps[rows]
                kept = torch.from_numpy(masking.draw(len(rows), beams, rng)).to(self.device, torch.float32)
                context = (real + 1) * kept
                return (
                    real,
                    kept,
                    context,
                    generator(torch.cat([torch.randn(len(rows), _LATENT).to(self.device), context], 1)),
                )

            def descend(optimiser: torch.optim.Optimizer, loss: torch.Tensor) -> None:
                optimiser.zero_grad()
                loss.backward(inputs=optimiser.param_groups[0]["params"])
                optimiser.step()

            pretraining = torch.optim.Adam(generator.parameters(), _PRETRAIN_RATE, fused=True)
            for _ in range(self.pretrain_epochs):
                for rows in torch.randperm(len(sweeps)).split(_PRETRAIN_BATCH):
                    real, _, _, generated = generate(rows)
                    descend(pretraining, smooth_l1_loss(generated, real))

            forging = torch.optim.Adam(generator.parameters(), _ADVERSARIAL_RATE, fused=True)
            judging = torch.optim.Adam(discriminator.parameters(), _ADVERSARIAL_RATE, fused=True)
            for _ in range(self.epochs):
                for rows in torch.randperm(len(sweeps))[:_ADVERSARIAL_ROWS].split(_ADVERSARIAL_BATCH):
                    real, kept, context, generated = generate(rows)
                    forged = torch.cat([torch.lerp(generated, real, kept), context], 1)
                    judged_real, judged_forged = (
                        discriminator(torch.cat([real, context], 1)),
                        discriminator(forged.detach()),
                    )
                    descend(judging, softplus(-judged_real).mean() + softplus(judged_forged).mean())
                    descend(
                        forging,
                        softplus(-discriminator(forged)).mean() + self.reconstruction * smooth_l1_loss(generated, real),
                    )
        self.generator = Network.of(generator)
        return self

    def transform(self, rows_db: ArrayLike) -> NDArray:
        """Fill in the unprobed beams of each row, from that row alone.

        Args:
            rows_db: (users, beams) levels in dB, with NaN for an unprobed beam.

        Returns:
            (users, beams) levels in dB without NaN. The probed ones are as they were given.
        """
        require_fitted(self, "generator")
        rows_db = as_rows(rows_db, self.beams)
        context = np.nan_to_num((rows_db - self.lowest_db) / self.scale_db + 1)
        samples = [self.generator(np.hstack([np.tile(latent, (len(context), 1)), context])) for latent in self.latents]
        return np.where(np.isnan(rows_db), np.mean(samples, axis=0) * self.scale_db + self.lowest_db, rows_db)
