"""A second game goes through the evaluator, the statistics and the report with no change to them."""

import csv
import re
from types import MappingProxyType

import numpy as np
import pytest

import beamgym
from beamgym.games.kind import Kind, Played
from beamgym.games.kinds import KINDS
from beamgym.games.scoring import Budget, Metric, Scoring
from beamgym.report import plots, style


class RateScoring(Scoring):
    metric = Metric("throughput", "", "bit/s/Hz", "a user's throughput", lower_is_better=False, largest_drawn=30)
    glossary = "The genie knows each user's best beam."
    references = MappingProxyType({"genie": "a genie"})
    moves = "beam"


class Guess(Kind):
    """Name a beam without any probe, and get its rate."""

    scoring = RateScoring()

    def draws_users(self, game):
        return True

    def episode_count(self, game, asked):
        return asked or 60

    def play(self, table, game, episodes, name, agent, online):
        return self.played(table, episodes, agent.act(np.zeros((len(episodes.keys), 0))))

    def play_reference(self, table, game, episodes, name):
        return self.played(table, episodes, table.best_beam[episodes.users])

    def played(self, table, episodes, beams):
        users = episodes.users
        records = {
            "episode": np.arange(len(users)),
            "key": episodes.keys,
            "weight": episodes.weights,
            "block": table.blocks[users],
            "groups": np.column_stack([members[users] for members in table.groups.values()]),
            "position": table.positions_m[users],
            "beam": beams,
            "throughput": np.log2(1 + 10 ** (table.sweeps_db[users, beams].astype(float) / 10)),
        }
        return Played(records, list(table.groups), Budget(), {}, (0.0, 10.0), [])


class Hall:
    def __init__(self, power_db=0):
        self.power_db = power_db

    def table(self, split_seed):
        is_near = np.arange(400) % 2 == 0
        sweeps_db = self.power_db + np.where(is_near[:, None], [20, 10], [0, 5])
        groups = np.where(is_near, "near", "far")
        return beamgym.SweepTable.from_sweeps(sweeps_db, groups=groups, positions_m=np.arange(800).reshape(-1, 2))


class Always:
    def __init__(self, beam=0):
        self.beam = beam

    def act(self, obs):
        return np.full(len(obs), self.beam)


def rate(snr_db):
    return np.log2(1 + 10 ** (snr_db / 10))


@pytest.fixture
def hall(own_registry, monkeypatch):
    monkeypatch.setitem(KINDS, "guess", Guess())
    return beamgym.register("hall", Hall, game="guess")


def test_its_metric_gets_the_statistics_and_the_report(hall, tmp_path):
    runs = beamgym.grid(hall, {"first": Always(0), "second": Always(1)}, {"power_db": [0, 6]}, seeds=[0, 1])
    beamgym.run_grid(runs).against("first").save(tmp_path)
    study = beamgym.load_results(tmp_path)
    first, second, genie = study.pooled().sections()["hall"]
    assert first.mean_throughput == pytest.approx((rate(20) + rate(0)) / 2)
    assert genie.mean_throughput == pytest.approx((rate(20) + rate(5)) / 2)
    assert (first.worst_group, first.throughput_percentiles["5"]) == ("far", rate(0))
    assert study.differences("first")["difference"][0] == pytest.approx(second.mean_throughput - first.mean_throughput)
    with (tmp_path / "results.csv").open(encoding="utf-8-sig") as file:
        assert float(next(csv.DictReader(file))["throughput_p5"]) == rate(0)
    figures = {path.stem for path in tmp_path.glob("figures/*.pdf")}
    assert {"0-hall-power_db", "1-hall-cdf", "1-hall-groups", "1-hall-map"} <= figures
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert "Positive is better" in page
    for text in (
        repr(study),
        (tmp_path / "results.tex").read_text(),
        re.sub(r"(?s)base64,[^>]*|<style>.*</style>", "", page),
    ):
        assert "throughput" in text
        assert "gap" not in text


def test_a_gain_is_drawn_on_a_linear_scale_from_0(hall):
    rows = beamgym.run_grid(beamgym.grid(hall, {"first": Always(0)}, {"power_db": [-10]})).results
    drawn = {plot.name: plot for plot in plots.figures(rows, style.Looks(rows))}
    axes = drawn["groups"].figure.axes[0]
    assert (axes.get_yscale(), axes.get_ylim()[0]) == ("linear", 0)
    assert drawn["map"].figure.axes[0].collections[0].norm(rate(10) / 2) == pytest.approx(0.5)
    assert not any("probes" in plot.caption for plot in drawn.values())
