"""What each beam index stands for."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray


@dataclass(frozen=True, eq=False)
class BeamLayout:
    """What each beam index stands for. Beams are numbered row-major over `shape`, whose first axis is the AP."""

    shape: tuple[int, ...]
    azimuth_deg: NDArray | None = None  # (beams,) from its array's boresight, where known
    zenith_deg: NDArray | None = None
    ids: tuple[str, ...] | None = None  # of the serving beams, as a header or a log gives them

    @property
    def ap(self) -> NDArray:
        """The AP of each beam."""
        return np.repeat(np.arange(self.shape[0]), np.prod(self.shape[1:]))
