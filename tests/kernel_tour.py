"""Runs every kernel on a tiny problem, small enough to run interpreted too."""

import sys
import warnings

import gymnasium as gym
import numpy as np

import beamgym
from beamgym import agents
from beamgym.agents.coverage import greedy_cover
from beamgym.agents.imputers.masking import Masking
from beamgym.radio import ula
from beamgym.scenarios import tracking
from beamgym.sites.site import Site, paths_from_padded


def tiny_site(rng):
    points_m = np.array([[x, y, 1.5] for x in range(7) for y in range(7)]) * 2.0
    ranges = [(-110, -90), (-3, 3), (-1, 1), (1.6, 2), (-3, 3), (1.45, 1.65), (0, 1)]
    paths = paths_from_padded([rng.uniform(low, high, (49, 2, 2)) for low, high in ranges])
    return Site(paths, points_m, np.zeros((2, 3)), np.zeros(2), 28e9, np.zeros((0, 0), bool), np.zeros(4))


def tour():
    rng, found = np.random.default_rng(0), {}
    options = {
        "site": tiny_site(rng),
        "beam_grid": (2, 2),
        "blockage": True,
        "ue_antenna": "directional",
        "step_db": 0.5,
    }
    usual, tracking._SURVEY_ROUTES = tracking._SURVEY_ROUTES, (3, 1, 1)
    try:
        for name in ("dmimo", "tracking"):
            env = gym.make(beamgym.ENV_IDS[name], probes=[2, 2], serve="chosen", **options)
            env.reset(seed=0)
            found[f"{name} steps"] = [env.step(beam)[0] for beam in (1, 1, 5, 2, 3)]
        found["filter"] = beamgym.evaluate(
            "bayes", "tracking", episodes=1, slots=3, probes=[1, 2], serve="chosen", **options
        ).records["gap_db"]
    finally:
        tracking._SURVEY_ROUTES = usual

    sweeps_db = rng.normal(-80, 8, (30, 5)).astype(np.float32)
    found["rf"] = agents.RandomForest(2, 2).fit(sweeps_db, Masking(2)).transform(Masking(2).copies(sweeps_db, 1)[0])
    measured = gym.make("beamgym/Measured-v0", data=np.where(sweeps_db < -90, -np.inf, sweeps_db))
    found["measured"] = measured.setting.table.sweeps_db
    found["lookup"] = beamgym.evaluate("lookup", "measured", data=sweeps_db, probes=[2, 2], episodes=3).records[
        "probes"
    ]
    found["cover"] = greedy_cover(sweeps_db, 3)
    channels = ula.cluster_channels(rng.uniform(0, 3, 20), 4, 2, 0.1, rng)
    for optimiser in ("sgd", "adam"):
        found[optimiser] = (
            agents.ImbalancedLearning(4, rounds=1, epochs=1, subsets=2, optimiser=optimiser)
            .fit_channels(channels)
            .codebook
        )
    return found


if __name__ == "__main__":
    warnings.filterwarnings("ignore", "overflow", module="beamgym.keys")  # the hash wraps around on purpose
    np.savez(sys.argv[1], **tour())
