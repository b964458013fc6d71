"""`beamgym trace` and `beamgym export`."""

from pathlib import Path
from typing import Any

import click

from beamgym.cli import parsing

_out_option = click.option(
    "--out", type=click.Path(dir_okay=False, path_type=Path), required=True, help="A .npz or .mat file."
)


@click.command(short_help="Ray-trace a Sionna scene into a site.", context_settings={"show_default": True})
@click.argument("scene")
@_out_option
@click.option("--aps", type=click.IntRange(1), default=10, help="How many APs to place on walls.")
@click.option(
    "--ap",
    "given",
    multiple=True,
    metavar="X,Y,Z[,AZIMUTH]",
    help="An AP of your own, in metres and degrees; repeat it for each.",
)
@click.option(
    "--points", metavar="FILE", help="Users of your own, in place of the grid: rows of x,y or x,y,z in metres."
)
@click.option(
    "--centre",
    "centre_m",
    type=float,
    nargs=2,
    metavar="X Y",
    help="Of the square to trace.  [default: that of the points, or the scene]",
)
@click.option("--size", "size_m", default=260.0, help="The square's side, in metres.")
@click.option("--spacing", "spacing_m", default=1.25, help="Between users, in metres: a multiple of 0.25.")
@click.option("--frequency", "frequency_ghz", default=28.0, help="In GHz.")
@click.option("--ap-height", "ap_height_m", default=8.0, help="In metres; in a room, at most 0.5 m under the ceiling.")
@click.option("--user-height", "user_height_m", default=1.5, help="In metres.")
@click.option("--depth", default=3, help="The most interactions on a path.")
@click.option("--rays", default=20_000, help="From each AP.")
@click.option("--paths", default=12, help="How many of each link's strongest to keep.")
def trace(scene: str, out: Path, aps: int, given: tuple[str, ...], **settings: Any) -> None:
    """Trace SCENE, the name of one of Sionna RT's scenes or your own XML file, and draw a map to check it by.

    It needs the `trace` extra. Use the result with --set site=FILE.
    """
    from beamgym.envs.rendering import site_figure
    from beamgym.report.pictures import save_figure
    from beamgym.scenarios.dmimo import DMIMO
    from beamgym.sites.tracing import trace_site

    parsing.check_output(out, "site")
    parsing.check_output(out.with_suffix(".map.png"), "picture")
    places = [[click.FLOAT(number) for number in ap.split(",")] for ap in given]
    with parsing.progress_bar() as bar:
        site = trace_site(
            scene, aps=places or aps, progress=lambda parts: bar.track(parts, description="tracing"), **settings
        )
    site.save(out)
    click.echo(f"Wrote {out}")
    table = DMIMO(site).table(split_seed=0)
    save_figure(site_figure(table), out.with_suffix(".map.png"))
    click.echo(f"Drew {out.with_suffix('.map.png')}: {table.notes[0]}")


@click.command(short_help="Write a scenario's sweep table.")
@click.argument("env")
@_out_option
@parsing.set_option
def export(env: str, out: Path, assignments: tuple[str, ...]) -> None:
    """Write the true sweeps of ENV, with their floor, positions, groups, weights and splits.

    `beamgym evaluate measured --set data=FILE` reads it back.
    """
    from beamgym.games.setting import load_setting
    from beamgym.tables.export import write_export

    options = parsing.single_options(assignments, None)[0]
    parsing.check_output(out, "table", options)
    table = load_setting(env, **options).table
    for line in table.notes:
        parsing.note(line)
    write_export(table, out)
    click.echo(f"Wrote {out}: {len(table.sweeps_db):,} rows × {table.beams:,} beams")
