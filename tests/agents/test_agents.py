"""Properties of every built-in agent, and toy problems with known answers."""

import json
import re
from dataclasses import dataclass
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
import torch

import beamgym
from beamgym import agents
from beamgym.agents import saving
from beamgym.agents.coarse_to_fine import spread_to_neighbours
from beamgym.agents.learning.coverage import greedy_cover
from beamgym.agents.network.base import Scheduler

SMALL = {
    "rf": {"trees": 3},
    "mf": {"trees": 2, "passes": 1},
    "cgan": {"pretrain_epochs": 1, "epochs": 1},
    "fixed": {"steps": 20},
    "learned-probes": {"steps": 20},
    "scout": {"steps": 3},
    "ppo": {"steps": 1, "width": 8},
    "nn": {"rounds": 1},
    "il": {"rounds": 1, "subsets": 2},
}
STORED = Path(__file__).parents[1] / "stored"


def small_case(name):
    if name in ("hold", "neighbours"):
        return "tracking", {"beam_grid": (1, 2), "slots": 4, "probes": 3}
    if name == "position":
        return "dmimo", {"beam_grid": (1, 2), "position_error_m": 3, "probes": [2, 2]}
    return "cell", {"antennas": 8, "probes": [2, 2]}


@pytest.mark.parametrize("name", [name for name, kind in agents.BUILT_IN.items() if not issubclass(kind, Scheduler)])
def test_an_agent_repeats_saves_and_runs_on_other_schedules(name, tmp_path):
    env, options = small_case(name)
    torch_state = torch.get_rng_state()
    agent, twin = (
        beamgym.fit(agents.make(name, **SMALL.get(name, {})), env, survey_size=200, **options) for _ in range(2)
    )
    assert torch.equal(torch_state, torch.get_rng_state())
    beamgym.check_agent(agent, env, **options)
    beamgym.save_agent(agent, tmp_path / "a.npz")
    beamgym.save_agent(agent, tmp_path / "a.mat")
    for rules in (
        {},
        {"probes": 1, "serve": "chosen"},
        {"probes": [3, 1, 2], "serve": "chosen"},
        {"probes": [20, 5]},
        {"probes": 22},
    ):
        players = {"fitted": agent, "twin": twin, "npz": str(tmp_path / "a.npz"), "mat": str(tmp_path / "a.mat")}
        first, *others = beamgym.compare(players, env, episodes=10, **options | rules).results[:4]
        for other in others:
            np.testing.assert_array_equal(other.records["probes"], first.records["probes"])
        beams = 4 if hasattr(agent, "codebook") else 8 if env == "cell" else 20
        beams += len(getattr(agent, "probing_codebook", ()))
        distinct = {len(set(row)) for row in first.records["probes"].tolist()}
        # bayes may choose to repeat a probe, and steered probes have no index.
        assert name in ("bayes", "scout") or distinct == {min(first.probes, beams)}


@pytest.mark.parametrize(
    ("name", "options", "most_db"),
    [
        ("bayes", {}, 0.05),
        ("lookup", {}, 0.05),
        ("fixed", {"steps": 400}, 0.3),
        ("coarse-to-fine", {}, 0.5),
        ("ppo", {"steps": 150_000, "width": 32}, 0.5),
    ],
)
def test_a_search_finds_the_top_of_a_parabola(bumps_db, name, options, most_db):
    comparison = beamgym.compare(
        {name: agents.make(name, **options), "random": "random"}, "measured", data=bumps_db, probes=7, episodes=120
    )
    assert comparison[name].mean_gap_db < most_db < 1 < comparison["random"].mean_gap_db


@pytest.mark.parametrize(("probes", "size"), [([4, 4], 4), ([4, 4, 4, 4], 8), (9, 6), ([10, 1], 10)])
def test_set_b_fills_whole_rounds(bumps_db, probes, size):
    assert len(beamgym.fit(agents.FixedSet(steps=1), "measured", data=bumps_db, probes=probes).set_b) == size


def test_greedy_cover_is_the_plain_greedy():
    values = np.random.default_rng(0).normal(size=(200, 30)).astype(np.float32)
    chosen = []
    for _ in range(6):
        chosen.append(max(range(30), key=lambda beam: values[:, [*chosen, beam]].max(axis=1).mean()))
    assert greedy_cover(values, 6).tolist() == chosen


def test_promise_spreads_within_an_ap_only():
    levels_db = np.where(np.arange(12) == 1, 0, -np.inf)[None]
    assert spread_to_neighbours(levels_db, [2, 2, 3], 2.0)[0].tolist() == [-2, 0, -2, -4, -2, -4] + [-np.inf] * 6


def test_trackers_beat_starting_afresh_and_the_filter_beats_them():
    options = {"beam_grid": (1, 8), "slots": 25}
    afresh = beamgym.fit("bayes", "dmimo", survey_size=2000, beam_grid=(1, 8), blockage=True)
    players = {"afresh": afresh, **{name: name for name in ("random", "hold", "neighbours", "bayes")}}
    gaps_db = {
        r.agent: r.mean_gap_db
        for r in beamgym.compare(players, "tracking", episodes=30, survey_size=4000, split="val", **options)
    }
    assert gaps_db["bayes"] < 0.6 * min(gaps_db["hold"], gaps_db["neighbours"], gaps_db["afresh"])
    assert gaps_db["neighbours"] < gaps_db["hold"] < gaps_db["afresh"] < gaps_db["random"]
    with pytest.raises(ValueError, match="use it on the tracking environment"):
        beamgym.evaluate("hold", "cell")


def test_ppo_trains_on_tracking_and_logs(tmp_path):
    pytest.importorskip("tensorboard")
    agent = beamgym.fit(agents.PPO(steps=1, width=8, log_dir=str(tmp_path)), "tracking", beam_grid=(1, 2), slots=3)
    assert list(tmp_path.glob("events.*"))
    assert beamgym.evaluate(agent, "tracking", beam_grid=(1, 2), slots=3, episodes=4).learned_from == "simulator"
    with pytest.raises(ValueError, match="fitted for tracking"):
        beamgym.evaluate(agent, "dmimo", beam_grid=(1, 2))


def test_files_that_cannot_be_trusted_or_used_are_refused(tmp_path, bumps_db):
    with pytest.raises(ValueError, match="only a fitted"):
        beamgym.save_agent(agents.Bayes(), tmp_path / "a.npz")
    with pytest.raises(ValueError, match="only built-in"):
        beamgym.save_agent(object(), tmp_path / "a.npz")
    with pytest.raises(ValueError, match="pickles"):
        beamgym.load_agent("model.zip")
    np.savez(tmp_path / "a.npz", beamgym_header=np.array({}, object))
    with pytest.raises(ValueError, match="not a beamgym agent"):
        beamgym.load_agent(tmp_path / "a.npz")
    np.savez(tmp_path / "a.npz", beamgym_header=json.dumps({"format": "beamgym-agent", "version": 99}))
    with pytest.raises(ValueError, match="newer beamgym"):
        beamgym.load_agent(tmp_path / "a.npz")
    agent = beamgym.fit("random", "measured", data=bumps_db)
    with pytest.raises(ValueError, match="24 beams"):
        beamgym.evaluate(agent, "cell")
    with pytest.raises(ValueError, match="set floor_db=-100"):
        beamgym.evaluate(agent, "measured", data=bumps_db - 5)
    with pytest.raises(ValueError, match="cannot use the device"):
        beamgym.fit(agents.FixedSet(device="abacus"), "measured", data=bumps_db)


def in_own_loop(agent, env_id, result, told, **options):
    """The probes of a user's own step loop on a result's episodes."""
    rows = result.episodes.drop_duplicates("episode")
    envs = gym.make_vec(env_id, len(rows), split="test", **options)
    obs, _ = envs.reset(options={name: rows[name].tolist() for name in ("key", "user") if name in rows})
    agent.reset(np.arange(len(rows)), *[envs.game] * told)
    actions = []
    over = False
    while not over:
        actions.append(agent.act(obs))
        obs, _, terminated, truncated, _ = envs.step(actions[-1])
        over = terminated[0] or truncated[0]
    agent.act(obs)  # as a loop does on the step that only resets
    return np.transpose(actions).reshape(-1, result.probes)


@pytest.mark.parametrize("name", ["random", "knn", "coarse-to-fine", "fixed", "bayes", "ppo", "hold"])
@pytest.mark.parametrize("fitted_on", ["tracking", "dmimo"])
def test_an_agent_tracks_in_the_users_loop_as_in_the_evaluator(name, fitted_on):
    shared = {"beam_grid": (1, 2), "probes": [2, 2]}
    options = shared | {"slots": 4}
    on_routes = fitted_on == "tracking" or name == "hold"
    agent = agents.make(name, **SMALL.get(name, {}))
    beamgym.fit(agent, "tracking" if on_routes else "dmimo", survey_size=200, **options if on_routes else shared)
    result = beamgym.evaluate(agent, "tracking", episodes=5, **options)
    probes = in_own_loop(agent, "beamgym/Tracking-v0", result, False, **options)
    if name in ("random", "knn"):  # their first round follows the keys, and is new in each slot
        assert len({tuple(slot) for slot in probes[:4, :2]}) == 4
    else:
        np.testing.assert_array_equal(probes, result.records["probes"])


@pytest.mark.parametrize("probes", [[4, 4, 4, 4], [8, 4], [4, 12], 16])
def test_an_untrained_agent_plays_the_game_at_hand_whatever_it_was_fitted_for(probes):
    expected = beamgym.evaluate("coarse-to-fine", probes=probes, episodes=20)
    agent = beamgym.fit("coarse-to-fine", "dmimo", probes=[8, 8])
    assert beamgym.evaluate(agent, probes=probes, episodes=20).mean_gap_db == expected.mean_gap_db
    for told in (True, False):
        if probes == [4, 12] and not told:  # its first observation is that of 4+4+4+4
            with pytest.raises(ValueError, match=r"reset\(keys, env.unwrapped.game\)"):
                in_own_loop(agent, "beamgym/DMIMO-v0", expected, told, probes=probes)
        else:
            found = in_own_loop(agent, "beamgym/DMIMO-v0", expected, told, probes=probes)
            np.testing.assert_array_equal(found, expected.records["probes"])


@pytest.mark.parametrize("name", ["bayes", "lookup", "rf", "mf"])
def test_an_array_that_would_lead_a_kernel_astray_is_refused(name, tmp_path):
    with np.load(STORED / "agents-2" / f"{name}.npz") as file:
        arrays = dict(file)
    indexed = [key for key in arrays if not re.search("header|fitted_on|opening|leaf_db", key)]
    for key in indexed[:12]:
        array = arrays[key]
        damaged = [array[None], array.astype(str), array[..., :-1]]
        if array.dtype.kind in "iu" and array.dtype.itemsize > 1:
            damaged.append(np.full_like(array, np.iinfo(array.dtype).max))
        for each in damaged:
            np.savez(tmp_path / "a.npz", **arrays | {key: each})
            with pytest.raises(ValueError, match=r"a\.npz is damaged"):
                beamgym.load_agent(tmp_path / "a.npz")


@pytest.mark.parametrize("suffix", [".npz", ".mat"])
def test_a_changed_bit_in_a_network_is_found_by_the_checksum(suffix, tmp_path):
    path = tmp_path / f"fixed{suffix}"
    beamgym.save_agent(beamgym.load_agent(STORED / "agents-1" / "fixed.npz"), path)
    contents = bytearray(path.read_bytes())
    contents[len(contents) // 2] ^= 1
    path.write_bytes(contents)
    with pytest.raises(ValueError, match="is damaged"):
        beamgym.load_agent(path)


def test_a_new_field_with_a_default_leaves_old_files_whole(monkeypatch):
    @dataclass(eq=False)
    class Bayes(agents.Bayes):
        patience: int = 3

    monkeypatch.setitem(saving._PACKER._classes, "Bayes", Bayes)
    agent = beamgym.load_agent(STORED / "agents-1" / "bayes.npz")
    assert (agent.patience, agent.fitted_on.rounds) == (3, (2, 2))
