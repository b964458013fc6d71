"""The agents that bring probes of their own."""

import gymnasium as gym
import numpy as np
import pytest
import torch

import beamgym
from beamgym import agents
from beamgym.agents.learning.novelty import novelty
from beamgym.radio.probes import random_probes

ONE_PATH = {"antennas": 16, "paths": 1, "users": [300] * 6, "snr_db": 30, "episodes": 300}


@pytest.mark.parametrize(("name", "probes"), [("hierarchical", [4, 2]), ("compressive", [8, 2])])
def test_matching_finds_a_single_path_without_a_survey(name, probes):
    result = beamgym.evaluate(name, "cell", probes=probes, noise_db=0, step_db=0, **ONE_PATH)
    assert result.mean_gap_db < 0.3
    assert result.learned_from is None


def test_a_hierarchy_narrows_down_when_it_has_the_rounds():
    result = beamgym.evaluate("hierarchical", probes=16, episodes=200)
    probes = result.records["probes"]
    assert (probes[:, :10] == 320 + np.arange(10)).all()
    assert (probes[:, 10:13] >= 330).all()
    assert (probes[:, 13:] < 320).all()
    assert result.mean_gap_db < 0.7 * beamgym.evaluate("coarse-to-fine", probes=16, episodes=200).mean_gap_db


def test_learning_the_probes_is_what_wins():
    players = {str(learn): agents.LearnedProbes(steps=300, learn_probes=learn) for learn in (True, False)}
    comparison = beamgym.compare(players, "cell", probes=[4], serve="chosen", **ONE_PATH)
    assert comparison["True"].mean_gap_db < min(2.0, 0.75 * comparison["False"].mean_gap_db)
    assert comparison["True"].learned_from == "channels"


def test_probes_keep_to_the_phase_shifters_and_to_one_ap_if_told():
    agent = agents.LearnedProbes(steps=10, bits=2, joint=False)
    probes = beamgym.fit(agent, "dmimo", probes=[5, 1], survey_size=100).probing_codebook
    assert (probes.any(axis=2).sum(axis=1) == 1).all()
    np.testing.assert_allclose((probes[probes != 0] * 32**0.5) ** 4, 1, atol=1e-3)


@pytest.mark.parametrize("env", ["dmimo", "cell"])
def test_training_meets_the_powers_of_the_game(env):
    task = beamgym.Task(env, survey_size=20, noise_db=0, step_db=0)
    links = task.covariances().changed(*np.full((3, 20, task.game.aps), [[[1e8]], [[0]], [[0]]]))
    probes = random_probes(task.game.aps, np.prod(task.game.panel))
    np.testing.assert_allclose(links.powers(torch.from_numpy(probes)), links.powers(probes), rtol=1e-3)


def test_it_plays_in_a_step_loop_from_its_saved_probes(tmp_path):
    options = {"probes": [3, 2], "reports": "nr", "reported": 2}
    agent = beamgym.fit(agents.LearnedProbes(steps=10), "dmimo", survey_size=100, **options)
    beamgym.save_agent(agent, tmp_path / "agent.npz")
    episode = beamgym.evaluate(agent, episodes=10, **options).episodes.iloc[3]
    with pytest.raises(ValueError, match=r"probing_beams=agent\.probing_codebook"):
        agent.reset([0], gym.make("beamgym/DMIMO-v0").game)
    env = gym.make(
        "beamgym/DMIMO-v0", probing_beams=tmp_path / "agent.npz", split="test", render_mode="rgb_array", **options
    )
    obs, _ = env.reset(options={"key": episode.key, "user": episode.user})
    agent.reset([0], env.game)
    pictures = [env.render()]
    for _ in range(5):
        obs, *_, info = env.step(agent.act(obs[None])[0])
        pictures.append(env.render())
    assert info["gap_db"] == pytest.approx(episode.gap_db, abs=1e-4)
    assert (pictures[1][40:, :320] != pictures[0][40:, :320]).any(axis=2).sum() > 300  # the lobes, on the map


@pytest.mark.parametrize("name", ["hierarchical", "compressive", "learned-probes"])
def test_a_game_that_it_cannot_play_is_refused(name, bumps_db):
    with pytest.raises(ValueError, match="has only levels"):
        beamgym.evaluate(name, "measured", data=bumps_db)
    with pytest.raises(ValueError, match="needs a second round"):
        beamgym.evaluate(name, "cell", probes=[8])


def test_novelty_is_the_share_of_users_who_are_unlike_the_survey():
    rng = np.random.default_rng(0)
    train_db, val_db = rng.normal(size=(2, 500, 6)).astype(np.float32)
    assert novelty(train_db, val_db, rng) < 0.05
    val_db[:250] += 10
    assert novelty(train_db, val_db, rng) == pytest.approx(0.5, abs=0.05)


def test_matching_takes_off_the_noise_of_the_game_that_it_is_told():
    ideal = {"probes": [8, 4], "snr_db": -20, "noise_db": 0, "step_db": 0, "episodes": 50}
    under_noise = beamgym.fit("hierarchical", "cell", probes=[8, 4])
    gaps_db = [beamgym.evaluate(agent, "cell", **ideal).mean_gap_db for agent in (under_noise, "hierarchical")]
    assert gaps_db[0] == gaps_db[1]


def test_a_schedule_that_ends_before_any_serving_beam_is_refused():
    agent = beamgym.fit("hierarchical", "cell", probes=[8, 4])
    with pytest.raises(beamgym.AgentError, match="starts with 8 probes that cannot serve, so 6 in all are too few"):
        beamgym.evaluate(agent, "cell", probes=[4, 2], episodes=10)
