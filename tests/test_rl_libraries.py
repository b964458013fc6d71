"""Other libraries see the episodes that a plain loop does."""

import gymnasium as gym
import numpy as np
import pytest
import torch

import beamgym

MEASURED = "beamgym/Measured-v0"
pytestmark = pytest.mark.filterwarnings("ignore")  # the libraries' own


@pytest.mark.parametrize("copies", [None, 2])
def test_torchrl(bumps_db, copies):
    from torchrl.envs import GymEnv, GymWrapper

    if copies:
        envs = gym.make_vec(MEASURED, copies, autoreset_mode="SameStep", data=bumps_db, probes=3)
        env = GymWrapper(envs, categorical_action_encoding=True)
    else:
        env = GymEnv(MEASURED, data=bumps_db, probes=3, categorical_action_encoding=True)
    rollout = env.rollout(9, break_when_any_done=False)
    assert rollout.shape == ((2, 9) if copies else (9,))
    rollout = rollout[-1] if copies else rollout
    for last in (2, 5, 8):
        beams = rollout["action"][last - 2 : last + 1]
        heard_db = (rollout["next", "observation"][last, beams].numpy() - 0.25) * 32 - 100
        gaps_db = bumps_db.max(axis=1)[abs(bumps_db[:, beams] - heard_db).max(axis=1) < 1e-3] - heard_db.max()
        assert np.isclose(rollout["next", "reward"][last - 2 : last + 1].sum(), -gaps_db / 10, atol=1e-4).any()
    assert rollout["next", "terminated"].ravel().tolist() == [False, False, True] * 3


def test_minari_stores_the_infos(tmp_path, monkeypatch):
    import minari

    monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path))
    env = minari.DataCollector(beamgym.FullInfo(gym.make("beamgym/ImbalancedCell-v0", probes=3)), record_infos=True)
    for _ in range(2):
        env.reset()
        gap_db = [env.step(beam) for beam in (4, 9, 2)][-1][-1]["gap_db"]
    dataset = env.create_dataset("beams-v0")
    episode = dataset[1]
    np.testing.assert_array_equal(episode.infos["gap_db"], [np.nan, np.nan, np.nan, gap_db])
    assert episode.infos["action_mask"].sum(axis=1).tolist() == [64, 63, 62, 61]
    assert episode.rewards.sum() == pytest.approx(-gap_db / 10)
    assert dataset.recover_environment().unwrapped.game.probes == 3


@pytest.mark.parametrize("native", [True, False])
def test_a_cleanrl_style_loop_learns(bumps_db, native):
    data = bumps_db[bumps_db.argmax(axis=1) < 3]
    if native:
        envs = gym.wrappers.vector.RecordEpisodeStatistics(gym.make_vec(MEASURED, 16, data=data, probes=1))
    else:
        make = [lambda: gym.wrappers.RecordEpisodeStatistics(gym.make(MEASURED, data=data, probes=1))]
        envs = gym.vector.SyncVectorEnv(make * 16)
    torch.manual_seed(0)
    actor = torch.nn.Linear(*envs.single_observation_space.shape, envs.single_action_space.n)
    optimiser, returns = torch.optim.Adam(actor.parameters(), 0.1), []
    obs, _ = envs.reset(seed=0)
    for _ in range(400):
        policy = torch.distributions.Categorical(logits=actor(torch.Tensor(obs)))
        actions = policy.sample()
        obs, rewards, _, _, infos = envs.step(actions.numpy())
        if "episode" in infos:
            np.testing.assert_allclose(infos["episode"]["r"], -infos["gap_db"] / 10)
            returns.append(infos["episode"]["r"].mean())
            optimiser.zero_grad()
            (policy.log_prob(actions) * torch.Tensor(rewards.mean() - rewards)).mean().backward()
            optimiser.step()
    assert np.mean(returns[-50:]) > 0.2 * np.mean(returns[:5])


def test_stable_baselines3_learns_on_the_native_vector_environment(bumps_db):
    from sb3_contrib import MaskablePPO

    game = {"data": bumps_db[bumps_db.argmax(axis=1) < 3], "probes": 1}
    venv = beamgym.make_sb3_env(MEASURED, num_envs=64, **game)
    model = MaskablePPO("MlpPolicy", venv, n_steps=4, batch_size=256, learning_rate=0.01, seed=0, device="cpu")
    untrained_db = beamgym.evaluate(model, "measured", episodes=100, **game).mean_gap_db
    trained_db = beamgym.evaluate(model.learn(2048), "measured", episodes=100, **game).mean_gap_db
    assert trained_db < 0.2 * untrained_db
