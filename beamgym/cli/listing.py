"""`beamgym list`."""

import inspect
import json
import re
import textwrap
from typing import Any

import click

_SHARED_HELP = {
    "probes": "8 has a report after each probe; [16,16] is two rounds.",
    "serve": 'the "strongest" report serves, or one more step names the "chosen" beam.',
    "split": '"train", "val" or "test"; evaluation uses "test".',
    "split_seed": "fixes who is in which split.",
    "noise_db": "the deviation of a report's Gaussian error.",
    "step_db": "a report's quantisation step.",
    "floor_db": "the weakest level that can be reported; by default the scenario's.",
}


@click.command("list", short_help="Show the environments, agents and sites.")
def list_all() -> None:
    """Show the environments with their options, the built-in agents with theirs, and the bundled sites."""
    from beamgym import ENV_IDS, agents
    from beamgym.envs.setting import default_options, scenario_class
    from beamgym.sites.site import bundled_sites, read_site

    click.echo("Environments (--set NAME=VALUE)")
    explained = dict(_SHARED_HELP)
    for name, env_id in ENV_IDS.items():
        summary, _, details = (inspect.getdoc(scenario_class(name)) or "").partition("\n")
        explained |= dict(re.findall(r"^(\w+): (.*)$", details, re.MULTILINE))
        click.echo(f"\n  {name} ({env_id}): {summary}")
        for option, default in default_options(name).items():
            click.echo(f"    {_assignment(option, default):<24} {explained[option]}")
    click.echo("\nAgents (--set AGENT.NAME=VALUE)\n")
    for name, agent in agents.BUILT_IN.items():
        click.echo(f"  {name:<15} {(inspect.getdoc(agent) or '').splitlines()[0]}")
        defaults = " ".join(_assignment(*each) for each in agents.default_options(name).items())
        for line in textwrap.wrap(defaults, 100):
            click.echo(f"{'':<18}{line}")
    click.echo("\nSites (--set site=NAME)\n")
    for name, path in bundled_sites().items():
        site = read_site(path)
        click.echo(
            f"  {name:<15} {len(site.ap_positions_m)} APs, {len(site.points_m):,} points, "
            f"{site.frequency_hz / 1e9:g} GHz. {site.credit}"
        )


def _assignment(option: str, default: Any) -> str:
    return f"{option}={default if isinstance(default, str) else json.dumps(default, separators=(',', ':'))}"
