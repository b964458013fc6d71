"""Sets the statistics of generated cities beside those of the bundled ones, and times the tracer."""

import time

import click
import numpy as np
import pandas as pd
from matplotlib.figure import Figure

import beamgym
from beamgym.scenarios.deployment import open_site
from beamgym.scenarios.dmimo import DMIMO
from beamgym.sites.drawing import draw_site
from beamgym.sites.site import Site, bundled_sites


def statistics(site: Site) -> dict[str, float]:
    table = DMIMO(site).table(split_seed=0)
    aps = len(site.ap_positions_m)
    of_aps_db = np.sort(table.sweeps_db.reshape(-1, aps, table.beams // aps).max(axis=2), axis=1)
    second_db = of_aps_db[:, -1] - of_aps_db[:, -2].clip(table.floor_db)
    return {
        "in sight of an AP, %": 100 * table.groups["los"].mean(),
        "best level, median, dBm": np.median(table.best_db),
        "best level, 5%, dBm": np.quantile(table.best_db, 0.05),
        "second AP under the best, median, dB": np.median(second_db),
        "spread of departure azimuths, median, °": np.median(strongest_links_spread_deg(site)),
    }


def strongest_links_spread_deg(site: Site) -> np.ndarray:
    """The circular spread of TR 38.901 annex A.1, of each point's strongest link."""
    paths = site.paths
    link = np.repeat(np.arange(paths.counts.size), paths.counts.ravel())
    power = 10 ** (paths.gain_db.astype(float) / 10)
    total, east, north = (
        np.bincount(link, power * weight, paths.counts.size).reshape(paths.counts.shape)
        for weight in (1, np.cos(paths.departure_azimuth_rad), np.sin(paths.departure_azimuth_rad))
    )
    strongest = (total == total.max(axis=1, keepdims=True)) & (total > 0)
    resultant = np.hypot(east, north)[strongest] / total[strongest]
    return np.degrees(np.sqrt(-2 * np.log(resultant.clip(max=1))))


def draw_a_dozen(path: str) -> None:
    figure = Figure(figsize=(11, 8), layout="constrained")
    for seed, axes in enumerate(figure.subplots(3, 4).flat):
        site = beamgym.generate_site(seed)
        table = DMIMO(site).table(split_seed=0)
        assert table.positions_m is not None
        draw_site(axes, site.sketch())
        x_m, y_m = table.positions_m[:, :2].T
        size = (400 / site.settings["size_m"]) ** 2
        dots = axes.scatter(x_m, y_m, size, table.best_db, marker="s", linewidths=0, vmin=-113, vmax=-60)
        axes.set(xticks=[], yticks=[])
        axes.set_title(f"generated-{seed}, {site.settings['size_m']} m", fontsize=9)
    figure.colorbar(dots, ax=figure.axes, label="best beam (dBm)", shrink=0.5)
    figure.savefig(path, dpi=80)


@click.command(help=__doc__)
@click.option("--cities", default=200, help="How many to generate, from the seed 0 up.")
@click.option("--picture", type=click.Path(dir_okay=False), help="Draw the first twelve into this file.")
def main(cities: int, picture: str | None) -> None:
    if picture:
        draw_a_dozen(picture)
    beamgym.generate_site(0, users=1)  # compiles
    rows = []
    for seed in range(cities):
        start_s = time.process_time()
        site = beamgym.generate_site(seed)
        taken_s = time.process_time() - start_s
        rows.append(statistics(site) | {"seconds": taken_s, "links a second": site.paths.counts.size / taken_s})
    generated = pd.DataFrame(rows).quantile([0, 0.5, 1]).T
    real = pd.DataFrame({name: statistics(open_site(name)) for name in bundled_sites()})
    click.echo(generated.rename(columns="generated, {:.0%}".format).join(real).round(1).to_string())


if __name__ == "__main__":
    main()
