import numpy as np
import pytest

import beamgym


class Hall:
    """Three APs of four beams, and users on a line with any levels over a noise of 0 dB."""

    def __init__(self, levels_db=None):
        self.levels_db = levels_db

    def table(self, split_seed):
        sweeps_db = np.random.default_rng(0).uniform(-10, 30, (200, 3, 4))
        if self.levels_db is not None:
            sweeps_db[:] = self.levels_db
            sweeps_db[:, -1, -1] -= np.arange(200) / 10  # or test users would be copies of training ones
        positions_m = np.column_stack([np.arange(200), np.zeros(200)])
        return beamgym.SweepTable.from_sweeps(
            sweeps_db,
            split_seed=split_seed,
            floor_db=-40,
            noise_power_db=0,
            positions_m=positions_m,
            blocks=np.arange(200),
        )


@pytest.fixture
def hall(own_registry):
    return beamgym.register("hall", Hall, game="network")
