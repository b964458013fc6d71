"""The D-MIMO paper's conditional GAN."""

from dataclasses import dataclass, field
from typing import Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from beamgym import checks
from beamgym.agents.base import at_most
from beamgym.agents.imputers.base import Imputer
from beamgym.agents.imputers.masking import Masking, as_rows, paper_masking
from beamgym.agents.learning.networks import Network, seeded_torch
from beamgym.options import option

_LATENT = 100
_MAX_ROWS = 30_000
_SAMPLES = 4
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
        return np.size(self.generator.biases[-1])

    def fit(self, sweeps_db: ArrayLike, masking: Masking | None = None) -> Self:
        """Learn from complete sweeps, which it masks by itself.

        Args:
            sweeps_db: (users, beams) levels in dB, without NaN.
            masking: Which beams a first round probes, and the seed. By default they are a random 5%.

        Returns:
            This imputer, fitted.
        """
        from beamgym.agents.imputers.cgan_training import trained_generator

        sweeps_db = as_rows(sweeps_db, complete=True)
        beams = sweeps_db.shape[1]
        masking = masking or paper_masking(beams)
        rng = np.random.default_rng(masking.seed)
        sweeps_db = at_most(sweeps_db, _MAX_ROWS, rng)
        self.lowest_db = float(sweeps_db.min())
        self.scale_db = max(float(sweeps_db.std()), _LEAST_SCALE_DB)
        self.latents = rng.standard_normal((_SAMPLES, _LATENT), np.float32)
        sweeps = (sweeps_db - self.lowest_db) / self.scale_db
        with seeded_torch(masking.seed, self.device):
            self.generator = trained_generator(self, sweeps, masking, rng)
        return self

    def _imputed_db(self, rows_db: NDArray) -> NDArray:
        context = np.nan_to_num((rows_db - self.lowest_db) / self.scale_db + 1)
        samples = [self.generator(np.hstack([np.tile(latent, (len(context), 1)), context])) for latent in self.latents]
        return np.mean(samples, axis=0) * self.scale_db + self.lowest_db
