"""The network through Gymnasium, PettingZoo and the command."""

import copy
import pickle
import pkgutil
import re
import subprocess
import sys
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env, data_equivalence
from gymnasium.vector import AutoresetMode
from PIL import Image

import beamgym
from beamgym.cli.main import main

SMALL = {"seats": 4, "slots": 12, "load": 60}


def test_the_checkers_pass_without_a_warning():
    from stable_baselines3.common.env_checker import check_env as check_sb3_env

    env = gym.make("beamgym/Network-v0", **SMALL)
    check_env(env.unwrapped)
    check_sb3_env(env)


def test_pettingzoos_tests_pass():
    from pettingzoo.test import parallel_api_test, parallel_seed_test

    parallel_api_test(beamgym.parallel_env("network", **SMALL))
    parallel_seed_test(lambda: beamgym.parallel_env("network", **SMALL))


def test_the_aps_see_their_own_share_of_the_whole():
    whole, aps = gym.make("beamgym/Network-v0", **SMALL), beamgym.parallel_env("network", **SMALL)
    info = whole.reset(seed=3)[1]
    aps.reset(seed=3)
    whole.action_space.seed(0)
    while aps.agents:
        action = whole.action_space.sample(tuple(info["action_mask"]))
        obs, reward, _, truncated, info = whole.step(action)
        observations, rewards, _, truncations, infos = aps.step(dict(zip(aps.agents, action, strict=True)))
        np.testing.assert_array_equal(aps.state(), obs)
        assert (rewards["ap_7"], truncations["ap_7"]) == (reward, truncated)
        np.testing.assert_array_equal(infos["ap_7"]["action_mask"], info["action_mask"][7])
        view = whole.decode(obs)
        own = view._replace(reports_db=view.reports_db[:, 224:256], unreported=view.unreported[:, 224:256])
        np.testing.assert_equal(aps.decode(observations["ap_7"]), own)
        assert observations["ap_7"] in aps.observation_space("ap_7")
    assert infos["ap_0"]["mean_throughput"] == info["mean_throughput"] > 0
    with pytest.raises(gym.error.ResetNeeded):
        aps.step({})


@pytest.mark.parametrize("mode", [AutoresetMode.NEXT_STEP, AutoresetMode.SAME_STEP])
def test_the_vector_env_equals_single_ones(hall, mode):
    native = gym.make_vec(hall, 3, autoreset_mode=mode, **SMALL)
    looped = gym.make_vec(hall, 3, "sync", {"autoreset_mode": mode}, **SMALL)
    assert data_equivalence(native.reset(seed=4), looped.reset(seed=4), exact=True)
    for actions in np.random.default_rng(0).integers(20, size=(30, 3, 3)):
        assert data_equivalence(native.step(actions), looped.step(actions), exact=True)


@pytest.mark.parametrize("clone", [copy.deepcopy, lambda env: pickle.loads(pickle.dumps(env))])
def test_copies_carry_on_in_mid_episode(clone):
    env = gym.make("beamgym/Network-v0", **SMALL)
    env.reset(seed=3)
    env.step(np.arange(40, 50))
    twin = clone(env)
    assert data_equivalence(*([each.step(np.arange(10) * k) for k in range(9)] for each in (twin, env)), exact=True)


def test_it_runs_on_any_site_with_fading_and_faults(tmp_path):
    beamgym.generate_site(3, aps=3, users=200).save(tmp_path / "mine.npz")
    options = {"site": tmp_path / "mine.npz", "slots": 100, "episodes": 2, "load": 8}
    plain = beamgym.evaluate("coordinated", "network", **options)
    hard = beamgym.evaluate("coordinated", "network", bandwidth_mhz=100, phase_error_deg=40, **options)
    assert plain.game.aps == 3
    assert 2 < hard.mean_throughput != plain.mean_throughput


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"probes": 8}, "unknown network option 'probes'"),
        ({"load": 0}, "load must be"),
        ({"seats": 0}, "seats must be"),
        ({"hotspot": 1.5}, "hotspot must be"),
        ({"load": 1e4, "file_size": 0.1, "slots": 10**6}, "the limit is 4 GiB"),
    ],
)
def test_bad_options_are_named(options, message):
    with pytest.raises(ValueError, match=message):
        gym.make("beamgym/Network-v0", **options)


def test_other_mistakes_are_named(own_registry, bumps_db):
    env = gym.make("beamgym/Network-v0", seats=2)
    env.reset(seed=0)
    for action in (0, [0] * 9, [0.0] * 10, [96] * 10, [-1] * 10, None):
        with pytest.raises(ValueError, match="action"):
            env.step(action)
    with pytest.raises(ValueError, match="own beams from 0 to 31"):
        env.game.action([40])
    with pytest.raises(ValueError, match="no online evaluation"):
        beamgym.evaluate("sweeping", "network", online=True)
    with pytest.raises(ValueError, match="has one agent"):
        beamgym.parallel_env("dmimo")
    aps = beamgym.parallel_env("network")
    aps.reset()
    with pytest.raises(ValueError, match="one action for each of ap_0"):
        aps.step({"ap_0": 0})
    with pytest.raises(ValueError, match="needs the noise power"):
        gym.make(beamgym.register("logged", Logged(bumps_db), game="network"))


class Logged:
    def __init__(self, sweeps_db):
        self.sweeps_db = sweeps_db

    def table(self, split_seed):
        return beamgym.SweepTable.from_sweeps(self.sweeps_db)


def test_the_command_draws_throughput_against_load(in_tmp, capsys):
    arguments = ["evaluate", "network", "--set", "load=5", "--set", "load=20", "--set", "slots=60", "--episodes", "3"]
    assert main([*arguments, "--jobs", "1", "--baseline", "sweeping"]) == 0
    assert "minus sweeping" in capsys.readouterr().out
    results = beamgym.load_results("beamgym-results")
    assert [result.agent for result in results] == ["genie", "sweeping", "coordinated"] * 2
    assert results.results[0].game.rules.load == 5
    figures = {path.stem for path in in_tmp.glob("*/figures/*.png")}
    assert {"0-network-load", "1-network-cdf", "2-network-map"} <= figures


def test_play_records_the_network(in_tmp):
    assert main(["play", "network", "--set", "slots=4", "--set", "load=100"]) == 0
    with Image.open("episode.gif") as image:
        assert image.n_frames == 4


def test_the_torchrl_recipe_trains_and_is_scored():
    recipe = Path(__file__).parents[2] / "scripts" / "examples" / "network_torchrl.py"
    arguments = ["--minutes", "0", "--slots", "60", "--episodes", "2"]
    output = subprocess.run([sys.executable, recipe, *arguments], check=True, capture_output=True, text=True).stdout
    assert "mean reward -0." in output
    assert 0 < float(re.search(r"mappo +(\S+)", output)[1]) < 7.4


@pytest.mark.parametrize("algorithm", ["stable_baselines3:PPO", "sb3_contrib:MaskablePPO"])
def test_a_stable_baselines_model_trains_and_is_scored(hall, algorithm):
    venv = beamgym.make_sb3_env(hall, 2, **SMALL)
    model = pkgutil.resolve_name(algorithm)("MlpPolicy", venv, n_steps=16, batch_size=32, seed=0, device="cpu")
    beamgym.check_agent(model.learn(32), hall, **SMALL)
    result = beamgym.evaluate(model, hall, episodes=2, **SMALL)
    assert (result.learned_from, result.mean_throughput > 0) == ("simulator", True)
    with pytest.raises(beamgym.AgentError, match="it acts in MultiDiscrete"):
        beamgym.evaluate(model, hall, seats=5)
