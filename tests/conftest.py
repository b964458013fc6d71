import os

# Tests run side by side, so each keeps to one thread. This must come before NumPy and torch load.
os.environ.setdefault("OMP_NUM_THREADS", "1")

import gymnasium
import numpy as np
import pytest

import beamgym
from beamgym import registry


@pytest.fixture(scope="session", autouse=True)
def own_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("BEAMGYM_CACHE", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture(scope="session")
def bumps_db():
    """600 sweeps of 24 beams, each a parabola about its own best beam, on a floor of −100."""
    rng = np.random.default_rng(0)
    peaks, levels_db = rng.uniform(0, 23, (600, 1)), rng.uniform(-65, -55, (600, 1))
    sweeps_db = np.maximum(levels_db - 0.6 * (np.arange(24) - peaks) ** 2, -100).round(2)
    sweeps_db.flags.writeable = False
    return sweeps_db


@pytest.fixture(params=[name for name in beamgym.ENV_IDS if registry.game_of(name) == "search"])
def env_case(request, bumps_db):
    """Each registered id of a search, with the options that it needs."""
    options = {
        "measured": {"data": bumps_db, "noise_db": 1},
        "tracking": {"slots": 3},
        "cities": {"cities": 10, "users": 20},
        "uma": {"users": 200},
    }
    return beamgym.ENV_IDS[request.param], options.get(request.param, {})


@pytest.fixture
def in_tmp(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.fixture
def own_registry():
    """Forgets the scenarios that a test registers."""
    before = set(beamgym.ENV_IDS)
    yield
    for name in set(beamgym.ENV_IDS) - before:
        del gymnasium.registry[beamgym.ENV_IDS.pop(name)], registry._SCENARIOS[name], registry._GAMES[name]
