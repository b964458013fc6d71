import numpy as np
import pytest

import beamgym


class Counter:
    """Probes the beam that has been strongest most often, and one more in turn."""

    def __init__(self):
        self.wins, self.batches = np.zeros(64), []

    def act(self, obs):
        in_turn = (8 * len(self.batches) + np.arange(len(obs))) % 64
        return np.where(obs[:, :64].any(axis=1), in_turn, self.wins.argmax())

    def update(self, obs):
        self.batches.append(obs)
        np.add.at(self.wins, obs[:, :64].argmax(axis=1), 1)


def test_an_agent_gets_the_final_observations_of_each_batch_in_order():
    result = beamgym.evaluate(Counter(), "cell", online=True, probes=2, episodes=203)
    agent = result.fitted_agent
    assert [len(batch) for batch in agent.batches] == [8] * 25 + [3]
    heard_db = beamgym.Task("cell").decode(np.vstack(agent.batches)).reports_db
    np.testing.assert_array_equal(np.take_along_axis(heard_db, result.records["probes"], 1), result.records["reports"])
    ends, gaps_db = np.transpose(result.learning_curve)
    assert np.average(gaps_db, weights=np.diff(ends, prepend=0)) == pytest.approx(result.mean_gap_db)
    assert gaps_db[0] == pytest.approx(result.records["gap_db"][: int(ends[0])].mean())
    assert (result.learned_from, result.scenario) == ("online", "cell online")


def test_users_come_in_random_order_and_in_their_shares():
    episodes = beamgym.evaluate("random", online=True, probes=1, episodes=1000).episodes
    assert episodes.user.is_unique
    assert abs(episodes.user.corr(episodes.episode)) < 0.1
    result = beamgym.evaluate("random", "cell", online=True, probes=1, episodes=1000)
    assert result.groups["region-10"]["games"] == pytest.approx(976, abs=15)


@pytest.mark.parametrize("name", ["knn", "ppo", "direct"])
def test_there_is_nothing_to_learn_from_but_reports(name):
    with pytest.raises(beamgym.AgentError, match="online there is no"):
        beamgym.evaluate(name, "cell", online=True, episodes=8)


def test_users_met_online_are_not_tested_on_afterwards():
    agent = beamgym.evaluate(Counter(), "cell", online=True, probes=2, episodes=40, split="train").fitted_agent
    beamgym.evaluate(agent, "cell", probes=2, episodes=40)
    assert "40 episodes online" in beamgym.evaluate(agent, "cell", online=True, probes=2, episodes=40).remarks[0]
    with pytest.raises(beamgym.AgentError, match="has learned online from"):
        beamgym.evaluate(agent, "cell", probes=2, episodes=40)


def test_runs_do_not_learn_from_each_other():
    class Fitted(Counter):
        def fit(self, task):
            self.beams = task.beams

    agent = Fitted()
    first, second = (beamgym.evaluate(agent, "cell", online=True, probes=2, episodes=80) for _ in range(2))
    runs = beamgym.grid("cell", [Counter()], {"probes": [2], "split_seed": [1, 0]}, episodes=80, online=True)
    assert not agent.batches
    assert first.mean_gap_db == second.mean_gap_db == beamgym.run_grid(runs).results[-1].mean_gap_db


def test_no_user_comes_twice(bumps_db):
    assert beamgym.evaluate("random", "cell", online=True, probes=1).episodes.user.is_unique
    result = beamgym.evaluate("random", "measured", data=bumps_db, online=True, probes=1)
    assert result.episodes.user.nunique() == result.episode_count == 120
    assert "only 120 episodes" in repr(result)
    with pytest.raises(ValueError, match="the test split has only 120"):
        beamgym.evaluate("random", "measured", data=bumps_db, online=True, episodes=121)


def test_an_agent_that_goes_on_meets_new_users_until_there_are_none(bumps_db):
    game = {"env": "measured", "data": bumps_db, "probes": 2, "online": True}
    agent = beamgym.fit("bayes", **game)
    first = beamgym.evaluate(agent, episodes=50, **game)
    with pytest.warns(UserWarning, match="has learned online from"):
        beamgym.compare([agent], **game)
    second = beamgym.evaluate(agent, seed=1, **game)
    assert len({*first.episodes.user, *second.episodes.user}) == 50 + second.episode_count == 120
    assert second.references[0].episodes.user.equals(second.episodes.user)
    with pytest.raises(beamgym.AgentError, match="has learned online from 120"):
        beamgym.evaluate(agent, **game)


@pytest.mark.parametrize("split", ["train", "val"])
def test_an_agent_is_not_scored_online_on_its_own_survey(split):
    agent = beamgym.fit("lookup", "cell", survey_size=100)
    with pytest.raises(beamgym.AgentError, match=f"of these {split} users"):
        beamgym.evaluate(agent, "cell", online=True, split=split, episodes=20)


class Walker:
    fitted = True
    one_shot = True

    def act(self, obs):
        return np.zeros(len(obs), int)

    def update(self, obs): ...


@pytest.mark.parametrize("holdout", ["blocks", "routes"])
def test_routes_that_were_walked_online_are_known(holdout):
    site = {"beam_grid": (1, 2), "probes": 1, "episodes": 8}
    game = {"env": "tracking", "slots": 2, "holdout": holdout, **site}
    agent = Walker()
    beamgym.evaluate(agent, online=True, split="train", **game)
    assert beamgym.evaluate(agent, **game).episode_count == 8
    first = beamgym.evaluate(agent, online=True, **game)
    for later in (game, {"env": "dmimo", "holdout": "blocks", **site}):
        with pytest.raises(beamgym.AgentError, match="has learned online from"):
            beamgym.evaluate(agent, **later)
    if holdout == "routes":  # the map is meant to be known
        assert beamgym.evaluate(agent, seed=1, **game).episode_count == 8
        assert not {*beamgym.evaluate(agent, online=True, **game).episodes.key} & {*first.episodes.key}
