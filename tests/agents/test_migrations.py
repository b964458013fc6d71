"""Files of earlier formats, in the forms that the stored samples lack."""

import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import beamgym
from beamgym.agents.migrations import migrate
from beamgym.storage import HEADER, read_archive

STORED = Path(__file__).parents[1] / "stored"
GAME = {"env": "cell", "antennas": 8, "probes": [2, 2], "samples": None, "episodes": 50}


def as_the_second_release_saved_it(name, path):
    """It wrote the parts that a first-release agent lacked as None or false."""
    header, arrays = read_archive(STORED / "agents-1" / f"{name}.npz", "agent")
    fields = header["agent"]["fields"]
    record = fields["fitted_on"]["json"]
    record["options"] = {"json": record["options"] | {"samples": None}}
    fields["fitted_on"] = {"class": "FitRecord", "fields": record}
    if name == "fixed":
        fields |= {"ranks_by_level": False, "slots": 1}
    else:
        fields |= {"columns": None, "silence_db": None, "opening": None}
        fields["prior"]["fields"] |= {"patterns": None, "pattern_odds": None, "trails": None}
    np.savez(path, **arrays, **{HEADER: json.dumps(header | {"version": 2})})


@pytest.mark.parametrize("name", ["fixed", "bayes"])
def test_an_agent_of_the_first_release_plays_the_same_from_every_format(name, tmp_path):
    first = STORED / "agents-1" / f"{name}.npz"
    as_the_second_release_saved_it(name, tmp_path / "second.npz")
    beamgym.save_agent(beamgym.load_agent(first), tmp_path / "present.npz")
    expected = beamgym.evaluate(first, **GAME).records["probes"]
    for file in ("second.npz", "present.npz"):
        np.testing.assert_array_equal(beamgym.evaluate(tmp_path / file, **GAME).records["probes"], expected)


def test_each_ap_of_an_old_bayes_keeps_its_own_patterns():
    header, arrays = read_archive(STORED / "agents-1" / "bayes.npz", "agent")
    header["agent"]["fields"]["aps"] = 2
    migrate(header["agent"], arrays, 1)
    coarse = arrays["prior_components"][arrays["prior_is_coarse"]]
    for ap, odds in enumerate(arrays["prior_pattern_odds"]):
        np.testing.assert_array_equal(arrays["prior_patterns"][odds > 0], coarse[:, :, 4 * ap : 4 * ap + 4])
        assert odds.sum() == pytest.approx(1)


def test_a_fit_that_recorded_no_users_is_not_fine_tuned():
    agent = beamgym.load_agent(STORED / "agents-1" / "fixed.npz")
    agent.warm_start = True
    agent.fitted_on = replace(agent.fitted_on, users=None)  # as when its data is gone
    with pytest.raises(ValueError, match="recorded its users"):
        beamgym.fit(agent, "cell", antennas=8, probes=[2, 2])
