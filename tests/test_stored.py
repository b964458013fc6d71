"""What earlier releases stored opens whole, and gives the figures that it gave then."""

import csv
import hashlib
import json
import shutil
from pathlib import Path

import numpy as np
import pytest

import beamgym
from beamgym.sites.site import bundled_sites, read_site

STORED = Path(__file__).with_name("stored")
CASES = json.loads((STORED / "gaps-2.json").read_text(encoding="utf-8"))


@pytest.fixture(autouse=True)
def among_the_samples(monkeypatch):
    monkeypatch.chdir(STORED)  # the samples name each other by relative paths


def evaluated(file, **other_options):
    case = CASES[file]
    return beamgym.evaluate(case["agent"], case["env"], episodes=20, **case["options"] | other_options)


@pytest.mark.parametrize("name", [path.stem for path in sorted(STORED.glob("agents-1/*.npz"))])
def test_an_agent_of_the_first_release_gives_the_same_gap(name):
    if name in ("hold", "neighbours"):
        game = {"env": "tracking", "beam_grid": (1, 2), "slots": 4, "probes": 3}
    else:
        game = {"env": "cell", "antennas": 8, "probes": [2, 2]}
    result = beamgym.evaluate(f"agents-1/{name}.npz", episodes=10, samples=None, **game)
    stored_db = json.loads(Path("agents-1/gaps.json").read_text())[name]
    if name == "bayes":  # its prior is stored, and its planning has changed since
        assert stored_db - 0.1 < result.mean_gap_db <= stored_db
    else:
        assert result.mean_gap_db == pytest.approx(stored_db, abs=1e-3)


def test_results_of_the_first_release_still_open():
    result = beamgym.load_results("results-1")["random"]
    assert np.average(result.episodes["gap_db"], weights=result.episodes["weight"]) == pytest.approx(result.mean_gap_db)
    again = beamgym.evaluate("random", "measured", data="table-1.npz", probes=2, episodes=10)
    assert again.mean_gap_db == result.mean_gap_db
    assert "random" in repr(result)


def test_every_agent_has_its_gap():
    assert {f"agents-2/{path.name}" for path in Path("agents-2").iterdir()} <= CASES.keys()


@pytest.mark.parametrize("file", CASES)
def test_a_file_of_the_second_release_gives_the_same_gap(file):
    assert evaluated(file).mean_gap_db == pytest.approx(CASES[file]["mean_gap_db"], abs=1e-3)


@pytest.mark.parametrize("name", ["lookup-munich", "bayes", "knn"])
def test_an_agent_still_knows_the_users_of_its_fit(name):
    with pytest.raises(beamgym.AgentError, match=r"was fitted on \d.* of these test users"):
        evaluated(f"agents-2/{name}.npz", split_seed=1)


def test_an_agent_still_knows_what_it_learned_online():
    agent = beamgym.load_agent("agents-2/bayes-online.npz")
    assert agent.fitted_on.online_episodes == agent.prior.remembered == 24
    with pytest.raises(beamgym.AgentError, match="has learned online from"):
        evaluated("agents-2/bayes-online.npz", split_seed=1)


def test_an_imputer_that_was_saved_alone_is_that_of_its_agent():
    reports_db = np.where(np.eye(8), 3.0, np.nan)
    alone = beamgym.load_agent("imputer-2.npz")
    within = beamgym.load_agent("agents-2/rf.npz").imputer
    np.testing.assert_array_equal(alone.transform(reports_db), within.transform(reports_db))


@pytest.mark.parametrize("file", ["site-1.npz", "site-1.mat"])
def test_a_site_keeps_what_no_gap_shows(file):
    site = read_site(file)
    assert site.paths.counts.shape == (281, 2)
    assert site.frequency_hz == 28e9
    assert site.settings["scene"] == "simple_street_canyon"
    assert site.street.any()
    assert site.paths.delay_s is None


@pytest.mark.parametrize(("name", "digest"), [("munich", "f96f45cadcaa63b8"), ("florence", "8180f13e0bed8603")])
def test_a_bundled_site_keeps_the_arrays_that_it_had_before_its_delays(name, digest):
    with np.load(bundled_sites()[name]) as archive:
        arrays = [archive[key] for key in sorted(archive) if key not in ("beamgym_header", "delay_bytes")]
    assert hashlib.sha256(b"".join(array.tobytes() for array in arrays)).hexdigest().startswith(digest)


def test_results_keep_their_rows_and_episodes():
    summary = json.loads(Path("results-2/results.json").read_text(encoding="utf-8"))
    loaded = beamgym.load_results("results-2")
    assert [
        {name: result.row[name] for name in row} for result, row in zip(loaded, summary["results"], strict=True)
    ] == summary["results"]
    assert loaded.baseline == "random"
    assert list(loaded.failures) == ["hold"]
    for result in loaded:
        gap_db = np.average(result.episodes["gap_db"], weights=result.episodes["weight"])
        assert gap_db == pytest.approx(result.mean_gap_db)


def test_results_pool_as_they_did():
    pooled = beamgym.load_results("results-2").pooled()["lookup"]
    assert pooled.mean_gap_db == pytest.approx(0.9369, abs=1e-3)
    assert pooled.mean_gap_interval_db == pytest.approx([0, 5.3312], abs=1e-3)


def test_a_results_folder_can_be_written_again_and_loses_no_row(tmp_path):
    def contents(folder):
        summary = json.loads((folder / "results.json").read_text(encoding="utf-8"))
        with (folder / "results.csv").open(encoding="utf-8-sig") as file:
            gaps_db = [row["mean_gap_db"] for row in csv.DictReader(file)]
        added = ("fitted_by", "fit_options", "online", "case", "stored_bytes")
        rows = [{name: value for name, value in row.items() if name not in added} for row in summary["results"]]
        return rows, summary["earlier_results"], gaps_db

    folder = shutil.copytree("results-2", tmp_path / "study")
    beamgym.load_results(folder).save(folder)
    assert contents(folder) == contents(STORED / "results-2")
    assert (folder / "report.html").exists()


@pytest.mark.parametrize("name", ["results-1", "results-2"])
def test_old_results_are_the_same_once_saved_in_the_present_format(name, tmp_path):
    old = beamgym.load_results(name)
    old.save(tmp_path)
    new = beamgym.load_results(tmp_path)
    assert [result.row for result in new] == [result.row for result in old]
    assert repr(new) == repr(old)
