"""Seeds pooled into one row, and paired differences."""

import json
import re

import numpy as np
import pytest

import beamgym


@pytest.fixture(scope="module")
def study(bumps_db):
    options = {"data": [bumps_db], "probes": [4, 8, [4, 4]]}
    return beamgym.run_grid(beamgym.grid("measured", ["random", "knn"], options, seeds=[0, 1, 2], episodes=60))


def test_tables_pool_the_seeds_and_the_results_keep_every_run(study, tmp_path):
    assert (len(study.results), len(study.table), len(study.pooled().results)) == (21, 21, 7)
    assert repr(study).count("\nknn") == 3
    for row in study.pooled():
        runs = [run for run in study if (run.agent, run.schedule) == (row.agent, row.schedule)]
        assert row.mean_gap_db == pytest.approx(np.mean([run.mean_gap_db for run in runs]))
        assert row.mean_gap_db == pytest.approx(np.average(row.episodes["gap_db"], weights=row.episodes["weight"]))
        assert row.top1 == pytest.approx(np.mean([run.top1 for run in runs]))
        assert (row.episode_count, row.seeds) == (180, [(0, 0), (0, 1), (0, 2)])
    study.against("random").save(tmp_path)
    assert len(json.loads((tmp_path / "results.json").read_text())["results"]) == 21
    assert repr(beamgym.load_results(tmp_path)) == repr(study.against("random"))
    assert "minus random" in (tmp_path / "report.html").read_text(encoding="utf-8")
    assert "difference (dB)" in (tmp_path / "results.tex").read_text(encoding="utf-8")


def test_differences_are_at_equal_budgets_only(study):
    differences = study.differences("random")
    assert differences[["agent", "schedule", "baseline_schedule", "runs"]].to_numpy().tolist() == [
        ["knn", schedule, schedule, 3] for schedule in ("4", "8", "4+4")
    ]
    gaps_db = {(row.agent, row.schedule): row.mean_gap_db for row in study.pooled()}
    for row in differences.itertuples():
        assert row.difference_db == pytest.approx(gaps_db["knn", row.schedule] - gaps_db["random", row.schedule])
        assert f"{row.difference_db:+.2f} ({row.low_db:+.2f} to {row.high_db:+.2f})" in repr(study.against("random"))
    assert len(study.differences("exhaustive")) == 6
    with pytest.raises(ValueError, match="did you mean 'random'"):
        study.against("rando")


def test_with_prices_the_difference_is_in_the_score():
    quitter = {"quitter": lambda obs: 64 if obs[:64].any() else 0, "random": "random"}
    comparison = beamgym.compare(quitter, "cell", probes=8, stop=True, probe_cost_db=5, episodes=200)
    row = comparison.differences("random").iloc[0]
    assert (comparison["quitter"].mean_probes, comparison["random"].mean_probes) == (1, 8)
    assert row.difference_db == pytest.approx(comparison["quitter"].score_db - comparison["random"].score_db)
    assert row.low_db < row.difference_db < row.high_db < -30


def test_splits_are_pooled_and_other_settings_are_not(bumps_db):
    options = {"data": [bumps_db], "split_seed": [0, 1], "noise_db": [0.5, 2], "probes": [2]}
    pooled = beamgym.run_grid(beamgym.grid("measured", ["random"], options, episodes=30)).pooled()
    assert [row.seeds for row in pooled] == [[(0, 0), (1, 0)]] * 4
    assert [title.endswith("split_seed=0,1") for title in pooled.sections()] == [True, True]


def test_a_repeated_seed_and_other_options_are_kept_apart(bumps_db):
    def runs(neighbours, seeds):
        options = {"agent_options": {"Ours": {"neighbours": [neighbours]}}, "seeds": seeds, "episodes": 30}
        return beamgym.grid("measured", {"Ours": "knn"}, {"data": [bumps_db], "probes": [4]}, **options)

    results = beamgym.run_grid(runs(1, [0]) + runs(9, [1])).results
    pooled = beamgym.Comparison(results + results).pooled()
    assert [len(row.seeds) for row in pooled if row.agent == "Ours"] == [1] * 4


def test_a_pool_of_which_a_seed_failed_has_no_figure():
    class Unlucky:
        def fit(self, task):
            assert task.seed or task.probes == 2

        def act(self, obs):
            return np.zeros(len(obs), int)

    study = beamgym.run_grid(beamgym.grid("cell", [Unlucky], {"probes": [1, 2]}, seeds=[0, 1, 2], episodes=20))
    assert study.pooled()["Unlucky"].schedule == "2"
    assert re.search(r"(?m)^Unlucky +1 +failed$", repr(study))
    assert "<td>failed</td>" in study._repr_html_()


def test_rows_of_other_splits_do_not_share_a_table(bumps_db):
    def runs(agent, splits):
        return beamgym.grid("measured", [agent], {"data": [bumps_db], "split_seed": splits}, episodes=20)

    sections = beamgym.run_grid(runs("random", [0, 1]) + runs("knn", [1])).pooled().sections()
    agents = {title.split()[-1]: [row.agent for row in rows] for title, rows in sections.items()}
    assert agents["split_seed=0,1"] == ["random", "exhaustive"]


def test_a_saved_agent_is_pooled_over_the_seeds_of_its_episodes():
    runs = beamgym.grid("cell", {"fitted": beamgym.fit("dft", "cell")}, seeds=[0, 1], episodes=20)
    assert len(beamgym.run_grid(runs).pooled()["fitted"].seeds) == 2
