"""What the subcommands share: their text formats, and the progress bar."""

import functools
import glob
import json
import re
import sys
import tempfile
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from beamgym import storage

if TYPE_CHECKING:
    from rich.progress import Progress

SEED = click.IntRange(0, 2**32 - 1)
set_option = click.option(
    "--set",
    "assignments",
    multiple=True,
    metavar="NAME=VALUE",
    help="An option of the environment, or AGENT.NAME=VALUE for an agent's. Values are JSON or plain text.",
)
AGENTS_HELP = "Built-in names, FILE.npz, module:name or file.py:name; NAME=... names one."
_WORDS = {"True": True, "False": False, "None": None}


def grid_options(folder: str) -> Callable[[Any], Any]:
    """The options of the commands that run a grid."""
    options = [
        click.option("--baseline", metavar="AGENT", help="Show paired differences to this agent, at equal budgets."),
        click.option("--cluster", metavar="ADDRESS", help="Run on the Dask scheduler at this address."),
        click.option("--resume", is_flag=True, help="Reuse the saved runs of your own code too: nothing has changed."),
        click.option(
            "--out",
            type=click.Path(file_okay=False, path_type=Path),
            default=folder,
            show_default=True,
            help="The folder for results and the report.",
        ),
    ]
    return lambda command: functools.reduce(lambda wrapped, option: option(wrapped), reversed(options), command)


def schedule(text: str) -> int | list[int]:
    """`8` is eight probes reported at once, `16+16` is two rounds, and `16+` is one."""
    if not re.fullmatch(r"\d+(\+\d+)*\+?", text := text.replace(" ", "")):
        raise ValueError(f"cannot read the probes {text!r}: write 8 for a report after each, or 16+16 for two rounds")
    return [int(size) for size in text.split("+") if size] if "+" in text else int(text)


def listed(text: str) -> list[str]:
    return list(dict.fromkeys(part.strip() for part in text.split(",")))


def values_by_name(assignments: Iterable[str]) -> dict[str, list[Any]]:
    values: dict[str, list[Any]] = {}
    for assignment in assignments:
        name, equals, text = assignment.partition("=")
        if not equals:
            raise ValueError(f"cannot read {assignment!r}: write NAME=VALUE")
        try:
            value = json.loads(text)
        except ValueError:
            value = schedule(text) if name == "probes" else _WORDS.get(text, text)
        values.setdefault(name.strip(), []).append(value)
    return values


def named_agents(text: str) -> dict[str, str]:
    """`Ours=method.py:Net,bayes` as each agent by its name. A path may hold "=" too, so a file that exists is one."""
    named: dict[str, str] = {}
    for entry in listed(text):
        name, equals, agent = entry.partition("=")
        if not equals or Path(entry.rsplit(":", 1)[0]).exists():
            name = agent = entry
        if named.setdefault(name, agent) != agent:
            raise ValueError(f"two agents are named {name!r}: give each a name of its own")
    return named


def owners(agents: dict[str, str]) -> set[str]:
    from beamgym.evaluation.runs import aliases

    return {alias for each in agents.items() for alias in aliases(*each)}


def split_by_owner(values: dict[str, Any], agents: dict[str, str]) -> tuple[dict[str, Any], dict[str, dict[str, Any]]]:
    """The environment's options, and those that are addressed to agents."""
    of_env: dict[str, Any] = {}
    of_agents: dict[str, dict[str, Any]] = {}
    for name, value in values.items():
        owner, dot, option = name.rpartition(".")
        if dot and owner not in owners(agents):
            raise ValueError(
                f"{name} is for the agent {owner!r}, which is not being run: "
                f"the agents are {', '.join(agents) or 'none'}"
            )
        (of_agents.setdefault(owner, {}) if dot else of_env)[option] = value
    return of_env, of_agents


def single_options(
    assignments: Iterable[str], agent: str | None, probes: str | None = None
) -> tuple[dict[str, Any], dict[str, Any]]:
    """For the commands that run one thing: the environment's options, and the agent's."""
    values = values_by_name([*assignments, *([f"probes={probes}"] if probes else [])])
    if twice := [name for name, each in values.items() if len(each) > 1]:
        raise ValueError(f"{twice[0]} is set twice: only `beamgym evaluate` runs a grid")
    of_env, of_agents = split_by_owner(
        {name: each[0] for name, each in values.items()}, {agent: agent} if agent else {}
    )
    return of_env, {option: value for own in of_agents.values() for option, value in own.items()}


def check_output(path: Path, kind: str, options: dict[str, Any] | None = None) -> None:
    """Fail before the work, not after it. `kind` is that of an archive, or "picture"."""
    values = [each for value in (options or {}).values() for each in (value if isinstance(value, list) else [value])]
    names = [str(Path(value).expanduser()) for value in values if isinstance(value, str)]
    inputs = [Path(found) for name in names for found in (name, *glob.glob(name))]  # noqa: PTH207
    if path.exists() and any(each.exists() and each.samefile(path) for each in inputs):
        raise ValueError(f"{path} is an input of this command: choose another --out")
    if kind == "picture":
        from beamgym.report import pictures

        pictures.check_replaceable(path)
    else:
        storage.check_replaceable(path, kind)
    path.parent.mkdir(parents=True, exist_ok=True)
    tempfile.TemporaryFile(dir=path.parent).close()


def progress_bar() -> Progress:
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeElapsedColumn

    console = Console(stderr=True)
    columns = TextColumn("{task.description}", markup=False), BarColumn(), TaskProgressColumn(), TimeElapsedColumn()
    return Progress(*columns, console=console, transient=True, disable=not console.is_terminal)


def note(text: str) -> None:
    print(text, file=sys.stderr, flush=True)  # a progress bar redirects this stream, to print above itself
