"""The layout of the package, and the code in its docs and scripts."""

import ast
import importlib.util
import os
import re
import runpy
import subprocess
import sys
import tomllib
from pathlib import Path

import numpy as np
import pytest

from beamgym import compiled

ROOT = Path(__file__).parents[1]
LAYERS = ["radio", "scenarios", "envs", "task", "agents", "evaluation", "cli"]
SOURCES = {
    path: ("beamgym", *path.relative_to(ROOT).with_suffix("").parts[folder == "beamgym" :])
    for folder in ("beamgym", "agents")
    for path in (ROOT / folder).rglob("*.py")
    if not path.is_relative_to(ROOT / "beamgym" / "agents")
}


def test_imports_point_one_way():
    for path, (_, layer, *_) in SOURCES.items():
        if layer.startswith("__"):
            continue
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            if isinstance(node, ast.ImportFrom | ast.Import):
                for alias in node.names:
                    package, target, *_ = f"{getattr(node, 'module', '')}.{alias.name}.".lstrip(".").split(".")
                    if package == "beamgym" and target in LAYERS:
                        assert layer in LAYERS[LAYERS.index(target) :], f"{path} imports {target}"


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


def test_kernels_work_where_no_cache_can_be_written(monkeypatch):
    def refuse(self):
        raise RuntimeError("no locator available")

    monkeypatch.setattr("numba.core.dispatcher.Dispatcher.enable_caching", refuse)
    assert compiled.kernel(lambda x: x + 1)(1) == 2


def test_kernels_give_the_same_results_when_interpreted(tmp_path):
    """Compiled code does not check its indices. Python does."""
    program = str(ROOT / "tests" / "kernel_tour.py")
    subprocess.run(
        [sys.executable, program, tmp_path / "plain.npz"], check=True, env={**os.environ, "NUMBA_DISABLE_JIT": "1"}
    )
    with np.load(tmp_path / "plain.npz") as plain:
        for name, values in runpy.run_path(program)["tour"]().items():
            np.testing.assert_allclose(values, plain[name], atol=0.02, err_msg=name)


@pytest.mark.parametrize(
    "page", [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))], ids=lambda path: path.name
)
def test_the_docs_run_and_their_links_lead_somewhere(page, in_tmp):
    text, names = page.read_text(encoding="utf-8"), {}
    for target in re.findall(r"\]\((?!http|#)([^)#]+)", text):
        assert (page.parent / target).exists(), target
    for code in re.findall(r"```python\n(.*?)```", text, re.DOTALL):
        if "from ray" not in code or importlib.util.find_spec("ray"):
            exec(code, names)


@pytest.mark.parametrize(
    ("name", "arguments"),
    [
        ("custom_agent", {"episodes": 50, "survey_size": 1000}),
        ("custom_imputer", {"episodes": 100}),
        ("custom_codebook", {"episodes": 200}),
        ("sb3_agent", {"steps": 1, "episodes": 10}),
        ("torch_policy", {"updates": 2, "episodes": 10}),
        ("step_loop", {"episodes": 20}),
    ],
)
def test_the_examples_run(name, arguments):
    path = ROOT / "scripts" / "examples" / f"{name}.py"
    assert len(path.read_text().splitlines()) < 60
    outcome = runpy.run_path(str(path))["main"](**arguments)
    if name == "step_loop":
        assert 5 < outcome < 40
    else:
        own, baseline, *_ = outcome
        assert not outcome.failures
        assert own.mean_gap_db < (baseline.mean_gap_db if name.startswith("custom") else 60)


@pytest.mark.parametrize(
    ("name", "arguments", "rows"),
    [
        ("curves", "--agents random --probes 4,8 --episodes 10 --jobs 1", 2),
        ("reproduce_dmimo", "--agents rf --episodes 10 --survey-size 30", 6),
        ("reproduce_codebooks", "--seeds 1 --sizes 8 --survey-size 100 --episodes 10 --jobs 1", 32),
    ],
)
def test_the_reproductions_run(name, arguments, rows, in_tmp):
    assert len(runpy.run_path(str(ROOT / "scripts" / f"{name}.py"))["main"](arguments.split())) == rows
    assert list(in_tmp.rglob("*.png"))
