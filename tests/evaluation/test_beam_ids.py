"""The ids of a user's beams stay with tables, agents and results."""

import gymnasium as gym
import pandas as pd
import pytest
from matplotlib.figure import Figure

import beamgym
from beamgym.cli.main import main

pytestmark = pytest.mark.usefixtures("in_tmp")
GAME = {"probes": 2, "floor_db": -100}


def write(name, sweeps_db, first, prefix="ssb_"):
    pd.DataFrame(sweeps_db, columns=[f"{prefix}{first + beam}" for beam in range(24)]).to_csv(name, index=False)
    return name


def test_a_saved_agent_is_refused_on_other_beams(bumps_db):
    beamgym.save_agent(beamgym.fit("lookup", "measured", data=write("a.csv", bumps_db, 100), **GAME), "agent.mat")
    for data in (write("same.csv", bumps_db, 100, "SSB "), bumps_db):
        assert beamgym.evaluate("agent.mat", "measured", data=data, episodes=5, **GAME).episode_count == 5
    message = "the beam 'ssb_100' where this data has the beam 'ssb_102'"
    with pytest.raises(beamgym.AgentError, match=message):
        beamgym.evaluate("agent.mat", "measured", data=write("b.csv", bumps_db, 102), **GAME)
    with pytest.raises(ValueError, match=message):
        beamgym.load_agent("agent.mat").reset([0], gym.make("beamgym/Measured-v0", data="b.csv", **GAME).game)


def test_an_export_a_result_and_a_picture_show_the_ids(bumps_db, monkeypatch):
    assert main(["export", "measured", "--set", f"data={write('a.csv', bumps_db, 100)}", "--out", "table.npz"]) == 0
    beamgym.compare(["random"], "measured", data="table.npz", probes=2, episodes=10).save("study")
    result = beamgym.load_results("study")["random"]
    assert result.game.layout.ids[1] == "ssb_101"
    for kind in ("served", "best"):
        assert result.episodes[f"{kind}_id"].tolist() == [
            f"ssb_{100 + beam}" for beam in result.records[f"{kind}_beam"]
        ]

    figures = []
    monkeypatch.setattr(Figure, "legend", lambda figure, **options: figures.append(figure))
    env = gym.make("beamgym/Measured-v0", data="table.npz", render_mode="rgb_array")
    env.reset(seed=0)
    env.render()
    assert [label.get_text() for label in figures[0].axes[0].get_xticklabels()][:2] == ["ssb_100", "ssb_104"]
