"""The choice of Set B, on toy problems with known answers."""

from dataclasses import replace

import numpy as np
import pytest

import beamgym
from beamgym.agents import FixedSet
from beamgym.agents.informative import informative_set
from beamgym.radio.layout import BeamLayout

IDEAL = {"noise_db": 0, "step_db": 0, "episodes": 200}


def coded_db(users=1000):
    """One of 9 beams is best. Beams 9 and 10 are weak, and spell out its number in base 3; 11 is strong and mute."""
    rng = np.random.default_rng(0)
    best = rng.integers(9, size=(users, 1))
    spelled_db = -100 + 8 * np.hstack(np.divmod(best, 3))
    sweeps_db = np.hstack([np.where(np.arange(9) == best, -60, -80), spelled_db, np.full((users, 1), -63)])
    return (sweeps_db + rng.normal(0, 0.3, sweeps_db.shape) + rng.uniform(0, 2, (users, 1))).astype(np.float32)


class Coded:
    def __init__(self, serving=12):
        self.serving = serving

    def table(self, split_seed):
        table = beamgym.SweepTable.from_sweeps(coded_db(), floor_db=-110, split_seed=split_seed)
        return replace(table, layout=BeamLayout((1, self.serving)))


def test_an_informative_set_spells_out_the_best_beam_and_a_covering_one_takes_a_beam_that_serves_all():
    assert sorted(informative_set(coded_db(), 2, 12)) == [9, 10]
    assert informative_set(coded_db(), 1, 12, covering=True).tolist() == [11]
    assert informative_set(coded_db(), 1, 9, covering=True)[0] in (9, 10)  # 11 can no longer serve
    assert informative_set(coded_db(), 2, 12, among=slice(9)).max() < 9


@pytest.mark.parametrize("sweeps_db", [np.zeros((50, 6)), coded_db(1), coded_db(2)])
def test_a_survey_that_tells_nothing_still_gives_different_beams(sweeps_db):
    assert len(set(informative_set(sweeps_db, 4, 5))) == 4


@pytest.mark.parametrize("serving", [12, 9], ids=["serving", "probe-only"])
def test_set_b_informs_where_a_beam_is_named_and_covers_where_none_is(serving):
    game = {"probes": [2], "serve": "chosen", "noise_db": 0, "step_db": 0}
    agent = beamgym.fit(FixedSet(steps=300), Coded(serving), **game)
    result = beamgym.evaluate(agent, Coded(serving), episodes=200, **game)
    assert sorted(agent.set_b) == [9, 10]
    assert result.top1 == result.predicted_top1 == 1
    assert result.level_error_db < 1
    assert result.set_b_top1 == (0 if serving == 12 else None)
    unnamed = beamgym.fit(FixedSet(steps=1), Coded(serving), probes=[2])
    assert unnamed.set_b[0] == 11 if serving == 12 else unnamed.set_b.max() < 9


def test_a_given_set_b_is_probed_first_and_unreported_beams_tell_something_too():
    agent = FixedSet(steps=200, first=[8, 7, 6, 5, 4, 3, 2, 1, 0])
    result = beamgym.evaluate(agent, Coded(), probes=[9], serve="chosen", reports="nr", reported=1, **IDEAL)
    assert (result.records["probes"] == agent.first).all()
    assert np.isnan(result.records["reports"]).mean() == pytest.approx(8 / 9)
    assert result.top1 == 1


@pytest.mark.parametrize("first", [[0, 12], [1, 1], [0, 1, 2]])
def test_a_set_b_that_does_not_suit_the_game_is_refused(first):
    with pytest.raises(ValueError, match="different beams below 12, and fill whole rounds: 2 or 4"):
        beamgym.fit(FixedSet(first=first), Coded(), probes=[2, 2])


def test_a_warm_start_keeps_what_was_learned_and_whom_from():
    game = {"probes": [2], "serve": "chosen"}
    agent = beamgym.fit(FixedSet(steps=300, warm_start=True), Coded(), split_seed=1, **game)
    agent.steps = 1
    beamgym.fit(agent, Coded(), survey_size=3, **game)
    assert beamgym.evaluate(agent, Coded(), split="val", **game, **IDEAL).top1 == 1
    with pytest.raises(beamgym.AgentError, match="of these test users"):
        beamgym.evaluate(agent, Coded(), **game)
    with pytest.raises(ValueError, match="as many beams"):
        beamgym.fit(agent, Coded(9), **game)


def test_under_a_horizon_it_predicts_from_the_last_slots():
    options = {"beam_grid": (1, 4), "probes": [40], "serve": "chosen", "horizon": 4, "speed_kmh": 90, "slots": 20}
    agent = beamgym.fit(FixedSet(steps=300), "tracking", **options)
    result = beamgym.evaluate(agent, "tracking", episodes=40, **options)
    assert result.mean_gap_db < 0.85 * result.references[0].mean_gap_db  # the exhaustive row is sample-and-hold
    assert (agent.slots, len(agent.set_b)) == (4, 40)
