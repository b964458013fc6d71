"""Figures and LaTeX that go into a paper as they are."""

import re
import shutil
import subprocess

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


@pytest.fixture(scope="module")
def site():
    return run("dmimo", ["random", "coarse-to-fine"], {"probes": [4]}, seeds=[0, 1])


def test_figures_have_a_columns_width_and_no_type_3_font(site, tmp_path):
    site.save(tmp_path)
    pdfs = {path.stem: path.read_bytes() for path in tmp_path.glob("figures/*.pdf")}
    assert set(pdfs) == {f"1-dmimo-{name}" for name in ("cdf", "level", "groups", "map")}  # nothing is swept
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
