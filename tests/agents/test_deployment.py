"""Exported models and live searches must play as the agent does in an evaluation."""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pandas as pd
import pytest

import beamgym
from beamgym import agents, keys
from beamgym.cli.main import main

pytestmark = pytest.mark.usefixtures("in_tmp")
CELL = {"antennas": 16, "probes": [4, 3]}
NR = {"reports": "nr", "reported": 2}
CITY = {"cities": 10, "users": 20, "aps": 3}
ROUTE = {"beam_grid": (1, 2), "probes": 3, "slots": 6}
OF_OTHER_GAMES = ("position", "hold", "neighbours", "sweeping", "coordinated")
SMALL = {
    "rf": {"trees": 3},
    "mf": {"trees": 2, "passes": 1},
    "cgan": {"pretrain_epochs": 1, "epochs": 1},
    "fixed": {"steps": 60},
    "learned-probes": {"steps": 60},
    "ppo": {"steps": 1, "width": 8},
    "nn": {"rounds": 1},
    "il": {"rounds": 1, "subsets": 2},
}


def fitted(name, env, **options):
    agent = agents.make(name, **SMALL.get(name, {}))
    return agent if name == "scout" else beamgym.fit(agent, env, survey_size=300, **options)


def opened(path):
    session = onnxruntime.InferenceSession(path)
    return session, json.loads(session.get_modelmeta().custom_metadata_map["beamgym"])


def answers(session, reports_db):
    return session.run(None, {"reports_db": reports_db.astype(np.float32)})


def served(info, scores, beams, reports_db):
    """The rule of docs/deployment.md."""
    weighed_db = np.full(scores.shape, -np.inf)
    for user, (own, own_db) in enumerate(zip(beams, reports_db, strict=True)):
        heard = (own >= 0) & (own < scores.shape[1]) & ~np.isnan(own_db)
        weighed_db[user, own[heard]] = own_db[heard] + info["score_weight_db"] * scores[user, own[heard]]
    return weighed_db.argmax(axis=1)


@pytest.fixture
def log(bumps_db):
    """A log whose beams have the ids 100, 103, 106 and so on."""
    time, beam = np.indices(bumps_db.shape).reshape(2, -1)
    pd.DataFrame({"time": time, "beam": 100 + 3 * beam, "rsrp": bumps_db.ravel()}).to_csv("log.csv", index=False)
    return {"data": "log.csv", "long": ["time", "beam", "rsrp"]}


@pytest.mark.parametrize(
    ("name", "rules"),
    [
        ("fixed", NR | {"serve": "chosen", "probing_beams": "wide"}),
        ("fixed", {"probes": [4], "serve": "chosen"}),
        ("learned-probes", NR | {"serve": "chosen"}),
    ],
)
def test_a_model_with_a_set_b_plays_the_agents_beams(name, rules):
    options = CELL | rules
    agent = fitted(name, "cell", **options)
    beamgym.save_agent(agent, "agent.npz")
    beamgym.export_onnx("agent.npz", "agent.onnx")
    session, info = opened("agent.onnx")
    records = beamgym.evaluate(agent, "cell", episodes=200, **options).records
    assert (info["format"], info["version"], info["rounds"]) == ("beamgym-onnx", 1, [4])
    assert (records["probes"][:, :4] == info["set_b"]).all()
    reports_db = records["reports"][:, :4]
    assert np.isnan(reports_db).any() == ("reported" in rules)
    for users in (1, 200):
        scores, confirm = answers(session, reports_db[:users])
        np.testing.assert_allclose(scores, agent.predict(reports_db[:users]), atol=1e-3)
        np.testing.assert_array_equal(scores.argmax(axis=1), records["predicted_beam"][:users])
        np.testing.assert_array_equal(confirm, records["probes"][:users, 4:])
    chosen = served(info, scores, records["probes"], records["reports"]) if confirm.size else scores.argmax(axis=1)
    np.testing.assert_array_equal(chosen, records["served_beam"])
    silent, at_floor = (answers(session, np.full((1, 4), db))[0] for db in (-np.inf, info["floor_db"]))
    np.testing.assert_array_equal(silent, at_floor)
    if name == "learned-probes":
        np.testing.assert_array_equal(np.array(info["probe_only_weights"]) @ [1, 1j], agent.probing_codebook)


def test_a_model_for_tracking_reads_its_slots_newest_first():
    options = {"beam_grid": (1, 2), "slots": 4, "probes": [3], "serve": "chosen", "horizon": 1}
    agent = fitted("fixed", "tracking", **options)
    beamgym.export_onnx(agent, "agent.onnx")
    records = beamgym.evaluate(agent, "tracking", episodes=20, **options).records
    newest_first_db = records["reports"].reshape(20, 4, 3)[:, ::-1].reshape(20, 12)
    scores, _ = answers(opened("agent.onnx")[0], newest_first_db)
    np.testing.assert_array_equal(scores.argmax(axis=1), records["served_beam"][3::4])


def test_scouts_model_plays_whole_episodes_on_other_aps_with_nr_reports():
    options = CITY | NR | {"probes": [8, 8, 3], "serve": "chosen", "noise_db": 2}  # it steers 16 probes at most
    game = beamgym.Task("cities", **options).game
    beamgym.export_onnx("scout", "scout.onnx", game)
    session, info = opened("scout.onnx")
    records = beamgym.evaluate("scout", "cities", episodes=40, **options).records
    assert info["rounds"] == [8, 8]
    scores, confirm, weights = answers(session, records["reports"][:, :16])
    np.testing.assert_array_equal(confirm, records["probes"][:, 16:])
    np.testing.assert_array_equal(served(info, scores, records["probes"], records["reports"]), records["served_beam"])

    search = beamgym.LiveSearch("scout", game)
    beams = search.start()
    so_far_db = np.full((1, 16), np.nan)
    for round_columns in (slice(0, 8), slice(8, 16)):
        sent = answers(session, so_far_db)[2][0, round_columns]
        np.testing.assert_allclose(sent @ [1, 1j], [search.weights[beam] for beam in beams], atol=1e-4)
        np.testing.assert_allclose(sent, weights[5, round_columns], atol=1e-4)
        so_far_db[0, round_columns] = records["reports"][5, round_columns]
        beams = search.report(dict(zip(beams, so_far_db[0, round_columns], strict=True)))
    assert beams == confirm[5].tolist()


def test_an_export_replaces_its_own_file_and_no_other(in_tmp, log):
    agent = fitted("fixed", "measured", probes=[4, 2], **log)
    onnx.save(onnx.ModelProto(producer_name="me"), "model.onnx")
    (in_tmp / "notes.onnx").write_text("my notes")
    for path in (in_tmp / "model.onnx", in_tmp / "notes.onnx"):
        before = path.read_bytes()
        with pytest.raises(ValueError, match="exists, and is no ONNX model of beamgym's"):
            beamgym.export_onnx(agent, path)
        assert path.read_bytes() == before
    for _ in range(2):
        beamgym.export_onnx(agent, "new/agent.onnx")
    assert opened("new/agent.onnx")[1]["beam_ids"] == [str(100 + 3 * beam) for beam in range(24)]
    assert b"exporting.py" not in (in_tmp / "new/agent.onnx").read_bytes()


def test_what_cannot_be_exported_is_refused(in_tmp, monkeypatch):
    one_round = beamgym.Task("cities", probes=[8], **CITY).game
    for arguments, message in [
        (("fixed", "a.onnx"), "only a fitted agent"),
        ((fitted("random", "cell"), "a.onnx"), "not RandomSearch"),
        ((print, "a.onnx"), "only a built-in agent"),
        (("scout", "a.npz"), "must end in .onnx"),
        (("scout", "a.onnx", one_round), "would steer no probe"),
        (("scout", "a.onnx", beamgym.Task("cell").game), "another panel"),
    ]:
        with pytest.raises(ValueError, match=message):
            beamgym.export_onnx(*arguments)
    monkeypatch.setitem(sys.modules, "onnxscript", None)
    with pytest.raises(ValueError, match=r"pip install .*\[onnx\]"):
        beamgym.export_onnx("scout", "a.onnx")
    assert not list(in_tmp.iterdir())


def replay(search, records, row, tells_position=False):
    """Give a live search the reports of an evaluation's episode. Yields between its rounds."""
    slot = records["slot"][row] if "slot" in records else 0
    seed = keys.derive_each(keys.derive_each(records["key"][[row]], keys.AGENT), slot)[0]
    beams = search.start(records["position"][row, :2] if tells_position else None, seed)
    made = 0
    while beams:
        yield
        columns = slice(made, made + len(beams))
        indices = [-2 if "steered" in str(beam) else search._ids.index(beam) for beam in beams]
        assert indices == records["probes"][row, columns].tolist()
        made += len(beams)
        beams = search.report(dict(zip(beams, records["reports"][row, columns], strict=True)))
    assert (made, search.serving_beam) == (records["probes_made"][row], records["served_beam"][row])


@pytest.mark.parametrize("rules", [{}, NR | {"serve": "chosen"}], ids=["usual", "nr"])
@pytest.mark.parametrize("name", [name for name in agents.BUILT_IN if name not in OF_OTHER_GAMES])
def test_live_searches_side_by_side_play_as_in_an_evaluation(name, rules):
    env, options = ("cities", CITY | {"probes": [3, 3, 2]}) if name == "scout" else ("cell", CELL)
    options = options | rules
    if name == "bayes":  # it may repeat a probe, and the records keep only the mean of a beam's reports
        options = options | {"noise_db": 0, "samples": None}
    agent = fitted(name, env, **options)
    records = beamgym.evaluate(agent, env, episodes=6, **options).records
    game = beamgym.Task(env, **options).game if name == "scout" else None
    searches = [beamgym.LiveSearch(agent, game) for _ in range(3)]
    for first in (0, 3):
        turns = zip(*(replay(search, records, first + at) for at, search in enumerate(searches)), strict=True)
        assert len(list(turns)) == len(options["probes"])


@pytest.mark.parametrize(
    ("name", "env", "options"),
    [
        ("bayes", "cell", CELL | {"probes": [2, 3, 3], "stop": True, "probe_cost_db": 0.1, "serve": "chosen"}),
        ("random", "cell", {"antennas": 4, "probes": [6, 3]}),
        ("position", "dmimo", {"beam_grid": (1, 2), "probes": [2, 2], "position_error_m": 0}),
        *((name, "tracking", ROUTE) for name in ("bayes", "neighbours", "hold", "lookup", "ppo")),
    ],
)
def test_a_live_search_stops_repeats_and_remembers_as_in_an_evaluation(name, env, options):
    options = options | {"noise_db": 0, "samples": None}  # the records keep only the mean of a beam's reports
    agent = fitted(name, env, **options)
    records = beamgym.evaluate(agent, env, episodes=8, **options).records
    assert "stop" not in options or records["probes_made"].min() < 8
    for row in range(len(records["key"])):
        if row % options.get("slots", 1) == 0:
            search = beamgym.LiveSearch(agent)
        list(replay(search, records, row, "position_error_m" in options))


def test_a_live_search_averages_a_beams_reports_and_refuses_bad_ones():
    search = beamgym.LiveSearch(fitted("random", "cell", antennas=2, probes=[2, 2]))
    with pytest.raises(ValueError, match="call start"):
        search.report({})
    with pytest.raises(ValueError, match="position_m"):
        search.start([1, 2])
    assert sorted(search.start()) == [0, 1]
    for reports_db, message in [({2: 0}, "unknown beam"), ([1, 2], "must be a dict"), ({0: np.inf}, "no level")]:
        with pytest.raises(ValueError, match=message):
            search.report(reports_db)
    search.report({0: 10, 1: 3})
    assert search.serving_beam is None
    assert search.report({0: -6, 1: np.nan}) == []
    assert search.serving_beam == 1  # 3 beats the mean of 10 and −6

    for last_db, serving in [({1: 5, 0: 5}, 1), ({0: 5, 1: 5}, 0), ({}, None)]:
        search.start()
        search.report({})
        search.report(last_db)
        assert search.serving_beam == serving


@pytest.mark.parametrize(
    "path",
    sorted(Path(__file__).parents[1].glob("stored/agents-*/*.npz")),
    ids=lambda path: f"{path.parent.name}/{path.stem}",
)
def test_an_agent_of_an_earlier_release_answers_live(path):
    agent = beamgym.load_agent(path)
    search = beamgym.LiveSearch(agent)
    beams = search.start([0, 0] if agent.layout.position else None)
    while beams:
        beams = search.report(dict.fromkeys(beams, agent.layout.floor_db + 30))
    assert search.serving_beam in range(agent.layout.serving_beams)


def test_train_names_set_b_and_its_file_answers_without_the_log(in_tmp, log, capsys):
    settings = [f"--set={name}={json.dumps(value)}" for name, value in (log | {"fixed.steps": 200}).items()]
    assert main(["train", "measured", "--agent", "fixed", "--probes", "4+2", *settings]) == 0
    agent = beamgym.load_agent("fixed.npz")
    gap_db = beamgym.evaluate(agent, "measured", split="val", probes=[4, 2], **log).mean_gap_db
    set_b = [str(100 + 3 * beam) for beam in agent.set_b]
    printed = capsys.readouterr().out.splitlines()
    assert printed[1:] == [
        f"Set B: {', '.join(set_b)}",
        f"Validation gap: {gap_db:.2f} dB",
    ]

    (in_tmp / "log.csv").unlink()
    code = """
import beamgym
search = beamgym.LiveSearch(beamgym.load_agent("fixed.npz"))
print(*(beams := search.start()))
while beams:
    beams = search.report({int(beam): -60 - 0.6 * ((int(beam) - 130) / 3) ** 2 for beam in beams})
print(search.serving_beam)
"""
    assert subprocess.check_output([sys.executable, "-c", code], text=True).split() == [*set_b, "130"]


def test_a_failed_validation_keeps_the_agent(monkeypatch, capsys):
    monkeypatch.setattr(agents.RandomSearch, "plan", lambda *_: 1 / 0)
    assert main(["train", "cell", "--agent", "random"]) == 0
    assert "could not be validated" in capsys.readouterr().err
    assert beamgym.load_agent("random.npz").fitted
