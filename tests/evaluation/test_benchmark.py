"""The benchmark's cases, and its command on small ones."""

import re
from pathlib import Path

import numpy as np
import pytest

import beamgym
from beamgym import agents
from beamgym.cli.main import main
from beamgym.evaluation import benchmark
from beamgym.games.setting import default_options
from beamgym.registry import opened_scenario
from beamgym.report import page

PAGE = "before\n<!-- benchmark -->\nold\n<!-- end -->\nbetween\n<!-- benchmark intervals -->\n<!-- end -->\nafter\n"


@pytest.fixture
def small(monkeypatch, in_tmp):
    monkeypatch.setattr(page.plots, "figures", lambda results, looks: [])
    for name, case in benchmark.CASES.items():
        monkeypatch.setitem(benchmark.CASES, name, case | {"agents": ["random"], "more_agents": [], "episodes": 20})


def test_every_case_has_known_agents_and_options_and_an_equal_budget():
    runs = benchmark.benchmark_runs([], None, None)
    for run in runs:
        agents.make(run.agent, **run.agent_options)
        with opened_scenario(run.env) as (name, scenario):
            assert {*run.options, *run.fit_options} <= default_options(name, scenario).keys()
    assert {np.sum(run.options["probes"]) for run in runs if run.env not in ("tracking", "network")} == {12}
    assert next(run.agent_options for run in runs if run.name == "rf-cover") == {"first": "cover"}


def test_the_command_adds_an_agent_to_a_finished_benchmark_and_writes_its_table(small, capsys):
    Path("page.md").write_text(PAGE)
    Path("p.py").write_text(
        "class Still:\n def __init__(s, beam): s.beam = beam\n def act(s, o): return [s.beam] * len(o)"
    )
    command = ["benchmark", "--cases", "surveyed,streets,city", "--jobs", "1"]
    assert main(command) == 0
    first = set(Path("beamgym-benchmark/runs").glob("*.npz"))
    mine = ["--agents", "Ours=p.py:Still", "--set", "Ours.beam=3", "--baseline", "random", "--into", "page.md"]
    assert main(command + mine) == 0
    output = capsys.readouterr()
    assert len(set(Path("beamgym-benchmark/runs").glob("*.npz")) - first) == 10
    assert "minus random" in output.out

    plain, *with_intervals = Path("beamgym-benchmark/benchmark.md").read_text().strip().split("\n\n")
    assert plain in output.out
    assert Path("page.md").read_text() == PAGE.replace("old\n", f"\n{plain}\n\n").replace(
        "intervals -->\n", "intervals -->\n\n" + "\n\n".join(with_intervals) + "\n\n"
    )
    cells = [[cell.strip() for cell in line.split("|")[1:-1]] for line in plain.splitlines()]
    assert cells[0] == ["agent", "surveyed map", "unseen streets", "another city", "learned from"]
    assert [row[-1] for row in cells[3:]] == ["nothing", "not known", ""]
    assert [row[0] for row in cells[3:]] == ["`random`", "`Ours`", "exhaustive sweep"]
    results = beamgym.load_results("beamgym-benchmark")
    streets = [row.mean_gap_db for row in results if (row.agent, row.options["holdout"]) == ("random", "blocks")]
    assert cells[3][2] == f"**{sum(streets[0::2]) / 3:.2f}** / **{sum(streets[1::2]) / 3:.2f}**"


def test_a_marker_takes_the_cases_that_it_names_once_all_are_run(small, monkeypatch):
    options = {"load": [10.0, 30.0], "slots": [30]}
    monkeypatch.setitem(benchmark.CASES, "network", benchmark.CASES["network"] | {"options": options, "agents": []})
    marked = "<!-- benchmark of {} -->\nold\n<!-- end -->\n".format
    Path("page.md").write_text(marked("cell,uma") + marked("network"))
    results = beamgym.benchmark(["sweeping"], ["network"])
    results.results += beamgym.benchmark(cases=["cell"]).results
    results.write_into("page.md")
    lines = Path("page.md").read_text().removeprefix(marked("cell,uma")).splitlines()
    assert lines[2] == "| agent | network, load 10 | network, load 30 | learned from |"
    assert [line.split("|")[1].strip() for line in lines[5:7]] == ["`sweeping`", "genie"]
    Path("page.md").write_text(marked("netwrk"))
    with pytest.raises(ValueError, match="did you mean 'network'"):
        results.write_into("page.md")


def test_an_agent_that_knows_only_generated_cities_enters_any_case(small):
    results = beamgym.benchmark(["scout"], ["city"], baselines=[])
    assert not results.failures
    assert "channels, fitted earlier" in results.markdown()


def test_some_baselines_run_in_the_cases_that_have_them():
    runs = benchmark.benchmark_runs([], ["cell", "tracking"], None, ["hold", "bayes"])
    assert {(run.case, run.name) for run in runs} == {("cell", "bayes"), ("tracking", "bayes"), ("tracking", "hold")}


@pytest.mark.parametrize("none", ["none", []])
def test_without_baselines_an_agent_has_only_the_references_beside_it(small, none):
    results = beamgym.benchmark({"wide": "dft"}, ["cell"], baselines=none)
    assert {result.agent for result in results} == {"wide", "exhaustive", "egc"}


def test_in_python_an_agent_that_fails_leaves_the_baselines(small):
    results = beamgym.benchmark({"broken": lambda obs: -1, "wide": "dft"}, ["cell"])
    assert len(results.failures) == 2
    lines = results.markdown().splitlines()
    assert [line.split("|")[1].strip() for line in lines[3:5]] == ["`random`", "`wide`"]
    assert lines[5] == "| `broken` | failed / failed |  |"


def test_a_row_that_lacks_some_splits_is_failed_in_every_output(small):
    saved = beamgym.fit("lookup", "dmimo", holdout="blocks", split_seed=1, survey_size=200)
    results = beamgym.benchmark({"Ours": saved}, ["streets"], "out")
    assert [result.seeds for result in results if result.agent == "Ours"] == [[(1, 0)]] * 2
    results.against("random").save("out")
    for name in ("benchmark.md", "results.tex", "report.html"):
        lines = [line for line in Path("out", name).read_text(encoding="utf-8").splitlines() if "Ours" in line]
        rows = [line for line in lines if "not allow" not in line and "agent &#39;Ours" not in line]
        assert rows
        assert all("failed" in row and not re.search(r"\d\.\d\d", row) for row in rows), name
    assert Path("out/results.csv").read_text(encoding="utf-8").count("which the case") == 4
    for comparison in (results, beamgym.load_results("out")):
        assert re.findall(r"(?m)^Ours +\S+ +(\S+)$", repr(comparison)) == ["failed", "failed"]
        assert comparison.differences("random").empty
        with pytest.raises(ValueError, match="Ours"):
            comparison.pooled()["Ours"]


def test_a_case_takes_no_agent_that_was_fitted_on_other_terms(small):
    def fitted(agent="lookup", **options):
        return beamgym.fit(agent, "dmimo", survey_size=100, probes=4, **options)

    class Keeps:
        def fit(self, task): ...
        def act(self, obs):
            return [0] * len(obs)

    agents = {
        "fair": fitted(),
        "untrained": fitted("coarse-to-fine", site="florence"),
        "florence": fitted(site="florence"),
        "quiet": fitted(noise_db=0),
        "both": fitted(fitted(Keeps, site="florence")),
    }
    results = beamgym.benchmark(agents, ["city"])
    assert {name.split()[0] for name in results.failures} == {"florence", "quiet", "both"}
    assert "fitted with site=florence, which the case 'city' does not allow" in repr(results)
    assert re.search(r"`fair` .* survey, fitted earlier \|", results.markdown())
    results.save("out")
    assert "nothing (random, untrained); survey (fair)" in Path("out/results.tex").read_text(encoding="utf-8")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--cases street", "did you mean 'streets'"),
        ("--set noise_db=0", "options are fixed"),
        ("--agents bayes=knn", "another name"),
        ("--baseline bayse", "did you mean 'bayes'"),
        ("--baselines bayes,lokup", "did you mean 'lookup'"),
        ("--baselines hold --cases cell", "unknown baseline 'hold'"),
        ("--baselines none", "nothing to run"),
        ("--baselines none --agents bayes=knn", "another name"),
        ("--into page.md", "no place for the table"),
    ],
)
def test_mistakes_are_found_before_any_run(in_tmp, capsys, arguments, message):
    Path("page.md").write_text("mine")
    assert main(["benchmark", *arguments.split()]) == 2
    assert message in capsys.readouterr().err
    assert list(Path().iterdir()) == [Path("page.md")]
