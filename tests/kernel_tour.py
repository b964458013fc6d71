"""Runs every kernel on a tiny problem, small enough to run interpreted too."""

import sys
import warnings
from pathlib import Path

import gymnasium as gym
import numpy as np

import beamgym
from beamgym import agents
from beamgym.agents.imputers.masking import Masking
from beamgym.agents.informative import informative_set
from beamgym.agents.learning.coverage import greedy_cover
from beamgym.radio import ula
from beamgym.sites.site import Site, paths_from_padded
from beamgym.tables import routes


def tiny_site(rng):
    points_m = np.array([[x, y, 1.5] for x in range(7) for y in range(7)]) * 2.0
    ranges = [(-110, -90), (-3, 3), (-1, 1), (1.6, 2), (-3, 3), (1.45, 1.65), (0, 1)]
    paths = paths_from_padded([rng.uniform(low, high, (49, 2, 2)) for low, high in ranges])
    return Site(paths, points_m, np.zeros((2, 3)), np.zeros(2), 28e9, np.zeros((0, 0), bool), np.zeros(4))


def tour():
    rng = np.random.default_rng(0)
    usual = routes._SURVEY_ROUTES
    routes._SURVEY_ROUTES = (3, 1, 1)
    try:
        return on_a_site(rng) | in_a_generated_city() | in_a_network() | on_sweeps(rng) | on_channels(rng)
    finally:
        routes._SURVEY_ROUTES = usual


def on_a_site(rng):
    site = {"site": tiny_site(rng), "beam_grid": (2, 2), "blockage": True, "ue_antenna": "directional"}
    plain = {"serve": "chosen", "step_db": 0.5}
    moves = {"reports": "nr", "reported": 2, "samples": 2, "bias_db": 1, "position_error_m": 3, "probing_beams": "wide"}
    found = {}
    for name in ("dmimo", "tracking"):
        env = gym.make(beamgym.ENV_IDS[name], probes=[2, 2], **site, **plain)
        env.reset(seed=0)
        found[f"{name} steps"] = [env.step(beam)[0] for beam in (1, 1, 5, 2, 3)]
        env = gym.make(beamgym.ENV_IDS[name], probes=[4, 2], stop=True, **site, **moves)
        env.reset(seed=0)
        found[f"{name} moves"] = [env.step(action)[0] for action in (1, 9, 5, 2, 1, 10)]
    found["heard"] = env.game.hear(rng.normal(-80, 8, (2, 6)), np.random.default_rng(0))
    result = beamgym.evaluate("bayes", "tracking", episodes=1, slots=3, probes=[1, 2], **site, **plain)
    found["filter"] = result.records["gap_db"]
    result = beamgym.evaluate("bayes", "dmimo", episodes=4, probes=[3, 2], reported=1, **site)
    found["unreported"] = result.records["gap_db"]
    return found


def in_a_generated_city():
    site = beamgym.generate_site(1, aps=1, users=6, size_m=100)
    faded = gym.make("beamgym/DMIMO-v0", site=site, bandwidth_mhz=100, floor_db=-200)
    faded.reset(seed=0)
    options = {"site": tiny_site(np.random.default_rng(0)), "phase_error_deg": 20, "probing_beams": "wide"}
    faulty = gym.make("beamgym/Tracking-v0", **options)
    faulty.reset(seed=0)
    found = {}
    for name, own in (("lags", {}), ("factors", {"bandwidth_mhz": 100})):
        steered = gym.make("beamgym/DMIMO-v0", site=site, floor_db=-200, steered=True, probes=2, step_db=0, **own)
        steered.reset(seed=0)
        found[f"steered {name}"] = [steered.step(np.cos(np.arange(64.0) * turn))[0] for turn in (1, 2, 3)]
    return found | {"traced": site.paths.gain_db, "faded": faded.true_sweep_db, "faulty": faulty.true_sweep_db}


def in_a_network():
    options = {"site": tiny_site(np.random.default_rng(0)), "beam_grid": (2, 2), "seats": 3, "file_size": 5}
    result = beamgym.evaluate("coordinated", "network", episodes=1, slots=8, load=6, reported=1, **options)
    return {"network": result.records["throughput"]}


def on_sweeps(rng):
    sweeps_db = rng.normal(-80, 8, (30, 5)).astype(np.float32)
    forest = agents.RandomForest(2, 2).fit(sweeps_db, Masking(2))
    measured = gym.make("beamgym/Measured-v0", data=np.where(sweeps_db < -90, -np.inf, sweeps_db))
    measured.reset(seed=0)
    lookup = beamgym.evaluate("lookup", "measured", data=sweeps_db, probes=[2, 2], episodes=3)
    return {
        "rf": forest.transform(Masking(2).copies(sweeps_db, 1)[0]),
        "measured": measured.true_sweep_db,
        "lookup": lookup.records["probes"],
        "cover": greedy_cover(sweeps_db, 3),
        "informative": informative_set(sweeps_db, 2, 5),
    }


def on_channels(rng):
    channels = ula.cluster_channels(rng.uniform(0, 3, 20), 4, 2, 0.1, rng)
    found = {}
    for optimiser in ("sgd", "adam"):
        learner = agents.ImbalancedLearning(4, rounds=1, epochs=1, subsets=2, optimiser=optimiser)
        found[optimiser] = learner.fit_channels(channels).codebook
    return found


def note_call(code, offset):
    called.append(f"{Path(code.co_filename).resolve()}:{code.co_name}")
    return sys.monitoring.DISABLE  # once is enough


if __name__ == "__main__":
    warnings.filterwarnings("ignore", "overflow", module="beamgym.keys")  # the hash wraps around on purpose
    called = []
    sys.monitoring.use_tool_id(sys.monitoring.PROFILER_ID, "kernel tour")
    sys.monitoring.register_callback(sys.monitoring.PROFILER_ID, sys.monitoring.events.PY_START, note_call)
    sys.monitoring.set_events(sys.monitoring.PROFILER_ID, sys.monitoring.events.PY_START)
    found = tour()
    sys.monitoring.set_events(sys.monitoring.PROFILER_ID, 0)
    np.savez(sys.argv[1], called=called, **found)
