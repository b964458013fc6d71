"""What users of other environments have tripped over, on every registered id."""

import copy
import pickle
import random
import subprocess
import sys
from functools import partial
from itertools import pairwise

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env, data_equivalence
from gymnasium.vector import AutoresetMode

import beamgym


def episode(env, seed=None, options=None):
    steps = [env.reset(seed=seed, options=options)]
    while len(steps) == 1 or not (steps[-1][2] or steps[-1][3]):
        steps.append(env.step(len(steps) * 7 % env.action_space.n))
    return steps


def test_every_id_is_covered():
    assert {name for name in gym.registry if name.startswith("beamgym/")} == set(beamgym.ENV_IDS.values())


def test_the_checkers_pass_without_a_warning(env_case):
    from stable_baselines3.common.env_checker import check_env as check_sb3_env

    env = gym.make(env_case[0], **env_case[1])
    check_env(env.unwrapped)
    check_sb3_env(env)


def test_types_flags_and_fresh_memory(env_case):
    env = gym.make(env_case[0], **env_case[1])
    steps = episode(env, 0, {"minari_autoseed": False})
    for before, (obs, reward, terminated, truncated, info) in pairwise(steps):
        assert (type(reward), type(terminated), type(truncated)) == (float, bool, bool)
        assert obs in env.observation_space
        assert info["action_mask"].dtype == np.int8
        assert not np.shares_memory(obs, before[0])
        assert not np.shares_memory(info["action_mask"], before[-1]["action_mask"])
        assert not any(np.isnan(value).any() for value in info.values())
    assert steps[-1][2:4] == ((False, True) if "Tracking" in env_case[0] else (True, False))
    np.testing.assert_array_equal(env.unwrapped.action_masks(), steps[-1][-1]["action_mask"])


def test_seeds_repeat_differ_and_leave_global_generators_alone(env_case):
    env = gym.make(env_case[0], **env_case[1])
    before = random.getstate(), pickle.dumps(np.random.get_state())  # noqa: NPY002
    assert data_equivalence(episode(env, 1), episode(env, 1), exact=True)
    assert (
        len({episode(env, seed)[-1][0].tobytes() + env.true_sweep_db.tobytes() for seed in (0, 1, 2, None, None)}) == 5
    )
    assert before == (random.getstate(), pickle.dumps(np.random.get_state()))  # noqa: NPY002


@pytest.mark.parametrize("clone", [copy.deepcopy, lambda env: pickle.loads(pickle.dumps(env))])
def test_copies_carry_on_in_mid_episode(env_case, clone):
    env = gym.make(env_case[0], **env_case[1])
    env.reset(seed=3)
    env.step(1)
    twin = clone(env)
    assert data_equivalence([twin.step(beam) for beam in range(5)], [env.step(beam) for beam in range(5)], exact=True)
    assert data_equivalence(episode(twin), episode(env), exact=True)


@pytest.mark.parametrize("mode", [AutoresetMode.NEXT_STEP, AutoresetMode.SAME_STEP])
@pytest.mark.parametrize("rules", [{"probes": 3}, {"probes": [2, 1], "serve": "chosen"}])
def test_the_vector_env_equals_single_ones(env_case, mode, rules):
    native = gym.make_vec(env_case[0], 3, autoreset_mode=mode, **env_case[1], **rules)
    looped = gym.make_vec(env_case[0], 3, "sync", {"autoreset_mode": mode}, **env_case[1], **rules)
    assert native.metadata["autoreset_mode"] is mode
    assert data_equivalence(native.reset(seed=4), looped.reset(seed=4), exact=True)
    for actions in np.random.default_rng(0).integers(20, size=(30, 3)):
        assert data_equivalence(native.step(actions), looped.step(actions), exact=True)
    assert native.true_sweep_db.shape == native.action_masks().shape


@pytest.mark.parametrize("mode", AutoresetMode)
@pytest.mark.parametrize("most_steps", [None, 2, 7])
def test_copies_end_and_restart_by_themselves(env_case, mode, most_steps):
    options = env_case[1] | {"probes": [2, 1], "max_episode_steps": most_steps}
    native = gym.make_vec(env_case[0], 3, autoreset_mode=mode, **options)
    looped = gym.vector.SyncVectorEnv([partial(gym.make, env_case[0], **options)] * 3, autoreset_mode=mode)
    both, rng = (native, looped), np.random.default_rng(0)
    np.testing.assert_array_equal(*(envs.reset(seed=[4, 9, 1])[0] for envs in both))
    for step in range(50):
        actions = rng.integers(20, size=3)
        ours, theirs = (envs.step(actions) for envs in both)
        assert data_equivalence(ours, theirs, exact=True)
        mask = (rng.random(3) < 0.1) | ((ours[2] | ours[3]) & (mode is AutoresetMode.DISABLED))
        if mask.any():
            seed = step if step % 2 else None
            np.testing.assert_array_equal(*(envs.reset(seed=seed, options={"reset_mask": mask})[0] for envs in both))


def test_a_copy_that_has_ended_must_be_reset_if_autoreset_is_off():
    envs = gym.make_vec("beamgym/DMIMO-v0", 2, autoreset_mode="Disabled", probes=1)
    envs.reset(seed=0)
    envs.step([0, 0])
    envs.reset(options={"reset_mask": np.array([True, False])})
    with pytest.raises(gym.error.ResetNeeded, match="reset_mask"):
        envs.step([0, 0])


@pytest.mark.parametrize("key", [2**70, 2**63, -1, 1.5])
def test_a_key_out_of_range_is_named(key):
    with pytest.raises(ValueError, match="key must be a whole number from 0 to 9,223"):
        gym.make("beamgym/DMIMO-v0").reset(options={"key": key})


@pytest.mark.parametrize("options", [{"floor_db": -50}, {"test_data": np.tile([-120.0, -130] * 12, (9, 1))}])
def test_a_floor_above_every_level_is_refused(bumps_db, options):
    with pytest.raises(ValueError, match="set floor_db under"):
        beamgym.evaluate("random", "measured", data=bumps_db, **options)


def test_the_sb3_env_equals_its_own_wrappers(env_case):
    from sb3_contrib.common.maskable.utils import get_action_masks
    from stable_baselines3.common.env_util import make_vec_env

    # make_vec_env passes render_mode unasked.
    theirs = make_vec_env(env_case[0], 2, seed=7, env_kwargs={"probes": 2, **env_case[1]})
    ours = beamgym.make_sb3_env(env_case[0], 2, seed=7, probes=2, **env_case[1])
    np.testing.assert_array_equal(ours.reset(), theirs.reset())
    for actions in np.random.default_rng(0).integers(20, size=(14, 2)):
        (*a, our_infos), (*b, their_infos) = ours.step(actions), theirs.step(actions)
        assert data_equivalence(a, b)
        np.testing.assert_array_equal(get_action_masks(ours), get_action_masks(theirs))
        if a[2][0]:
            mine, other = our_infos[1], their_infos[1]
            assert "action_mask" not in mine
            assert all(
                np.array_equal(mine[k], other[k]) for k in ("terminal_observation", "TimeLimit.truncated", "gap_db")
            )
            assert [mine["episode"][k] for k in "rl"] == pytest.approx([other["episode"][k] for k in "rl"], abs=1e-5)


def test_the_prefixed_id_works_in_a_worker_process(env_case):
    from stable_baselines3.common.vec_env import SubprocVecEnv

    venv = SubprocVecEnv([partial(gym.make, f"beamgym:{env_case[0]}", **env_case[1])])
    try:
        venv.seed(0)
        venv.reset()
        np.testing.assert_array_equal(
            venv.step(np.array([7]))[0][0], episode(gym.make(env_case[0], **env_case[1]), 0)[1][0]
        )
    finally:
        venv.close()


def test_bad_actions_and_late_steps_are_named(env_case):
    env, envs = gym.make(env_case[0], **env_case[1]), gym.make_vec(env_case[0], 2, **env_case[1])
    for unstarted, action in ((env, 0), (envs, [0, 0])):
        with pytest.raises(gym.error.ResetNeeded, match="reset"):
            unstarted.step(action)
    env.reset(seed=0)
    envs.reset(seed=0)
    env.step(np.array(3))  # as Stable-Baselines3 hands it over
    for action in (-1, env.action_space.n, 1.0, "a", None, np.array([1, 2])):
        with pytest.raises(ValueError, match="must be an integer, a beam index from 0"):
            env.step(action)
    for actions in ([0, -1], [0, 10**6], [0.0, 1.0], [0]):
        with pytest.raises(ValueError, match="action"):
            envs.step(actions)
    episode(env)
    with pytest.raises(gym.error.ResetNeeded, match="reset"):
        env.step(0)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"probse": 3}, "did you mean 'probes'"),
        ({"probes": 0}, "probes"),
        ({"probes": [4, 2.5]}, "probes"),
        ({"probes": True}, "probes"),
        ({"probes": []}, "probes"),
        ({"serve": "best"}, "'strongest', 'chosen'"),
        ({"split": "dev"}, "'train', 'val', 'test'"),
        ({"noise_db": -1}, "noise_db"),
        ({"floor_db": float("nan")}, "floor_db"),
        ({"split_seed": "a"}, "split_seed"),
    ],
)
def test_bad_options_are_named(env_case, options, message):
    with pytest.raises(ValueError, match=message):
        gym.make(env_case[0], **env_case[1] | options)


def test_rendering_shows_the_probes(env_case):
    env = gym.make(env_case[0], render_mode="rgb_array", **env_case[1])
    env.reset(seed=0)
    before = env.render()
    env.step(2)
    after = env.render()
    assert (after.dtype, after.shape[2], after.shape) == (np.uint8, 3, before.shape)
    assert (before != after).any()
    envs = gym.make_vec(env_case[0], 1, render_mode="rgb_array", **env_case[1])
    envs.reset(seed=0)
    np.testing.assert_array_equal(envs.render()[0], before)


def test_an_array_option_is_not_copied_by_reading_the_spec(bumps_db):
    env = gym.make("beamgym/Measured-v0", data=bumps_db)
    assert env.spec.kwargs["data"] is env.spec.kwargs["data"]


def test_making_an_env_stays_light_and_can_be_forked():
    program = """
import multiprocessing, sys, gymnasium, beamgym
for name in ("dmimo", "cell", "tracking"):
    env = gymnasium.make(beamgym.ENV_IDS[name]); env.reset(); env.step(0)
assert not {"torch", "sklearn", "matplotlib", "pandas"} & set(sys.modules)
if "fork" in multiprocessing.get_all_start_methods():
    child = multiprocessing.get_context("fork").Process(target=env.step, args=(1,))
    child.start(); child.join(60)
    assert child.exitcode == 0
"""
    subprocess.run([sys.executable, "-c", program], check=True)


@pytest.mark.parametrize("env_id", ["beamgym/DMIMO-v0", "beamgym/Tracking-v0"])
def test_a_batch_that_is_shared_among_threads_plays_the_same(monkeypatch, env_id):
    whole = gym.make_vec(env_id, 11, probes=[2, 1])
    monkeypatch.setattr("beamgym.games.search.simulator._CELLS_A_THREAD", 1)
    monkeypatch.setattr("beamgym.games.search.simulator.THREADS", 3)
    monkeypatch.setattr("beamgym.games.search.tracking._GAMES_A_THREAD", 2)
    parted = gym.make_vec(env_id, 11, probes=[2, 1])
    np.testing.assert_equal(whole.reset(seed=0), parted.reset(seed=0))
    for actions in np.random.default_rng(0).integers(5, size=(9, 11)) * 64:
        np.testing.assert_equal(whole.step(actions), parted.step(actions))
