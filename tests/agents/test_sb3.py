"""Stable-Baselines3 models are scored as they were trained, or refused."""

import re
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
import sb3_contrib
import stable_baselines3
import torch
from sb3_contrib.common.wrappers import ActionMasker
from stable_baselines3.common.vec_env import DummyVecEnv, VecFrameStack, VecNormalize

import beamgym
from beamgym.agents import SB3Agent
from beamgym.cli.main import main

WRAPPERS = {
    "none": lambda venv: venv,
    "normalised": VecNormalize,
    "rewards only": lambda venv: VecNormalize(venv, norm_obs=False),
    "stacked": lambda venv: VecFrameStack(venv, 3),
    "stacked, then normalised": lambda venv: VecNormalize(VecFrameStack(venv, 3)),
    "normalised, then stacked": lambda venv: VecFrameStack(VecNormalize(venv), 3),
}


@pytest.fixture
def options(bumps_db):
    return {"data": bumps_db, "probes": 5}


def trained(algorithm, venv):
    cls = getattr(stable_baselines3, algorithm, None) or getattr(sb3_contrib, algorithm)
    sizes = {"buffer_size": 100, "learning_starts": 8} if algorithm == "DQN" else {"n_steps": 8, "batch_size": 16}
    policy = "MlpLstmPolicy" if algorithm == "RecurrentPPO" else "MlpPolicy"
    return cls(policy, venv, seed=0, device="cpu", **sizes).learn(32)


@pytest.mark.parametrize(
    ("algorithm", "wrapper"),
    [
        *(("PPO", name) for name in WRAPPERS),
        ("DQN", "normalised"),
        ("MaskablePPO", "stacked"),
        ("RecurrentPPO", "none"),
    ],
)
def test_a_model_plays_as_in_its_own_loop(options, algorithm, wrapper):
    venv = WRAPPERS[wrapper](beamgym.make_sb3_env("measured", 2, **options))
    model = trained(algorithm, venv)
    result = beamgym.evaluate(SB3Agent(model, deterministic=True), "measured", episodes=2, **options)
    assert result.learned_from == "simulator"
    native = venv.unwrapped.native = gym.make_vec(result.env, 2, autoreset_mode="SameStep", split="test", **options)
    if normaliser := model.get_vec_normalize_env():
        normaliser.training = False
    venv.set_options(result.episodes[["key", "user"]].to_dict("records"))
    obs, state = venv.reset(), None
    for beams in result.records["probes"].T:
        masks = {"action_masks": native.action_masks()} if algorithm == "MaskablePPO" else {}
        actions, state = model.predict(obs, state, deterministic=True, **masks)
        assert actions.tolist() == beams.tolist()
        obs = venv.step(actions)[0]


@pytest.mark.parametrize("algorithm", ["PPO", "RecurrentPPO"])
def test_a_policy_without_masks_is_sampled_as_in_training(options, algorithm):
    model = trained(algorithm, beamgym.make_sb3_env("measured", 2, **options))
    odds = torch.linspace(0.01, 1, 24) ** 4
    with torch.no_grad():
        model.policy.action_net.weight[:], model.policy.action_net.bias[:] = 0, odds.log()
    beams = beamgym.evaluate(model, "measured", episodes=2000, **options).records["probes"]
    np.testing.assert_allclose(np.bincount(beams.ravel(), minlength=24) / beams.size, odds / odds.sum(), atol=0.012)
    beamgym.check_agent(model, "measured", **options)
    assert (beamgym.evaluate(SB3Agent(model, True), "measured", episodes=5, **options).records["probes"] == 23).all()
    with pytest.raises(beamgym.AgentError, match="has 64"):
        beamgym.evaluate(model, "cell")


@pytest.mark.parametrize(
    ("algorithm", "wrapper"), [*(("PPO", name) for name in WRAPPERS), ("DQN", "none"), ("DQN", "normalised")]
)
def test_a_reloaded_model_scores_the_same_or_is_refused(options, tmp_path, algorithm, wrapper):
    def probes(agent):
        return beamgym.evaluate(agent, "measured", episodes=20, **options).records["probes"].tolist()

    model = trained(algorithm, WRAPPERS[wrapper](beamgym.make_sb3_env("measured", 2, **options)))
    model.save(tmp_path / "model.zip")
    reloaded = type(model).load(tmp_path / "model.zip", device="cpu")
    if "normalised" in wrapper:
        untrained = VecNormalize(beamgym.make_sb3_env("measured", **options))
        for agent in (reloaded, SB3Agent(reloaded, normaliser=untrained)):
            with pytest.raises(beamgym.AgentError, match="VecNormalize"):
                probes(agent)
        reloaded = SB3Agent(reloaded, normaliser=model.get_vec_normalize_env())
    assert probes(reloaded) == probes(model)


def test_a_model_that_still_has_its_environment_is_guarded(options):
    model = trained("PPO", beamgym.make_sb3_env("measured", 2, **options))
    with pytest.raises(beamgym.AgentError, match="of these test users"):
        beamgym.evaluate(model, "measured", split_seed=1, **options)


def test_an_environment_that_a_model_was_only_loaded_with_is_no_record_of_its_training(options, tmp_path):
    trained("PPO", beamgym.make_sb3_env("measured", 2, **options)).save(tmp_path / "model.zip")
    other_split = beamgym.make_sb3_env("measured", split_seed=1, **options)
    model = stable_baselines3.PPO.load(tmp_path / "model.zip", other_split, device="cpu")
    assert "cannot be ruled out" in repr(beamgym.evaluate(model, "measured", split_seed=1, episodes=5, **options))


def test_gymnasiums_frame_stack_is_refused_even_when_flattened(options):
    stacked = gym.wrappers.FrameStackObservation(gym.make("beamgym/Measured-v0", **options), 3)
    with pytest.raises(beamgym.AgentError, match="nor a VecFrameStack"):
        beamgym.evaluate(trained("DQN", gym.wrappers.FlattenObservation(stacked)), "measured", **options)


def test_the_manuals_recipe(in_tmp):
    manual = (Path(__file__).parents[2] / "docs" / "rl-libraries.md").read_text(encoding="utf-8")
    training, loading = re.findall(r"```python\n(.*?)```", manual, re.DOTALL)[:2]
    exec(training, names := {})
    Path("policy.py").write_text(loading)
    assert main(re.search(r"    beamgym (evaluate .*policy.py.*)", manual)[1].split()) == 0
    result = beamgym.load_results("beamgym-results")["policy.py:agent"]
    assert result.mean_gap_db == beamgym.evaluate(names["model"], probes=8).mean_gap_db


@pytest.mark.parametrize("wrapper", WRAPPERS)
def test_a_model_that_was_trained_under_a_mask_of_its_own_is_refused(options, wrapper):
    def model(allowed):
        def make():
            env = gym.make("beamgym/Measured-v0", **options)
            return ActionMasker(env, lambda env: env.unwrapped.action_masks() & allowed)

        return trained("MaskablePPO", WRAPPERS[wrapper](DummyVecEnv([make] * 2)))

    assert beamgym.evaluate(model(True), "measured", episodes=5, **options).episode_count == 5
    with pytest.raises(beamgym.AgentError, match="under other masks"):
        beamgym.evaluate(model(np.arange(24) % 2 == 0), "measured", episodes=5, **options)
