"""The layout of the package, and the code in its docs and scripts."""

import annotationlib
import ast
import doctest
import graphlib
import inspect
import os
import pydoc
import re
import runpy
import subprocess
import sys
import time
import tomllib
from importlib import import_module
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest

import beamgym
from beamgym import compiled

ROOT = Path(__file__).parents[1]
TOUR = ROOT / "tests" / "kernel_tour.py"
PAGES = sorted(str(path.relative_to(ROOT)) for path in (*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md")))
LAYERS = [
    "radio",
    "files",
    "sites",
    "tables",
    "scenarios",
    "games",
    "envs",
    "task",
    "agents",
    "report",
    "evaluation",
    "cli",
]
SOURCES = {
    path: ("beamgym", *path.relative_to(ROOT).with_suffix("").parts[folder == "beamgym" :])
    for folder in ("beamgym", "agents")
    for path in sorted((ROOT / folder).rglob("*.py"))
    if not path.is_relative_to(ROOT / "beamgym" / "agents")
}
MODULES = {path: ".".join(parts).removesuffix(".__init__") for path, parts in SOURCES.items()}


def imports_of(path):
    """Those within functions too, but not those for type checkers alone."""
    found = set()
    module = ast.parse(path.read_text(encoding="utf-8"))
    module.body = [node for node in module.body if not ast.unparse(node).startswith("if TYPE_CHECKING")]
    for node in ast.walk(module):
        if isinstance(node, ast.ImportFrom):
            names = [f"{node.module}.{alias.name}" for alias in node.names]
            found |= {name if name in MODULES.values() else node.module for name in names}
        elif isinstance(node, ast.Import):
            found |= {alias.name for alias in node.names}
    return found & set(MODULES.values())


def test_imports_point_one_way_and_form_no_circle():
    graph = {name: imports_of(path) for path, name in MODULES.items()}
    graphlib.TopologicalSorter(graph).prepare()

    def height(module):
        layer = module.split(".")[1]
        return LAYERS.index(layer) if layer in LAYERS else -1

    for module, imported in graph.items():
        if module not in ("beamgym", "beamgym.__main__"):
            assert all(height(each) <= height(module) for each in imported), module


def test_few_files_but_its_own_know_a_scenarios_name():
    for path, parts in SOURCES.items():
        constants = {
            n.value for n in ast.walk(ast.parse(path.read_text(encoding="utf-8"))) if isinstance(n, ast.Constant)
        }
        if (
            parts[-1] not in ("registry", "lineups", "kinds", "migrations") and parts[1] != "files"
        ):  # MATLAB has cells too
            assert not constants & {*beamgym.ENV_IDS, *beamgym.ENV_IDS.values()} - {parts[-1]}, path


def test_every_package_is_listed():
    listed = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["setuptools"]["packages"]
    assert sorted(listed) == sorted({".".join(parts[:-1]) for parts in SOURCES.values()})


def test_a_cached_kernel_follows_its_helper_in_another_file(tmp_path):
    (tmp_path / "caller.py").write_text(
        "from beamgym.compiled import kernel\nfrom helper import h\n@kernel\ndef f(): return h()\nprint(f())"
    )
    for value in (1, 22):
        (tmp_path / "helper.py").write_text(f"from beamgym.compiled import inlined\n@inlined\ndef h(): return {value}")
        assert subprocess.check_output([sys.executable, "caller.py"], cwd=tmp_path, text=True).strip() == str(value)


@pytest.mark.parametrize("constant", ["{}", "(0, {})", "np.array([0, {}])"])
def test_a_cached_kernel_follows_an_imported_constant(tmp_path, constant):
    used = "K" if constant == "{}" else "K[1]"
    (tmp_path / "caller.py").write_text(
        f"from beamgym.compiled import kernel\nfrom helper import K\n@kernel\ndef f(): return {used}\nprint(f())"
    )
    for value in (1, 22):
        (tmp_path / "helper.py").write_text(f"import numpy as np\nK = {constant.format(value)}")
        assert subprocess.check_output([sys.executable, "caller.py"], cwd=tmp_path, text=True).strip() == str(value)


def test_threads_keep_the_order_and_may_be_nested():
    def row(i):
        return compiled.threaded(lambda j: time.sleep(0.001) or 10 * i + j, range(10))

    assert compiled.threaded(row, range(6)) == np.arange(60).reshape(6, 10).tolist()


@pytest.mark.parametrize("failing", [0, 1, 5])
def test_an_error_in_any_thread_is_raised_and_stops_the_others(failing):
    begun = []
    with pytest.raises(ZeroDivisionError):
        compiled.threaded(lambda i: begun.append(i) or time.sleep(0.005) or 1 / (i - failing), range(1000))
    assert len(begun) < 500


def test_kernels_work_where_no_cache_can_be_written(monkeypatch):
    def refuse(self):
        raise RuntimeError("no locator available")

    monkeypatch.setattr("numba.core.dispatcher.Dispatcher.enable_caching", refuse)
    assert compiled.kernel(lambda x: x + 1)(1) == 2


@pytest.fixture(scope="module")
def interpreted_tour(tmp_path_factory):
    path = tmp_path_factory.mktemp("tour") / "plain.npz"
    subprocess.run([sys.executable, TOUR, path], check=True, env={**os.environ, "NUMBA_DISABLE_JIT": "1"})
    with np.load(path) as plain:
        return dict(plain)


@pytest.mark.xdist_group("tour")
def test_kernels_give_the_same_results_when_interpreted(interpreted_tour):
    """Compiled code does not check its indices. Python does."""
    for name, values in runpy.run_path(str(TOUR))["tour"]().items():
        np.testing.assert_allclose(values, interpreted_tour[name], atol=0.02, err_msg=name)


@pytest.mark.xdist_group("tour")
def test_the_tour_runs_every_kernel(interpreted_tour):
    kernels = set()
    for path in SOURCES:
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            if isinstance(node, ast.FunctionDef) and any(map(compiles, node.decorator_list)):
                kernels.add(f"{path.resolve()}:{node.name}")
    assert kernels
    missed = kernels - set(interpreted_tour["called"])
    assert not missed, f"add to {TOUR.name} something that runs {sorted(missed)}"


def compiles(decorator):
    name = ast.unparse(decorator).partition("(")[0].rpartition(".")[2]
    return name.endswith("jit") or inspect.isfunction(vars(compiled).get(name))


def code_of(page):
    return re.findall(r"```python\n(.*?)```", page.read_text(encoding="utf-8"), re.DOTALL)


@pytest.mark.parametrize("page", [page for page in PAGES if code_of(ROOT / page)])
@pytest.mark.filterwarnings("ignore:::torch.*", "ignore:::tensordict.*", "ignore:Implicitly cleaning up")
def test_the_docs_run(page, in_tmp, own_registry, monkeypatch):
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(in_tmp))
    names = {}
    for code in code_of(ROOT / page):
        exec(code, names)


@pytest.mark.parametrize("page", PAGES)
def test_the_links_of_a_page_lead_somewhere(page):
    path = ROOT / page
    for link in re.findall(r"\]\((?!http)([^)\s]+)\)", path.read_text(encoding="utf-8")):
        file, _, anchor = link.partition("#")
        target = path.parent / file if file else path
        assert target.exists(), link
        if anchor:
            headings = re.findall(r"(?m)^#+ (.*)", target.read_text(encoding="utf-8"))
            assert anchor in [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings], link


def public_objects():
    found = {name: getattr(beamgym, name) for name in beamgym.__all__}
    found |= {f"agents.{name}": getattr(beamgym.agents, name) for name in beamgym.agents.__all__}
    return {name: value for name, value in found.items() if callable(value)}


@pytest.mark.parametrize("name", public_objects())
def test_a_public_name_explains_its_arguments_and_has_an_example(name):
    value = public_objects()[name]
    text = inspect.getdoc(value)
    assert ">>>" in text
    if (
        inspect.isfunction(value)
        and annotationlib.get_annotations(value, format=annotationlib.Format.STRING)["return"] != "None"
    ):
        assert "Returns:" in text
    if name not in ("Agent", "AgentError", "Scenario", "Game"):
        assert [each for each in inspect.signature(value).parameters if not re.search(rf"\b{each}\b", text)] == []
    assert name.rpartition(".")[2] in dir(beamgym.agents if "." in name else beamgym)


@pytest.mark.parametrize(
    "module", [name for path, name in MODULES.items() if ">>>" in path.read_text(encoding="utf-8")]
)
def test_the_docstrings_examples_give_what_they_show(module, in_tmp, own_registry):
    outcome = doctest.testmod(import_module(module), extraglobs={"beamgym": beamgym, "gym": gym, "np": np})
    assert outcome.attempted
    assert not outcome.failed


def test_help_shows_what_there_is():
    text = pydoc.render_doc(beamgym)
    assert all(name in text for name in beamgym.__all__)
    result = beamgym.evaluate("random", "cell", episodes=10)
    assert {"mean_gap_db", "episodes", "minority_rate_bps_hz", *result.row} <= set(dir(result))
    manuals = [pydoc.render_doc(gym.make(beamgym.ENV_IDS[name]).unwrapped) for name in ("dmimo", "cell", "tracking")]
    for option, manual in zip(("rare-beam", "spread_deg", "speed_kmh"), manuals, strict=True):
        assert [option in each for each in manuals] == [each is manual for each in manuals]
        assert all(heading in manual for heading in ("Actions:", "Observations:", "Rewards:", "noise_db"))


def test_the_evaluator_and_the_report_name_no_figure_of_a_game():
    for path, parts in SOURCES.items():
        if parts[1] in ("evaluation", "report", "cli") and parts[-1] != "migrations":
            tree = ast.parse(path.read_text(encoding="utf-8"))
            for node in ast.walk(tree):
                if isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant):
                    node.value.value = ""  # a docstring
            assert not re.search("gap|exhaustive(?! search)", ast.unparse(tree)), path
