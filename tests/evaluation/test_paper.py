"""Figures and LaTeX that go into a paper as they are."""

import re
import shutil
import subprocess
from pathlib import Path

import matplotlib
import numpy as np
import pytest

import beamgym
from beamgym.report import latex, plots, style, sweeps
from beamgym.report.section import Section

PAPER = r"""\documentclass[twocolumn]{article}\setlength{\textwidth}{516pt}\setlength{\columnsep}{12pt}
\begin{document}\input{results}\end{document}"""


def run(env, agents, options, **more):
    return beamgym.run_grid(beamgym.grid(env, agents, options, episodes=30, **more))


def drawn(figures, comparison):
    rows = [row for section in comparison.pooled().sections().values() for row in section]
    with matplotlib.rc_context(style.STYLE):
        return {plot.name: plot.figure for plot in figures(rows, style.Looks(rows))}


def curves(figure):
    return [container.lines[0].get_xydata() for container in figure.axes[0].containers]


def legend(figure):
    return [text.get_text() for text in figure.legends[0].get_texts()]


class Still:
    def __init__(self, use_reports=False):
        self.use_reports = use_reports

    def act(self, obs):
        return np.full(len(obs), int(self.use_reports))


@pytest.fixture(scope="module")
def site():
    return run("dmimo", ["random", "coarse-to-fine"], {"probes": [4]}, seeds=[0, 1])


def test_figures_have_a_columns_width_and_no_type_3_font(site, tmp_path):
    site.save(tmp_path)
    pdfs = {path.stem: path.read_bytes() for path in tmp_path.glob("figures/*.pdf")}
    names = ("cdf", "level", "net-rate", "groups", "map")  # nothing is swept
    assert set(pdfs) == {f"1-dmimo-{name}" for name in names}
    assert pdfs["1-dmimo-groups"].count(b"/FontFile2") == 1  # though "fine" has a ligature
    for pdf in pdfs.values():
        assert (b"/Type3" in pdf, b"/FontFile2" in pdf) == (False, True)
        assert re.search(rb"/MediaBox \[ 0 0 252 ", pdf)
    np.testing.assert_equal(beamgym.load_results(tmp_path).results[1].site_map, site.results[1].site_map)


def test_an_agent_keeps_its_look_and_the_map_has_streets_and_aps(site):
    figures = drawn(plots.figures, site)
    looks = [
        [(line.get_color(), line.get_marker()) for line in figures[name].legends[0].legend_handles[:3]]
        for name in ("cdf", "level", "groups")
    ]
    assert looks[0] == looks[1] == looks[2]
    assert len({marker for _, marker in looks[0]}) == 3
    assert figures["level"].axes[0].get_xlabel() == "RSRP (dBm)"
    panel = figures["map"].axes[0]
    assert (len(panel.images), len(panel.lines[0].get_xdata()), len(panel.artists)) == (1, 10, 1)


@pytest.mark.parametrize(
    ("name", "options", "more", "x"),
    [
        ("noise_db", {"noise_db": [3, 1]}, {}, [1, 3]),
        ("probes", {"probes": [[2, 2], [4, 4]]}, {}, [4, 8]),
        ("serve", {"serve": ["strongest", "chosen"]}, {}, [0, 1]),
        ("knn.neighbours", {}, {"agent_options": {"knn": {"neighbours": [1, 9]}}}, [1, 9]),
        ("fit noise_db", {"noise_db": [1]}, {"fit_options": {"noise_db": [1, 5]}}, [1, 5]),
        ("noise_db", {"noise_db": [1, 5]}, {"fit_options": {"noise_db": [1]}}, [1, 5]),
    ],
)
def test_the_gap_is_drawn_against_whatever_is_swept(bumps_db, name, options, more, x):
    comparison = run("measured", ["knn"], {"data": [bumps_db], "probes": [4]} | options, **more)
    figures = drawn(sweeps.figures, comparison)
    assert list(figures) == [name]
    places, gaps_db = curves(figures[name])[0].T
    assert places.tolist() == x
    assert sorted(gaps_db) == sorted(row.mean_gap_db for row in comparison if row.agent != "exhaustive")


def test_a_price_gives_the_gap_against_the_probes_that_were_spent():
    comparison = run("cell", {"quitter": lambda obs: 64 * obs[:64].any()}, {"stop": [True], "probe_cost_db": [0.1, 1]})
    spent = [[row.mean_probes, row.mean_gap_db] for row in comparison if row.agent == "quitter"]
    assert curves(drawn(sweeps.figures, comparison)["spent-by-probe_cost_db"])[0].tolist() == spent


def test_online_results_draw_their_learning_curve():
    comparison = run("cell", ["random"], {}, online=True, seeds=[0, 1])
    each = [row.learning_curve for row in comparison if row.agent == "random"]
    line = drawn(plots.figures, comparison)["learning"].axes[0].lines[0]
    np.testing.assert_allclose(line.get_xydata(), np.mean(each, axis=0))


def test_the_net_rate_pays_for_each_probe_and_each_report(site):
    lines = drawn(plots.figures, site)["net-rate"].axes[0].lines
    random, _, exhaustive = site.pooled().sections()["dmimo"]
    for row, line, symbols in [(random, lines[0], 4 + 4 * 56), (exhaustive, lines[2], 320 + 56)]:
        times_ms, rates = line.get_xydata().T
        np.testing.assert_allclose(rates, row.rate_bps_hz * np.maximum(1 - symbols / 112 / times_ms, 0))
    assert site.table["net_rate_10ms_bps_hz"][0] == site.results[0].net_rate(10)[10]
    with pytest.raises(ValueError, match="coherence_ms"):
        random.net_rate([10, 0])


def test_an_episode_that_stops_early_pays_for_its_own_probes():
    def quitter(obs):
        return 64 if obs[0] > np.float32(0.25 + 40 / 32) else int(np.count_nonzero(obs[:64]))

    result = beamgym.evaluate(quitter, "cell", stop=True, probes=8, episodes=100)
    episodes = result.episodes
    is_quick = episodes["probes_made"] == 1
    assert set(episodes["probes_made"]) == {1, 8}
    expected = np.average(episodes["rate_bps_hz"] * is_quick * 0.75, weights=episodes["weight"])
    assert result.net_rate(4, probe_us=600, round_us=400) == {4: pytest.approx(expected)}


def test_a_moving_user_has_a_net_rate_only_at_its_own_period():
    result = beamgym.evaluate("random", "tracking", probes=[4], period_ms=20, slots=3, episodes=2)
    assert result.net_rate() == {20: pytest.approx(result.rate_bps_hz * (1 - 60 / 112 / 20))}
    with pytest.raises(ValueError, match="set period_ms"):
        result.net_rate(10)


def test_old_results_have_a_net_rate_if_they_have_a_rate_and_no_size():
    for folder in ("results-1", "results-2"):
        for result in beamgym.load_results(Path(__file__).parents[1] / "stored" / folder):
            assert result.net_rate(160, 0, 0).get(160) == pytest.approx(result.rate_bps_hz)
            assert result.stored_bytes is None


def test_a_noise_figure_is_drawn_as_the_median_snr_of_the_best_beam():
    comparison = run("dmimo", ["random"], {"noise_figure_db": [10, 45], "probes": [4]})
    figure = drawn(sweeps.figures, comparison)["noise_figure_db"]
    episodes = comparison.results[0].episodes.sort_values("best_db")
    best_dbm = episodes["best_db"][episodes["weight"].cumsum() >= episodes["weight"].sum() / 2].iloc[0]
    for curve in curves(figure):
        np.testing.assert_allclose(curve[:, 0], [best_dbm + 123 - 45, best_dbm + 123 - 10], atol=1e-3)
    assert figure.axes[0].get_xlabel() == "median SNR of the best beam (dB)"


def test_legends_are_in_words(bumps_db):
    options = {"data": [bumps_db], "probes": [2, 4]}
    agents = {"Ours": Still, "random": "random"}
    own = run("measured", agents, options, agent_options={"Ours": {"use_reports": [True, False]}})
    figures = drawn(sweeps.figures, own)
    assert legend(figures["probes"]) == [
        "Ours, use reports: on",
        "Ours, use reports: off",
        "random",
        "exhaustive sweep",
    ]
    axes = figures["Ours.use_reports"].axes[0]
    assert (axes.get_xlabel(), axes.get_xticklabels()[0].get_text()) == ("use reports of Ours", "on")
    assert "Ours, use reports: off (4)" in legend(drawn(plots.figures, own)["cdf"])
    shared = drawn(sweeps.figures, run("measured", agents, options | {"noise_db": [0, 2.5]}))
    assert legend(shared["probes"]) == ["Ours", "random", "exhaustive sweep", "noise: 0 dB", "noise: 2.5 dB"]


def test_an_agent_that_was_fitted_earlier_has_a_line_of_its_own(bumps_db):
    agents = {"earlier": beamgym.fit("knn", "measured", data=bumps_db, probes=4, noise_db=5), "knn": "knn"}
    comparison = run("measured", agents, {"data": [bumps_db], "probes": [4], "bias_db": [0, 1]})
    labels = legend(drawn(sweeps.figures, comparison)["bias_db"])
    assert labels[-2:] == ["training bias: 0 dB, training noise: 5 dB", "trained as tested"]


def test_one_round_is_drawn_apart_from_a_report_after_each_probe(bumps_db):
    comparison = run("measured", ["random"], {"data": [bumps_db], "probes": [4, [4]]})
    assert legend(drawn(plots.figures, comparison)["cdf"])[:2] == ["random", "random (4 at once)"]


def test_the_latex_groups_its_rows_by_schedule(bumps_db):
    options = {"data": [bumps_db], "probes": [4, [2, 2]]}
    runs = [each for agent in ("random", "knn") for each in beamgym.grid("measured", [agent], options, episodes=10)]
    [section] = beamgym.run_grid(runs).sections().items()
    figures, costs, _ = latex.as_latex(Section(*section)).split(r"\end{table}")
    firsts = [re.findall(r"(?m)(?:emph\{|^)(\w[\w +]*?)(?: &|\})", table) for table in (figures, costs)]
    agents = ["4 probes in rounds of 2+2", "random", "knn", "4 probes with a report after each", "random", "knn"]
    assert firsts == [
        ["agent", *agents, f"{bumps_db.shape[1]} probes in one round", "exhaustive sweep"],
        ["agent", *agents],
    ]
    assert r"decision ($\mu$s) & stored (kB)" in costs


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="TeX is not installed")
def test_the_latex_compiles_and_fits_a_column(tmp_path):
    agents = {"coarse-to-fine": "coarse-to-fine", "[*a] 5% & $_#{\\^~<": "dft", "methods/mine.py:Net": "random"}
    plain = run("cell", agents, {"probes": [[16, 16], 2]}).sections()
    priced = run("cell", agents, {"stop": [True], "probe_cost_db": [1]}).sections()
    sections = [Section(*each, baseline=name) for each in (plain | priced).items() for name in (None, "coarse-to-fine")]
    tables = map(latex.as_latex, sections)
    (tmp_path / "results.tex").write_text("\n".join(tables))
    (tmp_path / "paper.tex").write_text(PAPER)
    done = subprocess.run(
        ["pdflatex", "-interaction=nonstopmode", "paper"], cwd=tmp_path, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout
    assert "Overfull \\hbox" not in done.stdout


def test_an_agent_that_came_fitted_keeps_its_plain_name_in_a_legend():
    rows = beamgym.compare(["random", "scout"], "dmimo", probes=[4, 4], episodes=20).results
    with matplotlib.rc_context(style.STYLE):
        (legend,) = next(plots.figures(rows, style.Looks(rows))).figure.legends
    assert [text.get_text() for text in legend.get_texts()] == ["random", "scout", "exhaustive sweep"]
