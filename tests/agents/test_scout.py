import subprocess
import sys

import gymnasium as gym
import numpy as np
import pytest
import torch

import beamgym
from beamgym.agents import Scout
from beamgym.agents.scout import agent as scout
from beamgym.agents.scout import confirming, evidence, lessons, muon, network
from beamgym.cli.main import main

CITY = {"site": "generated-11"}
STEERED = {"probes": [4, 4, 4], "episodes": 300}


def test_it_is_small_has_seen_only_generated_cities_and_plays_without_torch():
    assert scout.SHIPPED.stat().st_size < 3e6
    record = Scout().fitted_on
    assert (record.env, record.earlier_fits) == ("beamgym/Cities-v0", 0)
    gap = "beamgym.evaluate('scout', 'dmimo', probes=[4, 4, 4]).mean_gap_db"
    program = f"import beamgym, sys; print({gap} < 0.7, 'torch' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", program], text=True).split() == ["True", "False"]


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"probes": [8, 4]},
        {"probes": 12},
        {"probes": [3, 5], "serve": "chosen"},
        {"probes": [18, 1], "serve": "chosen"},
        {"reports": "nr", "reported": 3, "stop": True, "position_error_m": 3},
        {"blockage": True, "power_dbm": -9, "phase_error_deg": 20, "bandwidth_mhz": 100},
        {"noise_db": 0, "step_db": 0, "power_dbm": 30},
        *({"site": beamgym.generate_site(11, aps, users=1500)} for aps in (3, 32)),
    ],
)
def test_it_beats_the_untrained_search(options):
    ours, plain = beamgym.compare(["scout", "hierarchical"], "dmimo", **CITY | STEERED | options).results[:2]
    assert ours.mean_gap_db < 0.7 * plain.mean_gap_db


@pytest.mark.parametrize(
    ("env", "options"),
    [
        ("dmimo", CITY | {"probes": 1}),
        ("dmimo", CITY | {"probes": [6], "probing_beams": "wide"}),
        ("dmimo", {"site": beamgym.generate_site(11, 1, users=300)}),
        ("tracking", {"site": "generated-8", "slots": 2, "probes": [4, 4, 2]}),
    ],
)
def test_its_play_repeats_in_any_batch(env, options):
    beamgym.check_agent("scout", env, **options)


@pytest.mark.parametrize(
    ("probes", "serve", "steered"),
    [
        ([4, 4, 4], "strongest", (4, 4)),
        ([4, 4], "chosen", (4, 4)),
        (12, "strongest", (4, 4)),
        ([6], "strongest", ()),
        ([10, 10, 10], "strongest", (10, 6)),
    ],
)
def test_which_probes_are_steered(probes, serve, steered):
    assert lessons.steered_rounds(beamgym.Task("cell", probes=probes, serve=serve).game) == steered


def test_in_a_step_loop_it_plays_as_in_an_evaluation():
    options = CITY | {"probes": [4, 4], "steered": True}
    env = gym.make("beamgym/DMIMO-v0", split="test", **options)
    agent = Scout()
    for episode in beamgym.evaluate(agent, "dmimo", episodes=5, **options).episodes.itertuples():
        observation, info = env.reset(options={"key": episode.key, "user": episode.user})
        agent.reset([0], env.unwrapped.game)
        while "gap_db" not in info:
            observation, *_, info = env.step(agent.act(observation[None])[0])
        assert info["served_beam"] == episode.served_beam


def test_numpy_plays_the_network_that_torch_trains():
    game = beamgym.Task("dmimo", **CITY).game
    arrays = Scout().weights.by_name()
    grids = evidence.direction_grids(game.codebook, game.panel)
    reports_db = np.random.default_rng(0).normal(-95, 6, (2, 7, 3)).astype(np.float32)
    reports_db[1, :, 1] = np.nan
    found = []
    for convert in (np.asarray, torch.tensor):
        weights = {name: convert(array) for name, array in arrays.items()}
        search = network.Search(weights, grids, game, 10, 7)
        for later, round_db in zip((3, 0), reports_db, strict=True):
            probes = search.design(3, later)
            search.hear(convert(round_db))
        found.append((np.asarray(probes), np.exp(np.asarray(search.log_odds))))
    for ours, theirs in zip(*found, strict=True):
        np.testing.assert_allclose(ours, theirs, atol=1e-3)


def test_it_confirms_another_ap_before_the_row_under_a_likely_beam():
    game = beamgym.Task("dmimo", **CITY).game
    saved = confirming.savings(game.codebook, evidence.direction_grids(game.codebook, game.panel))
    odds = np.full((1, 10, 32), 1e-6)
    odds.flat[[3, 11, 70]] = 0.5, 0.35, 0.15
    assert confirming.confirming_beams(np.log(odds), saved, np.zeros((1, 0), int), 3).tolist() == [[3, 70, 11]]
    assert confirming.confirming_beams(np.log(odds), saved, np.array([[3]]), 1).tolist() == [[70]]


def test_muon_makes_a_matrix_about_orthogonal_and_keeps_its_axes():
    matrix = torch.randn(80, 20, generator=torch.Generator().manual_seed(0))
    left, _, right = torch.linalg.svd(matrix, full_matrices=False)
    inner = left.T @ muon.orthogonalised(matrix) @ right.T
    np.testing.assert_allclose(inner, torch.diag(inner.diag()), atol=1e-3)
    assert 0.6 < inner.diag().min() <= inner.diag().max() < 1.25


@pytest.mark.parametrize(("env", "options"), [("cell", {}), ("dmimo", CITY | {"beam_grid": (2, 8)})])
def test_on_another_array_it_names_the_command(env, options):
    with pytest.raises(beamgym.AgentError, match="beamgym train cities --agent scout"):
        beamgym.evaluate("scout", env, **options)


def test_the_command_trains_one_for_another_panel(in_tmp):
    few = "--set panel=[1,4] --set cities=3 --set users=30 --set aps=2 --set scout.steps=60"
    assert main(f"train cities --agent scout {few}".split()) == 0
    assert sorted(path.name for path in in_tmp.iterdir()) == ["scout.curve.png", "scout.npz"]
    options = CITY | {"panel": (1, 4), "probes": [6, 2], "episodes": 300}
    ours, blind = beamgym.compare(["scout.npz", "random"], "dmimo", **options).results[:2]
    assert ours.mean_gap_db < blind.mean_gap_db
    further = beamgym.fit(Scout(steps=1, start="scout.npz"), "dmimo", panel=(1, 4), probes=[6, 2], **CITY)
    assert further.fitted_on.earlier_fits == 1


def test_a_tuned_scout_says_so_and_leaves_the_shipped_one_as_it_was():
    before = beamgym.evaluate("scout", "dmimo", **CITY, **STEERED)
    tuned = beamgym.evaluate(Scout(steps=3), "dmimo", **CITY, **STEERED)
    assert tuned.mean_gap_db == pytest.approx(before.mean_gap_db, abs=0.2)
    assert "fine-tuned" in str(tuned)
    assert "fine-tuned" not in str(before)
    with pytest.raises(beamgym.AgentError, match="was fitted on"):
        beamgym.evaluate(tuned.fitted_agent, "dmimo", split_seed=1, **CITY, **STEERED)
    assert beamgym.evaluate("scout", "dmimo", **CITY, **STEERED).mean_gap_db == before.mean_gap_db
