import gymnasium as gym
import numpy as np
import pytest
import torch

import beamgym
from beamgym import agents
from beamgym.agents.ppo import training
from beamgym.agents.ppo.features import Features


def gap_db(agent, sweeps_db):
    return beamgym.evaluate(agent, "measured", data=sweeps_db, probes=4, episodes=240).mean_gap_db


@pytest.mark.parametrize("guidance", [0, 1])
def test_ppo_learns_with_and_without_guidance(bumps_db, guidance):
    untrained_db = gap_db(agents.PPO(steps=1, width=32, learning_rate=0), bumps_db)
    assert gap_db(agents.PPO(steps=300_000, width=32, guidance=guidance), bumps_db) < 0.35 * untrained_db


def test_advantages_are_discounted_sums_of_surprises_within_an_episode():
    rewards = torch.tensor([[0.0], [1.0], [2.0]])
    values = torch.tensor([[0.5], [0.25], [1.0]])
    goes_on = torch.tensor([[True], [False], [True]])
    last_value = torch.tensor([3.0])
    surprises = [0 + 0.9 * 0.25 - 0.5, 1 - 0.25, 2 + 0.9 * 3 - 1]
    expected = [surprises[0] + 0.9 * 0.8 * surprises[1], surprises[1], surprises[2]]
    np.testing.assert_allclose(
        training._advantages(rewards, values, last_value, goes_on, 0.9, 0.8)[:, 0], expected, rtol=1e-6
    )


@pytest.mark.parametrize(
    ("env_id", "options", "lasting"),
    [("beamgym/Tracking-v0", {"slots": 1}, 0.5), ("beamgym/DMIMO-v0", {}, 0)],
    ids=["truncated", "terminated"],
)
def test_an_episode_that_is_cut_short_is_worth_its_reward_and_the_value_of_its_end(env_id, options, lasting):
    """Each episode is one step, so its return is r + γ·V(final observation), or r alone if the game is over."""
    envs = gym.make_vec(env_id, training.ENVS, autoreset_mode="SameStep", beam_grid=(1, 2), probes=1, **options)
    observations, _ = envs.reset(seed=0)
    features = Features(envs.game.observation.memory, spread_db=10)
    inputs, allowed = features(observations, envs.game.observation)
    network = torch.nn.Linear(inputs.shape[1], allowed.shape[1] + 1)
    steps, advantages, _ = training._roll_out(network, envs, features, observations, [], agents.PPO(discount=0.5))
    returns = advantages + steps.values

    envs.reset(seed=0)
    _, rewards, _, _, infos = envs.step(steps.actions[: training.ENVS, 0].numpy())
    final_inputs, _ = features(np.stack(infos["final_obs"]), envs.game.observation)
    final_values = network(torch.from_numpy(final_inputs))[:, -1].detach().numpy()
    np.testing.assert_allclose(returns[: training.ENVS], rewards + lasting * final_values, atol=1e-5)


@pytest.mark.parametrize(("name", "usual", "other"), [("discount", 0.9, 0.5), ("gae_lambda", 0.8, 1), ("clip", 0.2, 0)])
def test_each_option_of_the_update_reaches_it(bumps_db, name, usual, other):
    def weights(**options):
        agent = agents.PPO(steps=1, width=8, **options)
        return beamgym.fit(agent, "measured", data=bumps_db, probes=4).policy.weights[0]

    assert np.array_equal(weights(**{name: usual}), weights())
    assert not np.array_equal(weights(**{name: other}), weights())


@pytest.mark.parametrize("floor_db", [None, -100])  # by default every level is then at the floor
def test_ppo_trains_on_constant_sweeps(floor_db):
    options = {"data": np.full((100, 6), -70.0), "probes": 2, "floor_db": floor_db}
    agent = beamgym.fit(agents.PPO(steps=20_000, width=8), "measured", **options)
    assert all(np.isfinite(weight).all() for weight in agent.policy.weights)
    # On constant sweeps any agent has no gap, so it is tested on others.
    rising = options | {"data": np.tile([-69.0, -70, -68, -67, -66, -65], (100, 1)), "columns": ":"}
    result = beamgym.evaluate(agent, "measured", episodes=20, **rising)
    assert all(first != second for first, second in result.episodes.probes)


def test_it_learns_to_stop_sooner_at_a_higher_price():
    def played(price_db):
        agent = agents.PPO(steps=200_000, width=32)
        return beamgym.evaluate(agent, "cell", antennas=16, probes=12, stop=True, probe_cost_db=price_db, episodes=400)

    cheap = played(0.1)
    dear = played(1.0)
    assert 1 <= dear.mean_probes < cheap.mean_probes - 0.5 < 6
    assert cheap.mean_gap_db < dear.mean_gap_db < 2.5


def test_it_reads_probe_only_beams():
    options = {"antennas": 32, "users": [300] * 10, "paths": 1, "snr_db": 20, "probes": [4, 2], "episodes": 400}
    narrow, wide = (
        beamgym.evaluate(agents.PPO(steps=200_000, width=64), "cell", probing_beams=beams, **options)
        for beams in (None, "wide")
    )
    assert (wide.records["probes"] >= 32).mean(axis=0).tolist() == [1, 1, 1, 1, 0, 0]
    assert wide.mean_gap_db < 0.8 * narrow.mean_gap_db
