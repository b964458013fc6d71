"""`beamgym evaluate`."""

import shlex
from pathlib import Path
from typing import Any

import click

from beamgym.cli import parsing
from beamgym.registry import MAIN_JOB, opened_scenario


@click.command(short_help="Score agents against exhaustive search.")
@click.argument("envs", nargs=-1, metavar="[ENV]...")
@click.option(
    "--agents",
    metavar="A,B,...",
    help="Built-in names, FILE.npz, module:name or file.py:name; NAME=... names one.  "
    "[default: the environment's standard set]",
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
@click.option("--online", is_flag=True, help="No survey: agents learn as they serve, from their own reports.")
@click.option(
    "--jobs", type=click.IntRange(1), help="Runs at a time.  [default: 2 for a standard set of agents, else 1]"
)
@click.option("--cluster", metavar="ADDRESS", help="Run on the Dask scheduler at this address.")
@click.option("--resume", is_flag=True, help="Reuse the saved runs of your own code too: nothing has changed.")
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
    online: bool,
    jobs: int | None,
    cluster: str | None,
    resume: bool,
    out: Path,
) -> int:
    """Score agents on the test users of ENV: a name from `beamgym list`, or file.py:MyScenario.

    Without ENV, it runs the two papers' scenarios. It runs every combination of agents, schedules, seeds and option
    values; set an option more than once to vary it. Each run is saved as it finishes. Running the same command again
    reuses the runs of built-in and saved agents, and runs your own code again unless you add --resume.

    \b
    beamgym evaluate dmimo --agents rf,bayes,policy.py:act --probes 8,16+16
    beamgym evaluate dmimo --agents rf --set rf.trees=20 --set rf.trees=100 --set blockage=true
    beamgym evaluate measured --set data=sweeps.csv
    """
    from beamgym.cli.watching import Watcher
    from beamgym.evaluation.grid import run_grid
    from beamgym.evaluation.runs import grid

    values = parsing.values_by_name(assignments)
    if probes is not None:
        values.setdefault("probes", []).extend(map(parsing.schedule, parsing.listed(probes)))
    batches = [(env, *batch) for env in envs or MAIN_JOB for batch in _lineup(env, agents, "probes" in values)]
    options, agent_options = parsing.split_by_owner(values, {n: a for _, named, _ in batches for n, a in named.items()})
    shared: dict[str, Any] = {
        "fit_options": parsing.values_by_name(fit_assignments),
        "seeds": [parsing.SEED(seed) for seed in parsing.listed(seeds)],
        "episodes": episodes,
        "survey_size": survey_size,
        "online": online,
    }
    runs = []
    for env, named, standard in batches:
        own = {owner: each for owner, each in agent_options.items() if owner in parsing.owners(named)}
        runs += grid(env, named, standard | options, agent_options=own, **shared)

    with parsing.progress_bar() as bar:
        jobs = jobs or (1 if agents else 2)
        comparison = run_grid(runs, out, jobs=jobs, cluster=cluster, resume=resume, progress=Watcher(bar))
    click.echo(f"\n{comparison!r}")
    comparison.save(out, shlex.join(["beamgym", *arguments]))
    click.echo(f"\nWrote {out / 'report.html'} and {out / 'results.json'}")
    return 1 if comparison.failures else 0


def _lineup(env: str, agents: str | None, has_probes: bool) -> list[tuple[dict[str, str], dict[str, Any]]]:
    """Agents by name, each lot with the options that it gets unless they are given."""
    if agents is not None:
        return [(parsing.named_agents(agents), {})]
    from beamgym.scenarios.protocol import lineup

    with opened_scenario(env) as (_, scenario):
        lots = lineup(scenario)
    return [({name: name for name in names}, {} if has_probes else {"probes": [probes]}) for names, probes in lots]
