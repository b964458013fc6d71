import pickle

import gymnasium as gym
import numpy as np
import pandas as pd
import pytest

import beamgym
from beamgym.games.search import playing
from beamgym.games.setting import load_setting
from beamgym.radio import ula
from beamgym.scenarios.tracking import Tracking


def in_order(obs):
    return int((obs != 0).argmin())


class Counting:
    fits = 0

    def fit(self, task):
        self.fits += 1
        self.options, self.rows = task.record().options, len(task.train.sweeps_db)

    def act(self, obs):
        return (obs != 0).argmin(axis=1)


def test_exhaustive_equals_stepping_every_beam():
    result = beamgym.evaluate(in_order, "cell", probes=64, episodes=100)
    np.testing.assert_array_equal(result.episodes["served_beam"], result.references[0].episodes["served_beam"])
    assert result.references[1].mean_gap_db < 0 < result.mean_gap_db
    assert result.overhead_reduction == 0


def test_an_episode_can_be_replayed_from_its_record():
    result = beamgym.evaluate("random", episodes=20, probes=[3, 2], floor_db=-150)
    env = gym.make("beamgym/DMIMO-v0", probes=[3, 2], split="test", floor_db=-150)
    for row in result.episodes.itertuples():
        env.reset(options={"key": row.key, "user": row.user})
        obs, *_, info = [env.step(beam) for beam in row.probes][-1]
        assert (info["gap_db"], info["served_beam"], info["best_beam"]) == (row.gap_db, row.served_beam, row.best_beam)
        np.testing.assert_array_equal(env.decode(obs).reports_db[row.probes], row.reports)
        np.testing.assert_array_equal(env.position_m, row.position)
        assert {"los", "nlos"} & set(row.groups)
    with pytest.raises(ValueError, match="not in the train split"):
        gym.make("beamgym/DMIMO-v0", floor_db=-150).reset(options={"user": row.user})


def test_results_depend_on_the_seed_and_not_on_the_batch(monkeypatch):
    first, other = (beamgym.evaluate("random", episodes=50, seed=seed) for seed in (0, 1))
    assert not set(first.episodes["key"]) & set(other.episodes["key"])
    monkeypatch.setattr(playing, "_BATCH_CELLS", 7 * 320)
    assert beamgym.evaluate("random", episodes=50).episodes["gap_db"].equals(first.episodes["gap_db"])


def test_strata_are_weighted_back_to_the_population():
    table = load_setting("cell").table
    users = table.users("test")
    gaps_db = table.best_db[users] - np.maximum(table.sweeps_db[users, 0], -40)
    result = beamgym.evaluate(in_order, "cell", probes=1, episodes=3000)
    low_db, high_db = result.mean_gap_interval_db
    assert low_db < gaps_db @ table.weights_of(users) < high_db
    assert result.groups["region-3"]["share"] == pytest.approx(50 / 10_250)
    assert result.groups["region-3"]["games"] > 100
    assert sum(group["share"] * group["rate_bps_hz"] for group in result.groups.values()) == pytest.approx(
        result.rate_bps_hz
    )
    np.testing.assert_allclose(
        result.episodes["rate_bps_hz"],
        np.log2(1 + ula.gains(table.channels[result.episodes["user"]], table.codebook[:1])[:, 0]),
        atol=1e-3,
    )


def test_an_episodes_place_in_the_batch_tells_nothing_of_its_group():
    groups = beamgym.evaluate("random", "cell", probes=1).episodes["groups"]
    shares = groups.value_counts(normalize=True)
    assert (groups == groups.shift()).mean() == pytest.approx(shares @ shares, abs=0.03)


def test_tracking_figures_on_a_known_route():
    records = {
        "slot": np.arange(8),
        "groups": [("early",)] * 3 + [("late",)] * 5,
        "gap_db": np.array([20, 0, 0, 11, 15, 12, 0, 0]),
        "served_beam": np.array([0, 1, 1, 1, 9, 9, 9, 9]),
        "served_ap": np.arange(8) // 4,
    }
    assert Tracking.metrics(pd.DataFrame(records)) == {
        "groups": {"early": {"outage_share": 1 / 3}, "late": {"outage_share": 0.6}},
        "outage_share": 0.5,
        "recovery_slots": 2,
        "beam_switches_per_slot": 2 / 7,
        "ap_switches_per_slot": 1 / 7,
    }


def test_tracking_records_match_the_environment():
    result = beamgym.evaluate("random", "tracking", episodes=3, slots=12)
    env, route = gym.make("beamgym/Tracking-v0", slots=12, split="test"), result.episodes.query("episode == 2")
    env.reset(options={"key": route["key"].iloc[0]})
    assert [[env.step(beam) for beam in row.probes][-1][-1]["gap_db"] for row in route.itertuples()] == route[
        "gap_db"
    ].tolist()
    assert len({tuple(beams) for beams in route["probes"]}) == 12  # a one-shot agent starts afresh
    assert result.groups["acquisition"]["share"] == pytest.approx(10 / 12)


class Broken:
    def __init__(self, act, **attributes):
        self.act = act
        vars(self).update(attributes)


@pytest.mark.parametrize(
    ("agent", "message"),
    [
        (Broken(lambda obs: 1 / 0), r"ZeroDivisionError.*test_evaluate.py, line"),
        (Broken(lambda obs: np.zeros((len(obs), 1), int)), r"shape \(\d+, 1\)"),
        (Broken(lambda obs: np.zeros(len(obs))), "float64"),
        (lambda obs: 64, "beam 64, out of the range 0 to 63"),
        (Broken(in_order, codebook=np.ones((3, 64))), "not phase-only"),
        (42, "no act method"),
        ("nowhere.py:act", "no file"),
    ],
)
def test_a_broken_agent_is_named_and_the_others_are_kept(agent, message):
    with pytest.warns(UserWarning, match=f"'bad'.*{message}"):
        comparison = beamgym.compare({"bad": agent, "good": "random"}, "cell", episodes=10)
    assert [result.agent for result in comparison] == ["good", "exhaustive", "egc"]
    assert list(comparison.failures) == ["bad"]
    with pytest.raises(beamgym.AgentError, match=message):
        beamgym.check_agent(agent, "cell")


def test_check_agent_finds_hidden_state_and_leaves_the_agent_unfitted():
    rng = np.random.default_rng(0)
    with pytest.raises(beamgym.AgentError, match="differently each time"):
        beamgym.check_agent(lambda obs: rng.integers(64), "cell")
    with pytest.raises(beamgym.AgentError, match="another batch"):
        beamgym.check_agent(Broken(lambda obs: np.arange(len(obs))), "cell")
    beamgym.check_agent(agent := Counting(), "cell")
    assert agent.fits == 0


def test_differences_are_paired():
    comparison = beamgym.compare({"a": in_order, "b": in_order, "c": "random"}, "cell", episodes=200)
    differences = comparison.differences("a").set_index("agent")
    assert differences.loc["b", ["difference_db", "low_db", "high_db"]].tolist() == [0, 0, 0]
    assert (
        differences.loc["c", "low_db"]
        < comparison["c"].mean_gap_db - comparison["a"].mean_gap_db
        < differences.loc["c", "high_db"]
    )
    assert comparison.table["agent"].tolist() == ["a", "b", "c", "exhaustive", "egc"]
    assert "<table" in comparison["a"]._repr_html_()


def test_top_k_counts_the_agents_own_ranking(bumps_db):
    agent = Broken(Counting().act, ranking=lambda obs: np.tile(-np.arange(24), (len(obs), 1)))
    result = beamgym.evaluate(agent, "measured", data=bumps_db, probes=2, episodes=120)
    assert result.top_k["8"] == pytest.approx((result.episodes["best_beam"] < 8).mean())
    assert result.rate_bps_hz is None


@pytest.mark.parametrize(("probes", "set_b"), [([2, 22], None), ([1, 1, 20, 2], [0, 1])])
def test_3gpps_figures_score_the_prediction_and_not_the_confirmed_beam(bumps_db, probes, set_b):
    def ranking(obs):
        assert (obs[:, :24] != 0).sum(axis=1).tolist() == [2] * len(obs)
        return np.tile(-70.0 - abs(np.arange(24) - 10), (len(obs), 1))

    agent = Broken(Counting().act, ranking=ranking, ranks_by_level=True, set_b=set_b)
    result = beamgym.evaluate(agent, "measured", data=bumps_db, probes=probes, noise_db=0, step_db=0, episodes=120)
    true_db = bumps_db[result.episodes["user"]]
    gap_db, set_b_gap_db = true_db.max(axis=1) - true_db[:, 10], true_db.max(axis=1) - true_db[:, :2].max(axis=1)
    assert result.top1 == 1
    assert result.predicted_top1 == result.top_k["1"] == result.top_1_of_k["1"] == pytest.approx((gap_db == 0).mean())
    assert result.top_1_of_k["4"] == pytest.approx((true_db[:, 10] >= np.sort(true_db)[:, -4]).mean())
    assert result.predicted_within_1db == pytest.approx((gap_db <= 1).mean())
    assert result.predicted_gap_db == pytest.approx(gap_db.mean())
    assert result.level_error_db == pytest.approx(abs(true_db[:, 10] + 70).mean())
    assert (result.set_b_top1, result.set_b_gap_db) == pytest.approx(((set_b_gap_db == 0).mean(), set_b_gap_db.mean()))
    assert "3GPP top-1" in repr(result)


@pytest.mark.parametrize("attribute", ["codebook", "azimuths", "simulator"])
def test_an_agent_that_writes_to_its_task_changes_no_other_score(attribute):
    class Vandal(Counting):
        def fit(self, task):
            table = task.make_env().setting.table
            arrays = {
                "codebook": [task.codebook],
                "azimuths": [task.layout.azimuth_deg],
                "simulator": [table.sweeps_db, table.codebook, table.layout.azimuth_deg],
            }
            for array in arrays[attribute]:
                array[:] = 0

    def seen():
        task = beamgym.Task("cell", antennas=8)
        return [array.tolist() for array in (task.codebook, task.layout.azimuth_deg, task.train.sweeps_db)]

    before = seen()
    beamgym.evaluate(Vandal, "cell", antennas=8, probes=2, episodes=10)
    assert seen() == before


def test_too_many_recorded_probes_are_named():
    with pytest.raises(ValueError, match=r"1,000,000 slots.*limit"):
        beamgym.evaluate("random", "tracking", slots=10**6, probes=8)


def test_a_result_pickles_whatever_its_agent():
    result = beamgym.evaluate(lambda obs: 0, "cell", episodes=10)
    assert pickle.loads(pickle.dumps(result)).row == result.row


def test_a_comparison_of_no_agents_has_the_references():
    assert [result.agent for result in beamgym.compare(["exhaustive"], "cell", episodes=10)] == ["exhaustive", "egc"]
    with pytest.raises(ValueError, match="an agent is None"):
        beamgym.compare({"mine": None}, "cell")
