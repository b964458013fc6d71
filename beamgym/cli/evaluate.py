"""`beamgym evaluate`."""

from pathlib import Path
from typing import Any

import click

from beamgym.cli import parsing
from beamgym.cli.lineups import MAIN_JOB, lineup
from beamgym.registry import opened_scenario


@click.command(short_help="Score agents against exhaustive search.")
@click.argument("envs", nargs=-1, metavar="[ENV]...")
@click.option("--agents", metavar="A,B,...", help=f"{parsing.AGENTS_HELP}  [default: the environment's standard set]")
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
@click.option("--episodes", type=click.IntRange(1), help="[default: 2000; tracking: 200; network: 20]")
@click.option(
    "--seed", "seeds", default="0", metavar="0,1,...", show_default=True, help="Seeds of the episodes and the fits."
)
@click.option("--survey-size", type=click.IntRange(1), help="The most sweeps that an agent may learn from.")
@click.option("--online", is_flag=True, help="No survey: agents learn as they serve, from their own reports.")
@click.option(
    "--jobs", type=click.IntRange(1), help="Runs at a time.  [default: 2 for a standard set of agents, else 1]"
)
@parsing.grid_options("beamgym-results")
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
    baseline: str | None,
    cluster: str | None,
    resume: bool,
    out: Path,
) -> int:
    """Score agents on the test users of ENV: a name from `beamgym list`, or file.py:MyScenario.

    Without ENV, it runs the two papers' scenarios. It runs every combination of agents, schedules, seeds and option
    values; set an option more than once to vary it. Tables pool the seeds. Each run is saved as it finishes. Running
    the same command again reuses the runs of built-in and saved agents, and runs your own code again unless you add
    --resume.

    \b
    beamgym evaluate dmimo --agents rf,bayes,policy.py:act --probes 8,16+16 --seed 0,1,2 --baseline rf
    beamgym evaluate dmimo --agents rf --set rf.trees=20 --set rf.trees=100 --set blockage=true
    beamgym evaluate measured --set data=sweeps.csv
    """
    from beamgym.cli.watching import report, watched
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

    comparison = watched(runs, out, baseline, jobs=jobs or (1 if agents else 2), cluster=cluster, resume=resume)
    return report(comparison, repr(comparison), out, arguments)


def _lineup(env: str, agents: str | None, has_probes: bool) -> list[tuple[dict[str, str], dict[str, Any]]]:
    """Agents by name, each lot with the options that it gets unless they are given."""
    if agents is not None:
        return [(parsing.named_agents(agents), {})]
    with opened_scenario(env) as (scenario_name, scenario):
        lots = lineup(scenario_name, scenario)
    return [
        ({name: name for name in names}, {} if has_probes or not probes else {"probes": [probes]})
        for names, probes in lots
    ]
