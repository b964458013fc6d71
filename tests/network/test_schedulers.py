"""The network's agents and its reference."""

from itertools import product

import gymnasium as gym
import numpy as np
import pytest
from scipy import stats
from sklearn.impute import SimpleImputer

import beamgym
from beamgym import agents
from beamgym.agents.network.sweeping import in_turn
from beamgym.evaluation.statistics import paired
from beamgym.games.network.scheduling import schedule

SMALL = {"slots": 40, "load": 8, "file_size": 20, "seats": 5}


def queue(hall, users):
    env = gym.make(hall, seats=users, load=10_000, file_size=50)
    return env.game, env.decode(env.reset(seed=0)[0][None])


def sum_rate(levels_db, beams, seats):
    powers = 10 ** (levels_db.reshape(-1, 3, 4)[:, range(3), beams] / 10) * (np.asarray(seats) >= 0)
    signals = (powers * (np.asarray(seats) == np.arange(len(powers))[:, None])).sum(axis=1)
    return np.log2(1 + signals / (1 + powers.sum(axis=1) - signals)).clip(max=7.4).sum()


def test_no_one_ap_can_improve_the_schedule_and_it_is_near_the_best(hall):
    game, seats = queue(hall, 2)
    moves = list(product(range(4), range(-1, 2)))
    shares = []
    for levels_db in np.random.default_rng(0).uniform(-10, 25, (8, 2, 12)):
        found = [tuple(move) for move in np.transpose(schedule(game, seats, levels_db), (1, 2, 0))[0]]
        rates = {each: sum_rate(levels_db, *np.transpose(each)) for each in product(moves, repeat=3)}
        nearby = [rates[(*found[:ap], move, *found[ap + 1 :])] for ap in range(3) for move in moves]
        assert max(nearby) == pytest.approx(rates[tuple(found)], abs=1e-4)
        shares.append(max(nearby) / max(rates.values()))
    assert np.mean(shares) > 0.85


def test_it_takes_a_weaker_beam_that_spares_the_other_user(hall):
    game, seats = queue(hall, 2)
    levels_db = np.full((2, 12), -30.0)
    levels_db[0, :2] = 20, 17
    levels_db[1, [0, 4]] = 15, 21
    beams, targets = schedule(game, seats, levels_db)
    assert (beams[0, :2].tolist(), targets[0, :2].tolist()) == ([1, 0], [0, 1])


def test_a_weak_user_is_served_once_it_has_waited(hall):
    game, seats = queue(hall, 2)
    levels_db = np.full((2, 12), -60.0)
    levels_db[:, 0] = 20, 10
    assert schedule(game, seats, levels_db)[1][0, 0] == 0
    assert schedule(game, seats._replace(waited=np.array([[0, 60]])), levels_db)[1][0, 0] == 1


def test_users_of_one_ap_take_turns(hall):
    game, seats = queue(hall, 3)
    levels_db = np.where(np.arange(12) == [[1], [9], [2]], 0, np.nan)
    served = [np.hstack(in_turn(game, seats, levels_db, np.full((1, 3), turn)))[0].tolist() for turn in range(3)]
    assert served == [[1, 0, 1, 0, -1, 1], [2, 0, 1, 2, -1, 1], [1, 0, 1, 0, -1, 1]]


def test_coordination_beats_sweeping_and_nears_the_genie():
    results = beamgym.compare(["sweeping", "coordinated"], "network", split="val", slots=250, episodes=3)
    sweeping, coordinated, genie = results
    assert 2 * sweeping.mean_throughput < coordinated.mean_throughput < genie.mean_throughput
    assert coordinated.mean_throughput > 0.8 * genie.mean_throughput
    assert coordinated.p5_throughput > 3 * sweeping.p5_throughput
    assert coordinated.minus(sweeping).low > 0
    for figure in ("p5_throughput", "mean_delay_slots", "dropped_share"):
        row = results.differences("sweeping", figure).iloc[0]
        assert row.low <= row.difference == coordinated.row[figure] - sweeping.row[figure] <= row.high


def test_a_paired_figure_has_students_interval_over_the_episodes(hall):
    """With as many users in each episode, the jackknife of a mean is the usual error."""
    rng = np.random.default_rng(0)
    own, base = ({"block": np.arange(10).repeat(7), "x": rng.normal(size=70)} for _ in range(2))
    expected = stats.ttest_rel(*(each["x"].reshape(10, 7).mean(axis=1) for each in (own, base))).confidence_interval()
    assert paired(lambda records: records["x"].mean(), own, base)[1:] == pytest.approx(expected)
    sweeping, genie = beamgym.compare(["sweeping"], hall, hotspot=0.5, episodes=4, **SMALL)
    means = [result.groups["hotspot"]["mean_throughput"] for result in (sweeping, genie)]
    assert sweeping.minus(genie, "hotspot").difference == pytest.approx(means[0] - means[1])


@pytest.mark.parametrize(
    "make",
    [
        agents.Sweeping,
        agents.Coordinated,
        lambda: agents.Coordinated("rf"),
        lambda: agents.Coordinated("mf"),
        lambda: agents.Coordinated(agents.ConditionalGAN(pretrain_epochs=1, epochs=1)),
    ],
    ids=["sweeping", "knn", "rf", "mf", "cgan"],
)
def test_an_agent_repeats_saves_and_plays_other_loads(hall, make, tmp_path):
    agent = beamgym.fit(make(), hall, **SMALL)
    beamgym.check_agent(agent, hall, **SMALL)
    beamgym.save_agent(agent, tmp_path / "a.npz")
    options = SMALL | {"load": 12, "seats": 7}
    fitted, saved, _ = beamgym.compare({"fitted": agent, "saved": str(tmp_path / "a.npz")}, hall, episodes=2, **options)
    np.testing.assert_array_equal(saved.records["throughput"], fitted.records["throughput"])
    assert fitted.mean_throughput > 0.5


def test_a_users_imputer_plugs_in(hall):
    assert beamgym.evaluate(agents.Coordinated(SimpleImputer()), hall, episodes=2, **SMALL).mean_throughput > 1
    with pytest.raises(ValueError, match="needs fit and transform"):
        agents.Coordinated(object())


def test_an_agent_that_has_seen_the_test_users_is_refused(hall):
    agent = beamgym.fit("sweeping", hall, split_seed=1)
    with pytest.raises(beamgym.AgentError, match="of these test users"):
        beamgym.evaluate(agent, hall)


def test_an_agent_of_one_game_is_refused_in_the_other():
    fitted = beamgym.fit("coarse-to-fine", "dmimo")
    for agent, env in (("bayes", "network"), (fitted, "network"), ("sweeping", "dmimo")):
        with pytest.raises(beamgym.AgentError, match="for the other game"):
            beamgym.evaluate(agent, env)
    with pytest.raises(ValueError, match="search"):
        beamgym.LiveSearch(beamgym.fit("sweeping", "network"))
