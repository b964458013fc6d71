"""Imports `file.py:name` and `module:name` afresh and apart from each other, and reads what users' code takes."""

import importlib
import inspect
import site
import sys
import sysconfig
import threading
import types
from annotationlib import Format
from collections.abc import Callable, Iterator, Mapping
from contextlib import chdir, contextmanager
from importlib.machinery import ModuleSpec, SourceFileLoader
from importlib.util import module_from_spec
from pathlib import Path
from typing import Any

from beamgym import checks

_LIBRARY_FOLDERS = (sysconfig.get_path("stdlib"), *site.getsitepackages(), site.getusersitepackages())
_ONE_AT_A_TIME = threading.RLock()  # what it changes belongs to the whole process


@contextmanager
def imported(spec: str) -> Iterator[Any]:
    """Yield the named object. Within the block, imports look beside its file first, as they would for a script.

    Its modules are forgotten afterwards, so the next import sees edits, and another folder's modules of the same names.
    """
    where, attribute = spec.rsplit(":", 1)
    path = Path(where).expanduser().resolve()
    is_file = where.endswith(".py")
    if is_file and not path.is_file():
        raise ValueError(f"there is no file {where}: check the path")
    with _ONE_AT_A_TIME, _as_script(path.parent if is_file else Path.cwd(), where):
        try:
            module = _run_file(path) if is_file else importlib.import_module(where)
        except SystemExit as error:
            raise ValueError(
                f'{where} exits when it is imported ({error!r}): put that code under if __name__ == "__main__"'
            ) from error
        checks.known(f"name in {where}", [attribute], [name for name in vars(module) if not name.startswith("__")])
        yield getattr(module, attribute)


def parameters(function: Callable[..., object]) -> Mapping[str, inspect.Parameter]:
    """Those of a function or a class, whose annotations may name what is imported for type checkers alone."""
    return inspect.signature(function, annotation_format=Format.FORWARDREF).parameters


def _run_file(path: Path) -> types.ModuleType:
    loader = SourceFileLoader("beamgym_user_file", str(path))  # tracebacks ask a module's loader for its source
    module = module_from_spec(ModuleSpec(loader.name, loader))
    sys.modules[loader.name] = module
    module.__file__ = str(path)
    exec(compile(path.read_bytes(), path, "exec"), vars(module))  # the loader itself might run stale bytecode
    return module


@contextmanager
def _as_script(folder: Path, name: str) -> Iterator[None]:
    beside = {entry.stem for entry in folder.iterdir()} | {name.partition(".")[0]}
    hidden = {module: sys.modules.pop(module) for module in _users_modules() if module.partition(".")[0] in beside}
    present = set(sys.modules)
    usual_path = sys.path[:]
    usual_arguments = sys.argv
    usual_bytecode_rule = sys.dont_write_bytecode
    sys.path.insert(0, str(folder))
    sys.argv = [name]
    # Python trusts bytecode whose source has the same size and second, so none is written.
    sys.dont_write_bytecode = True
    importlib.invalidate_caches()
    try:
        with chdir(Path.cwd()):
            yield
    finally:
        sys.path[:] = usual_path
        sys.argv = usual_arguments
        sys.dont_write_bytecode = usual_bytecode_rule
        for module in _users_modules() - present:
            del sys.modules[module]
        sys.modules.update(hidden)


def _users_modules() -> set[str]:
    """The modules of the packages that are not installed libraries, and have no compiled part: those load only once."""
    packages: dict[str, list[str]] = {}
    fixed = {"beamgym", "__main__", "__mp_main__", *sys.stdlib_module_names}
    for name, module in list(sys.modules.items()):
        package = name.partition(".")[0]
        names = getattr(module, "__dict__", {})  # `sys.modules` may hold anything, and asking a lazy module loads it
        file = names.get("__file__")
        packages.setdefault(package, []).append(name)
        is_folder = file is None and "__path__" in names
        if not is_folder and (not str(file).endswith(".py") or str(file).startswith(_LIBRARY_FOLDERS)):
            fixed.add(package)
    return {name for package, members in packages.items() if package not in fixed for name in members}
