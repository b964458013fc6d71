"""A scenario of your own: a roadside unit whose 24 beams fan out along a road, with trucks in the way.

From the command line: beamgym evaluate scripts/examples/custom_scenario.py:Road --set users=500 --agents random,bayes
"""

from dataclasses import dataclass

import numpy as np
import pandas as pd

import beamgym


@dataclass
class Road:
    users: int = 2000
    truck_share: float = 0.2

    def table(self, split_seed: int) -> beamgym.SweepTable:
        rng = np.random.default_rng(0)  # the same options must give the same users
        x_m = rng.uniform(-40, 40, self.users)
        hidden = rng.random(self.users) < self.truck_share
        off_beam_deg = np.degrees(np.arctan2(x_m, 15))[:, None] - np.linspace(-69, 69, 24)
        peak_db = -45 - 20 * np.log10(np.hypot(x_m, 15)) - 15 * hidden
        sweeps_db = peak_db[:, None] - np.minimum(12 * (off_beam_deg / 12) ** 2, 25)
        groups = {"clear": ~hidden, "behind a truck": hidden}
        return beamgym.SweepTable.from_sweeps(sweeps_db, split_seed=split_seed, floor_db=-120, groups=groups)

    def metrics(self, episodes: pd.DataFrame) -> dict[str, float]:
        return {"connected_share": np.average(episodes["served_db"] > -90, weights=episodes["weight"])}


def main(episodes: int = 1000) -> beamgym.Comparison:
    return beamgym.compare(["bayes", "random"], Road(), episodes=episodes, probes=6)


if __name__ == "__main__":
    print(main())
