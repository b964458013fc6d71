"""`beamgym evaluate`."""

import shlex
from pathlib import Path
from typing import Any

import click

from beamgym.cli import parsing

_SEARCHERS = ["random", "rf", "mf", "cgan", "knn", "coarse-to-fine", "bayes", "fixed"]
# Without --agents: the agents of each environment, and the schedule that they get without --probes.
_STANDARD: dict[str, tuple[list[str], Any]] = {
    "dmimo": (_SEARCHERS, [16, 16]),
    "cell": (["dft", "nn", "il", "direct"], 16),
    "measured": (_SEARCHERS, [4, 4]),
    "tracking": (["random", "hold", "neighbours", "bayes"], 4),
}
_HEADLINE_PROBES = 8


@click.command(short_help="Score agents against exhaustive search.")
@click.argument("envs", nargs=-1, metavar="[ENV]...")
@click.option(
    "--agents",
    metavar="A,B,...",
    help="Built-in names, FILE.npz, module:name or file.py:name.  [default: the environment's standard set]",
)
@click.option(
    "--probes", metavar="8,16+16", help="Schedules. 8 has a report after each probe; 16+16 is two rounds; 16+ is one."
)
@parsing.set_option
@click.option(
    "--fit-set",
    "fit_assignments",
    multiple=True,
    metavar="NAME=VALUE",
    help="An option of the environment that holds for fitting only.",
)
@click.option("--episodes", type=click.IntRange(1), help="[default: 2000; tracking: 200]")
@click.option(
    "--seed", "seeds", default="0", metavar="0,1,...", show_default=True, help="Seeds of the episodes and the fits."
)
@click.option("--survey-size", type=click.IntRange(1), help="The most sweeps that an agent may learn from.")
@click.option(
    "--jobs", type=click.IntRange(1), help="Runs at a time.  [default: 2 for a standard set of agents, else 1]"
)
@click.option("--cluster", metavar="ADDRESS", help="Run on the Dask scheduler at this address.")
@click.option(
    "--out",
    type=click.Path(file_okay=False, path_type=Path),
    default="beamgym-results",
    show_default=True,
    help="The folder for results and the report.",
)
@click.pass_obj
def evaluate(
    arguments: list[str],
    envs: tuple[str, ...],
    agents: str | None,
    probes: str | None,
    assignments: tuple[str, ...],
    fit_assignments: tuple[str, ...],
    episodes: int | None,
    seeds: str,
    survey_size: int | None,
    jobs: int | None,
    cluster: str | None,
    out: Path,
) -> int:
    """Score agents on the test users of ENV: dmimo, cell, measured or tracking. The default is dmimo and cell.

    It runs every combination of agents, schedules, seeds and option values; set an option more than once to vary it.
    Each run is saved as it finishes, so the same command resumes.

    \b
    beamgym evaluate dmimo --agents rf,bayes,policy.py:act --probes 8,16+16
    beamgym evaluate dmimo --agents rf --set rf.trees=20 --set rf.trees=100 --set blockage=true
    beamgym evaluate measured --set data=sweeps.csv
    """
    from beamgym.cli.watching import Watcher
    from beamgym.envs.setting import short_name
    from beamgym.evaluation.grid import grid, run_grid

    names = [short_name(env) for env in envs or ("dmimo", "cell")]
    chosen = {name: _STANDARD[name][0] if agents is None else parsing.listed(agents) for name in names}
    values = parsing.values_by_name(assignments)
    if probes is not None:
        values.setdefault("probes", []).extend(map(parsing.schedule, parsing.listed(probes)))
    options, agent_options = parsing.split_by_owner(values, [agent for each in chosen.values() for agent in each])
    shared: dict[str, Any] = {
        "agent_options": agent_options,
        "fit_options": parsing.values_by_name(fit_assignments),
        "seeds": [parsing.SEED(seed) for seed in parsing.listed(seeds)],
        "episodes": episodes,
        "survey_size": survey_size,
    }
    runs = []
    for name in names:
        standard = agents is None and "probes" not in options
        runs += grid(name, chosen[name], {"probes": [_STANDARD[name][1]], **options} if standard else options, **shared)
        if standard and name == "dmimo":
            runs += grid(name, ["bayes"], {"probes": [_HEADLINE_PROBES], **options}, **shared)

    with parsing.progress_bar() as bar:
        comparison = run_grid(runs, out, jobs=jobs or (1 if agents else 2), cluster=cluster, progress=Watcher(bar))
    click.echo(f"\n{comparison!r}")
    comparison.save(out, shlex.join(["beamgym", *arguments]))
    click.echo(f"\nWrote {out / 'report.html'} and {out / 'results.json'}")
    return 1 if comparison.failures else 0
