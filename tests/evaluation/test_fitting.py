"""Which agents an evaluation fits, and that none is scored on users that it has seen."""

import threading
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest

import beamgym
from beamgym.games.setting import load_setting
from beamgym.radio import ula
from beamgym.tables.export import write_export

SMALL = {"beam_grid": (1, 2), "episodes": 10}


class Adding:
    """Probes the beam whose number is the sweeps that it has ever seen, plus an option."""

    def __init__(self, extra=0):
        self.extra, self.sizes = extra, []

    def fit(self, task):
        self.sizes.append(len(task.train.sweeps_db))

    def act(self, obs):
        return np.full(len(obs), sum(self.sizes) + self.extra)


class Learning:
    def fit(self, task):
        self.size = len(task.train.sweeps_db)

    def act(self, obs):
        return np.full(len(obs), self.size % 2)


def beam(agent, survey_size, **options):
    return beamgym.evaluate(agent, "cell", survey_size=survey_size, episodes=5, **options).records["probes"][0, 0]


@pytest.mark.parametrize(("attribute", "value"), [("lambda_", 0.5), ("model_", None)])
def test_a_trailing_underscore_is_no_sign_of_a_fit(attribute, value):
    class Sklearnish(Adding):
        def __init__(self):
            super().__init__()
            if attribute == "lambda_":
                self.lambda_ = value
            else:
                self.model_ = value

    assert (beam(Sklearnish, 7), beam(Sklearnish(), 7)) == (7, 7)


def test_an_evaluation_fits_a_copy_and_says_so():
    agent = Adding()
    assert [beam(agent, size) for size in (5, 9, 3)] == [5, 9, 3]
    agent.extra = 10
    result = beamgym.evaluate(agent, "cell", survey_size=4, episodes=5)
    assert vars(agent) == {"extra": 10, "sizes": []}
    assert (result.fitted_agent.sizes, result.fitted_by) == ([4], "evaluation")
    assert "this evaluation fitted a copy" in repr(result)
    assert beam(result.fitted_agent, 9) == 14
    assert beamgym.compare([agent], "cell", survey_size=6, episodes=5)["Adding"].fitted_agent.sizes == [6]


def test_an_unfitted_built_in_stays_so():
    agent = beamgym.agents.make("knn")
    for size in (50, 30):
        result = beamgym.evaluate(agent, "cell", survey_size=size, episodes=5)
        assert len(result.fitted_agent.imputer.rows_db) == size
    assert not agent.fitted


def test_what_the_user_fitted_is_left_alone_and_its_row_tells_the_truth():
    agent = beamgym.fit(Adding(), "cell", survey_size=4, snr_db=5)
    result = beamgym.evaluate(agent, "cell", survey_size=9, fit_options={"snr_db": -5}, episodes=5)
    assert (agent.sizes, result.fitted_on["survey_size"], result.fitted_with) == ([4], 4, "snr_db=5.0 survey_size=4")
    assert (result.fitted_by, result.fitted_agent) == ("user", agent)
    assert "-5" not in repr(result)


def test_a_frozen_agent_keeps_its_record():
    @dataclass(frozen=True)
    class Frozen:
        sizes: list
        fit, act, extra = Adding.fit, Adding.act, 0

    assert beam(beamgym.fit(Frozen([]), "cell", survey_size=4), 9) == 4


def test_a_fit_by_hand_counts_only_if_the_object_says_so():
    class Blank(Learning):
        def __init__(self):
            self.size = self.other = None

    agent = Blank()
    agent.fit(beamgym.Task("cell", survey_size=3))
    assert (beam(agent, 4), agent.size) == (0, 3)
    agent.fitted = True
    result = beamgym.evaluate(agent, "cell", survey_size=4, episodes=5)
    assert (result.records["probes"][0, 0], result.fitted_on) == (1, None)
    assert "a leak cannot be ruled out" in repr(result)


def test_a_method_named_fitted_is_no_sign_of_a_fit():
    class Asking(Adding):
        def fitted(self):
            return bool(self.sizes)

    assert (beam(Asking, 7), beam(Asking(), 7)) == (7, 7)


def test_an_agent_with_only_slots_is_fitted_as_a_copy():
    @dataclass(slots=True)
    class Slotted:
        sizes: list
        fit, act, extra = Adding.fit, Adding.act, 0

    agent = Slotted([])
    assert [beam(agent, size) for size in (5, 9)] == [5, 9]
    with pytest.raises(beamgym.AgentError, match="slots"):
        beamgym.fit(agent, "cell")


def test_an_object_that_cannot_be_copied_fails_alone():
    agent = Adding()
    agent.lock = threading.Lock()
    comparison = beamgym.run_grid(beamgym.grid("cell", [agent, "random"], episodes=5))
    assert "failed to be copied" in comparison.failures["Adding"]
    assert comparison["random"].episode_count == 5


def test_test_rows_among_the_training_rows_are_refused(bumps_db, in_tmp):
    for name, rows_db in {"a": bumps_db[:400], "b": bumps_db[400:], "all": bumps_db}.items():
        np.savetxt(f"{name}.csv", rows_db, delimiter=",")
    with pytest.raises(ValueError, match="among the training users"):
        beamgym.evaluate(Learning, "measured", data="all.csv", test_data=bumps_db[500:550])
    with pytest.raises(ValueError, match="test users into training"):
        beamgym.evaluate(Learning, "measured", data="a.csv", test_data="b.csv", fit_options={"data": bumps_db[380:]})
    assert beamgym.evaluate(Learning, "measured", data="a.csv", test_data="b.csv", episodes=5).episode_count == 5


@pytest.mark.parametrize("step_db", [0.01, 1])
@pytest.mark.parametrize("change", ["order", "split", "growth"])
def test_a_saved_fit_knows_its_rows_under_any_name(tmp_path, change, step_db):
    rows_db = (np.random.default_rng(0).normal(-80, 6, (700, 12)) / step_db).round() * step_db
    beamgym.save_agent(beamgym.fit("knn", "measured", data=[rows_db[:250], rows_db[250:600]]), tmp_path / "a.mat")
    np.save(tmp_path / "same.npy", rows_db[:600])
    assert beamgym.evaluate(tmp_path / "a.mat", "measured", data=tmp_path / "same.npy", episodes=5).remarks
    options = {
        "order": {"data": [rows_db[250:600], rows_db[:250]]},
        "split": {"data": tmp_path / "same.npy", "split_seed": 1},
        "growth": {"data": rows_db},
    }
    with pytest.raises(beamgym.AgentError, match="of these test users"):
        beamgym.evaluate(tmp_path / "a.mat", "measured", **options[change])


@pytest.mark.parametrize(("beams", "step_db"), [(24, 0.01), (24, 1), (24, 4), (4, 1), (3, 5), (2, 10)])
@pytest.mark.parametrize("rows", [60, 3000])
def test_unrelated_data_is_not_refused_however_coarse(beams, step_db, rows):
    def drawn_db(seed):
        peaks, levels_db = np.random.default_rng(seed).uniform([0, -65], [beams, -55], (rows, 2)).T[:, :, None]
        return (np.maximum(levels_db - 0.6 * (np.arange(beams) - peaks) ** 2, -100) / step_db).round() * step_db

    for seed in range(0, 12, 3):
        agent = beamgym.fit(Learning(), "measured", data=drawn_db(seed), floor_db=-100)
        options = {"data": drawn_db(seed + 1), "test_data": drawn_db(seed + 2), "floor_db": -100}
        assert beamgym.evaluate(agent, "measured", episodes=2, **options).episode_count == 2


@pytest.mark.parametrize("fitted_on", ["dmimo", "tracking"])
def test_a_place_is_known_whatever_is_heard_there(tmp_path, fitted_on):
    agent = beamgym.fit(Learning(), fitted_on, beam_grid=(1, 2))
    agent.one_shot = True
    blocks = {"holdout": "blocks", "ue_antenna": "directional"}
    write_export(load_setting("dmimo", beam_grid=(1, 2), **blocks).table, tmp_path / "t.npz")
    with pytest.raises(beamgym.AgentError, match="of these test users"):
        beamgym.evaluate(agent, **SMALL, **blocks)
    with pytest.raises(beamgym.AgentError, match="of these test users"):
        beamgym.evaluate(agent, "measured", data=tmp_path / "t.npz")
    assert beamgym.evaluate(agent, site="florence", **SMALL).episode_count == 10
    assert beamgym.evaluate(agent, "tracking", blockage=False, slots=2, **SMALL).episode_count == 10


def test_fit_options_may_change_what_is_heard_but_not_the_split():
    assert beamgym.evaluate(Learning, fit_options={"blockage": True}, **SMALL).fitted_with == "blockage=true"
    for options in ({"split_seed": 1}, {"holdout": "blocks"}):
        with pytest.raises(ValueError, match="test users into training"):
            beamgym.evaluate(Learning, fit_options=options, **SMALL)
    untrained = beamgym.fit("coarse-to-fine", "dmimo", beam_grid=(1, 2))
    assert beamgym.evaluate(untrained, holdout="blocks", **SMALL).episode_count == 10


def test_probes_that_differ_by_rounding_alone_are_the_same():
    probes = beamgym.Task("cell", probing_beams="wide").probing_codebook
    agent = beamgym.fit(Learning, "cell", probing_beams=probes, survey_size=5)
    assert beamgym.evaluate(agent, "cell", probing_beams=probes * np.exp(1e-6j), episodes=5).episode_count == 5
    with pytest.raises(beamgym.AgentError, match="other probe-only beams"):
        beamgym.evaluate(agent, "cell", probing_beams=probes[::-1], episodes=5)


def test_channels_are_known_at_any_scale():
    channels = ula.cluster_channels(np.linspace(0.5, 2.5, 200), 8, 3, 0.1, np.random.default_rng(0))
    direct = beamgym.agents.Direct(4, steps=0).fit_channels(channels * 1e-3)
    for agent in (direct, beamgym.fit(Learning(), "cell", channels=channels, snr_db=9, split_seed=1)):
        with pytest.raises(beamgym.AgentError, match="of these test users"):
            beamgym.evaluate(agent, "cell", channels=channels)


def test_an_agent_of_format_1_is_guarded_too(tmp_path):
    write_export(table := load_setting("cell", antennas=8).table, tmp_path / "t.npz")
    stored = Path(__file__).parents[1] / "stored" / "agents-1" / "bayes.npz"
    with pytest.raises(beamgym.AgentError, match="of these test users"):
        beamgym.evaluate(stored, "cell", channels=table.channels[table.users("train")])


def test_two_users_who_barely_hear_one_beam_alike_are_no_leak():
    surveyed_db, tested_db = np.random.default_rng(0).normal(-70, 8, (2, 400, 8))
    surveyed_db[0] = tested_db[0] = [-119.37] + [-np.inf] * 7
    options = {"floor_db": -120, "test_data": tested_db, "episodes": 10}
    agent = beamgym.fit("knn", "measured", data=surveyed_db, floor_db=-120, test_data=tested_db[1:] + 1)
    assert beamgym.evaluate(agent, "measured", data=surveyed_db + 1, **options).episode_count == 10
    tested_db[1] = surveyed_db[1]
    with pytest.raises(beamgym.AgentError, match="of these test users"):
        beamgym.evaluate(agent, "measured", data=surveyed_db + 1, **options)
