"""`beamgym list`."""

import inspect
import textwrap
from dataclasses import fields, is_dataclass

import click


@click.command("list", short_help="Show the environments, agents and sites.")
@click.argument("envs", nargs=-1, metavar="[ENV]...")
def list_all(envs: tuple[str, ...]) -> None:
    """Show the environments and the built-in agents with their options, and the bundled sites.

    With ENV, which may be file.py:MyScenario, it shows only that environment.
    """
    from beamgym import agents
    from beamgym.describing import assignments
    from beamgym.games.kinds import KINDS
    from beamgym.games.setting import default_options
    from beamgym.registry import ENV_IDS, game_of, opened_scenario
    from beamgym.sites.site import bundled_sites, read_site

    click.echo("Environments (--set NAME=VALUE)")
    for env in envs or ENV_IDS:
        with opened_scenario(env) as (name, scenario):
            click.echo(f"\n  {name} ({ENV_IDS.get(name, 'not registered')}): {_summary(scenario)}")
            meanings = _meanings(KINDS[game_of(name)].rules) | _meanings(scenario)
            defaults = default_options(name, scenario)
        for option, assignment in zip(defaults, assignments(defaults), strict=True):
            shown = option if defaults[option] is inspect.Parameter.empty else assignment
            click.echo(f"    {shown:<24} {meanings.get(option, '')}")
    if envs:
        return
    click.echo("\nAgents (--set AGENT.NAME=VALUE)\n")
    for name, agent in agents.BUILT_IN.items():
        click.echo(f"  {name:<15} {_summary(agent)}")
        for line in textwrap.wrap(" ".join(assignments(agents.default_options(name))), 100):
            click.echo(f"{'':<18}{line}")
    click.echo("\nSites (--set site=NAME)\n")
    for name, path in bundled_sites().items():
        site = read_site(path)
        click.echo(
            f"  {name:<15} {len(site.ap_positions_m)} APs, {len(site.points_m):,} points, "
            f"{site.frequency_hz / 1e9:g} GHz. {site.credit}"
        )
    click.echo(f"  {'generated-7':<15} 10 APs, 28 GHz: the city that a seed generates. Any seed may follow the dash.")


def _summary(documented: object) -> str:
    return (inspect.getdoc(documented) or "").partition("\n")[0]


def _meanings(options: object) -> dict[str, str]:
    return {each.name: each.metadata.get("meaning", "") for each in (fields(options) if is_dataclass(options) else ())}
