"""A registered scenario is known in child processes, which inherit no memory."""

import copy
import pickle
import runpy
import subprocess
import sys
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.envs.registration import EnvSpec

import beamgym

SCRIPT = Path(__file__).with_name("registering_script.py")
pytestmark = pytest.mark.usefixtures("own_registry", "in_tmp")


@pytest.fixture
def ramp():
    return runpy.run_path(str(SCRIPT))["Ramp"]


@pytest.mark.parametrize(
    "where", ["gymnasium_children", "stable_baselines_children", "a_pool_of_ones_own", "a_grids_workers"]
)
def test_a_scenario_that_was_registered_under_main_is_known_in(where):
    done = subprocess.run([sys.executable, SCRIPT, where], capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, done.stderr


def test_an_environment_can_be_pickled_though_its_scenarios_class_cannot_be_imported(ramp):
    envs = beamgym.make_sb3_env(beamgym.register("ramp", ramp), 2, seed=0, probes=2)
    env = gym.make("beamgym/ramp-v0", probes=2)
    envs.reset()
    env.reset(seed=0)
    for original, action in ((env, 3), (envs, np.array([3, 4]))):
        twin = pickle.loads(pickle.dumps(original))
        np.testing.assert_array_equal(twin.step(action)[0], original.step(action)[0])


def test_an_old_pickle_or_copy_does_not_undo_a_new_registration(ramp):
    env_id = beamgym.register("ramp", ramp(5))
    spec = gym.spec(env_id)
    pickled = pickle.dumps((env_id, spec))
    beamgym.register("ramp", ramp(9))
    assert pickle.loads(pickled)[0] == copy.deepcopy(spec).id == env_id
    assert gym.make(env_id).action_space.n == 9


def test_the_spec_is_still_json(ramp):
    spec = gym.make(beamgym.register("ramp", ramp), beams=5).spec
    assert gym.make(EnvSpec.from_json(spec.to_json())).action_space.n == 5
