"""The examples learn, and the reproductions report what the library measures."""

import importlib.util
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import beamgym

SCRIPTS = Path(__file__).parents[1] / "scripts"
SMALL_SITE = {"episodes": 1000, "probes": 4, "beam_grid": (1, 2)}


def script(name):
    # Not runpy: its modules have no loader, and Python 3.15 warns of that when torch looks at the stack.
    spec = importlib.util.spec_from_file_location("script", SCRIPTS / f"{name}.py")
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return vars(module)


@pytest.mark.parametrize(
    ("name", "arguments", "share"),
    [
        ("custom_agent", {"episodes": 50, "survey_size": 1000}, 1),
        ("custom_imputer", {"episodes": 100}, 1),
        ("custom_codebook", {"episodes": 200}, 1),
        ("steering_agent", {"steps": 200, "episodes": 200}, 0.5),
        # An untrained network has over 0.8 of the random search's gap.
        ("torch_policy", {"updates": 100, **SMALL_SITE}, 0.7),
    ],
)
def test_an_example_beats_its_baseline(name, arguments, share):
    comparison = script(f"examples/{name}")["main"](**arguments)
    own, baseline, *_ = comparison
    assert not comparison.failures
    assert own.mean_gap_db < share * baseline.mean_gap_db


def test_the_curves_are_the_evaluators_gaps(in_tmp):
    table = script("curves")["main"](["--agents=random,coarse-to-fine", "--probes=4,32", "--episodes=100", "--jobs=1"])
    assert table.shape == (4, 3)
    for agent in ("random", "coarse-to-fine"):
        for reports, probes in (("2 rounds", [16, 16]), ("each probe", 32)):
            expected_db = beamgym.evaluate(agent, "dmimo", probes=probes, episodes=100).mean_gap_db
            assert table.loc[(reports, agent), 32] == pytest.approx(expected_db)
    assert (table[32] < table[4]).all()
    assert table.loc[("2 rounds", "random"), "probes for 1 dB"] == "over 32"
    assert list(in_tmp.rglob("*.png"))


@pytest.mark.parametrize(
    ("gaps_db", "needed"), [([9, 2, 0.5], "12"), ([0.9, 0.5, 0.1], "at most 4"), ([9, 5, 1.1], "over 16")]
)
def test_the_probes_for_1_db_are_interpolated(gaps_db, needed):
    assert script("curves")["probes_needed"](pd.Series(gaps_db, [4, 8, 16])) == needed


def test_the_dmimo_reproduction_has_each_gap_in_its_place(in_tmp):
    table = script("reproduce_dmimo")["main"](["--agents=rf", "--episodes=60", "--survey-size=100"])
    assert table.shape == (6, 5)
    for antenna, trained, tested, k in [("omni", 95, 95, 16), ("directional", 95, 95, 1), ("omni", 80, 90, 4)]:
        trained_on, tested_on = (320 * (100 - masked) // 100 for masked in (trained, tested))
        agent = beamgym.fit("rf", "dmimo", survey_size=100, probes=[trained_on, 16], ue_antenna=antenna)
        result = beamgym.evaluate(agent, "dmimo", episodes=60, probes=[tested_on, k], ue_antenna=antenna)
        assert table.loc[(antenna, "rf", trained, tested), k] == pytest.approx(result.mean_gap_db)
    assert (table[16] < table[1]).all()
    assert len(list(in_tmp.rglob("*.png"))) == 7


def test_the_codebook_reproduction_gives_the_documented_rates(in_tmp):
    arguments = ["--seeds=1", "--sizes=8", "--survey-size=300", "--episodes=2000", "--jobs=1"]
    table = script("reproduce_codebooks")["main"](arguments).xs("mean", axis=1, level=1).sort_index()
    assert len(table) == 21
    paper, broadside = table.loc["paper", 0, 8], table.loc["majority at broadside", 0, 8]
    np.testing.assert_allclose(paper.loc["dft"], [3.96, 2.87, 2.07], atol=0.2)
    np.testing.assert_allclose(paper.loc["equal-gain bound"], [5.48, 5.54, 5.45], atol=0.2)
    np.testing.assert_allclose(broadside.loc["dft"], [2.14, 2.87, 2.07], atol=0.2)
    np.testing.assert_allclose(paper.loc[["nn", "il", "direct"], "all"], [4.95, 4.83, 4.98], atol=0.3)
    gain = table.loc["paper", 5, 8, "equal-gain bound"] - paper.loc["equal-gain bound"]
    np.testing.assert_allclose(gain, np.log2(10**0.5), atol=0.05)  # what 5 dB adds at a high SNR
    assert len(list(in_tmp.rglob("*.png"))) == 2


def test_the_mmrapid_reproduction_splits_by_beam_and_day_and_finds_the_probes_that_tell(in_tmp, capsys):
    rng = np.random.default_rng(0)
    for day, rare_rows in ((15, 25), (16, 19), (20, 25)):  # beam 3 is too rare on one day
        best = np.repeat(np.arange(4), (30, 30, 30, rare_rows))[:, None]
        probes_db = rng.normal(-80, 0.5, (len(best), 5)) + 6 * best * (np.arange(5) == 4)
        np.savetxt(
            f"results_awv0_20-04-{day}_ext_dft.csv",
            rng.normal(-85, 1, (len(best), 4)) + 15 * (np.arange(4) == best),
            delimiter=",",
        )
        np.savetxt(f"results_awv0_20-04-{day}_ext_pn.csv", probes_db, delimiter=",")
    main = script("reproduce_mmrapid")["main"]
    top1 = main([".", "--probes=2", "--seeds=1", "--steps=150"]).loc[2, "Top-1"]
    assert "180 rows to learn from, and 90 to test on" in capsys.readouterr().out
    assert top1["the first probes"] < 0.6 < 0.95 < top1["chosen probes"]
    with pytest.raises(SystemExit):
        main(["nowhere"])


def test_the_3gpp_reproduction_reports_the_evaluators_figures(in_tmp):
    parts = script("reproduce_3gpp")
    tables = parts["main"](["--parts", "impairments", "generalisation", "--users=200", "--steps=12", "--episodes=40"])
    game = {"users": 200, "probes": [8], "episodes": 40, "serve": "chosen"}
    usual = beamgym.evaluate(beamgym.agents.FixedSet(12), "uma", **game)
    assert tables["impairments"].loc["our reports", "gap dB"] == usual.predicted_gap_db
    ideal = game | {"noise_db": 0, "step_db": 0}
    elsewhere = beamgym.evaluate(beamgym.agents.FixedSet(12), "uma", fit_options={"indoor": 0}, **ideal)
    gaps_db = tables["generalisation"]["gap dB"]
    assert gaps_db["2A"] < gaps_db["2"] == elsewhere.mean_gap_db


def test_a_user_listens_on_the_receive_beam_that_hears_set_b_best():
    parts = script("reproduce_3gpp")
    set_b = [3, 12, 22]
    genie = parts["UMa"](users=200).table(0)
    pairs_db = parts["UMa"](users=200, ue_beams="pairs").table(0).sweeps_db.reshape(200, 8, 32)
    expected_db = pairs_db[np.arange(200), pairs_db[:, :, set_b].max(axis=2).argmax(axis=1)]
    table = parts["ProbedListening"](200, 32, genie.codebook[set_b]).table(0)
    np.testing.assert_allclose(10 * np.log10(table.covariances.beam_powers(genie.codebook)), expected_db, atol=0.01)
    np.testing.assert_array_equal(table.sweeps_db, genie.sweeps_db)
    assert abs(expected_db - genie.sweeps_db).max() > 1
