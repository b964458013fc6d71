"""Pictures of a game and of a site. They show the truth, so they are for people and not for agents."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from numpy.typing import ArrayLike, NDArray

from beamgym.games.kinds import AnySimulator
from beamgym.games.network.simulator import NetworkSimulator
from beamgym.games.network.spec import MAX_RATE
from beamgym.games.search.simulator import Simulator
from beamgym.radio import panel, ula
from beamgym.sites.drawing import draw_site
from beamgym.sites.site import Site
from beamgym.tables.table import SweepTable

_PROBED = "#e69f00"
_SERVED = "#d11141"
_BEST = "#00b4d8"
_USER = "#111111"
_RAY_M = 28.0
_LOBE_V = -0.2
_MOST_IDS = 8
_MAX_DRAWN = 3000


def render(games: AnySimulator, i: int) -> NDArray:
    """Game `i` as (height, width, 3) bytes."""
    figure = Figure(figsize=(8.4, 4), dpi=80)
    if isinstance(games, NetworkSimulator):
        _draw_network(figure, games, i)
    else:
        _draw_search(figure, games, i)
    figure.legend(loc="lower right", ncols=3, frameon=False)
    canvas = FigureCanvasAgg(figure)
    canvas.draw()
    return np.asarray(canvas.buffer_rgba())[..., :3].copy()


def _draw_network(figure: Figure, networks: NetworkSimulator, i: int) -> None:
    """The last slot's links and pilots on the map, beside the queue."""
    game = networks.game
    site = networks.table.site
    seats = game.decode(networks.observations()[i])
    queue = figure.add_axes((0.56, 0.2, 0.42, 0.68) if site else (0.08, 0.2, 0.9, 0.68))
    is_served = seats.rate > 0
    for label, colour, which in (("waiting", _USER, seats.seated & ~is_served), ("served", _SERVED, is_served)):
        queue.stairs(seats.left * which, np.arange(len(which) + 1) - 0.5, fill=True, color=colour, label=label)
    queue.plot([], color=_PROBED, label="pilot alone")
    queue.set(xlabel="seat", ylabel="left of the file", ylim=(0, game.rules.file_size))
    figure.suptitle(f"slot {seats.slot}, {seats.seated.sum()} users, {seats.rate.sum():.1f} bit/s/Hz")
    positions_m = networks.positions_m()
    if site is None or positions_m is None:
        return
    street = figure.add_axes((0.01, 0.02, 0.47, 0.88))
    _draw_map(street, site)
    street.autoscale(False)
    street.set_axis_off()
    for ap, action in enumerate(networks.actions[i] if seats.slot else ()):
        seat = action // game.ap_beams - 1
        if seat < 0:
            _draw_ray(street, networks.table, site, ap * game.ap_beams + action % game.ap_beams, _PROBED)
        elif is_served[seat]:  # or its user has just left
            ends_m = np.column_stack([site.ap_positions_m[ap, :2], positions_m[i, seat, :2]])
            street.plot(*ends_m, color=_SERVED, linewidth=0.5 + 2.5 * seats.rate[seat] / MAX_RATE)
    colours = np.where(is_served, _SERVED, _USER)
    x_m, y_m = positions_m[i, :, :2].T
    street.scatter(x_m, y_m, 90, colours, marker="*", edgecolors="w", linewidths=0.5, zorder=7)


def _draw_search(figure: Figure, games: Simulator, i: int) -> None:
    """The street or the beam patterns, beside every beam's true level."""
    table = games.table
    game = games.state[i]
    probed = games.history["beam"][i, : game["distinct"]].astype(int)
    is_steered = len(probed) and probed[-1] > table.beams
    last_probe = games.sent[i] if is_steered and games.sent is not None else None
    probed = probed[probed < table.beams]
    if not is_steered and table.probing_codebook is not None and len(probed) and probed[-1] >= table.serving_beams:
        last_probe = table.probing_codebook[probed[-1] - table.serving_beams]
    served = [int(game["served_beam"])] if game["served_beam"] >= 0 else []
    best = [int(game["best_beam"])] if table.reference_beam is None else []
    site = table.site_of(game["row"])
    has_scene = site or table.channels is not None
    levels = figure.add_axes((0.56, 0.2, 0.42, 0.68) if has_scene else (0.08, 0.2, 0.9, 0.68))
    true_db = games.true_sweeps_db()[i, : table.serving_beams]
    _draw_levels(levels, table, true_db, probed[probed < table.serving_beams], served, best)
    positions_m = games.positions_m()
    if site is not None and positions_m is not None:
        street = figure.add_axes((0.01, 0.02, 0.47, 0.88))
        _draw_street(street, table, site, positions_m[i], probed, served)
        if last_probe is not None and table.spatial is not None:
            _draw_lobes(street, site, last_probe, table.spatial.panel)
    elif table.codebook is not None and table.channels is not None:
        beams = table.codebook
        if table.probing_codebook is not None:
            beams = np.vstack([beams, table.probing_codebook[:, 0]])
        if is_steered and last_probe is not None:
            probed = np.append(probed, len(beams))
            beams = np.vstack([beams, last_probe])
        scene = figure.add_axes((0.06, -0.08, 0.39, 1.05), polar=True)
        _draw_cell(scene, beams, table.channels, table.users("train"), game["row"], probed, served)
    slot = f"slot {game['slot']}, " if games.game.slots > 1 else ""
    gap = f", gap {game['gap_db']:.1f} dB" if served else ""
    figure.suptitle(f"{slot}probe {game['probes']} of {games.history.shape[1]}{gap}")


def _draw_map(axes: Axes, site: Site) -> None:
    """The site, and each AP's number and the way it faces."""
    draw_site(axes, site.sketch())
    if not site.street.size:
        some_m = site.points_m[:: len(site.points_m) // 20_000 + 1]
        axes.scatter(some_m[:, 0], some_m[:, 1], s=1, color="0.85", linewidths=0)
    x_m, y_m = site.ap_positions_m[:, :2].T
    axes.quiver(x_m, y_m, np.cos(site.ap_azimuths_rad), np.sin(site.ap_azimuths_rad), scale=22, width=0.006, zorder=4)
    for ap, place in enumerate(zip(x_m, y_m, strict=True)):
        axes.annotate(
            str(ap),
            place,
            ha="center",
            va="center",
            fontsize=7,
            zorder=5,
            bbox={"boxstyle": "circle,pad=0.15", "fc": "w"},
        )
    if "OpenStreetMap" in site.credit:
        axes.text(
            0.99, 0.01, "© OpenStreetMap contributors", transform=axes.transAxes, ha="right", fontsize=6, zorder=6
        )


def site_figure(table: SweepTable) -> Figure:
    """A map to check a site by: the best beam's level at each covered point."""
    assert table.site is not None and table.positions_m is not None
    figure = Figure(figsize=(8, 7), layout="constrained")
    axes = figure.add_subplot()
    _draw_map(axes, table.site)
    x_m, y_m = table.positions_m[:, :2].T
    size = min(80_000 / len(x_m), 60)
    dots = axes.scatter(x_m, y_m, size, table.best_db, marker="s", linewidths=0)
    figure.colorbar(dots, label="best beam (dBm)")
    axes.set(xlabel="x (m)", ylabel="y (m)")
    return figure


def _draw_levels(
    axes: Axes, table: SweepTable, true_db: NDArray, probed: NDArray, served: list[int], best: list[int]
) -> None:
    grid_db = true_db.reshape(table.layout.shape[0], -1)
    aps, width = grid_db.shape
    if aps > 1:
        axes.imshow(grid_db, aspect="auto", cmap="bone", vmin=table.floor_db)
        axes.set(ylabel="AP", yticks=range(0, aps, aps // 12 + 1))
    else:
        axes.plot(true_db, color="0.4", linewidth=1)
        axes.set_ylabel("true level (dB)")
    axes.set_xlabel("beam")
    if table.layout.ids is not None:
        ticks = range(0, width, width // _MOST_IDS + 1)
        axes.set_xticks(ticks, [table.layout.ids[beam] for beam in ticks], fontsize=7, parse_math=False)
    marks: list[tuple[ArrayLike, str, str, str, int]] = [
        (probed, "probed", "o", _PROBED, 30),
        (best, "best", "s", _BEST, 130),
        (served, "serving", "o", _SERVED, 80),
    ]
    for beams, label, marker, colour, size in marks:
        rows, columns = np.divmod(np.array(beams, int), width)
        axes.scatter(
            columns,
            rows if aps > 1 else true_db[columns],
            size,
            "none",
            marker=marker,
            edgecolors=colour,
            linewidths=1.6,
            label=label,
            zorder=3,
        )


def _draw_street(
    axes: Axes, table: SweepTable, site: Site, position_m: NDArray, probed: NDArray, served: list[int]
) -> None:
    _draw_map(axes, site)
    axes.autoscale(False)
    for beam, colour in _coloured(probed[probed < table.serving_beams], served):
        _draw_ray(axes, table, site, beam, colour)
    axes.plot(*position_m[:2], "*", color=_USER, markersize=12, markeredgecolor="w", zorder=7)
    axes.set_axis_off()


def _draw_ray(axes: Axes, table: SweepTable, site: Site, beam: int, colour: str) -> None:
    assert table.layout.azimuth_deg is not None
    ap = table.layout.ap[beam]
    angle_rad = site.ap_azimuths_rad[ap] + np.radians(table.layout.azimuth_deg[beam])
    start_m = site.ap_positions_m[ap, :2]
    end_m = start_m + _RAY_M * np.array([np.cos(angle_rad), np.sin(angle_rad)])
    axes.plot([start_m[0], end_m[0]], [start_m[1], end_m[1]], color=colour, linewidth=2)


def _draw_lobes(axes: Axes, site: Site, probe: NDArray, elements: tuple[int, int]) -> None:
    """What each AP sends of one probe, as its amplitude over azimuth, a little under the horizon."""
    azimuths_rad = np.linspace(-np.pi / 2, np.pi / 2, 181)
    waves = panel.steering(
        np.full(len(azimuths_rad), _LOBE_V), np.sin(azimuths_rad) * (1 - _LOBE_V**2) ** 0.5, elements
    )
    amplitudes = np.sqrt(ula.gains(waves, probe).T * np.cos(azimuths_rad).clip(0))
    lobes_m = amplitudes * (1.5 * _RAY_M / max(amplitudes.max(), 1e-9))
    for start_m, facing_rad, lobe_m in zip(site.ap_positions_m, site.ap_azimuths_rad, lobes_m, strict=True):
        angles_rad = facing_rad + azimuths_rad
        x_m = start_m[0] + lobe_m * np.cos(angles_rad)
        y_m = start_m[1] + lobe_m * np.sin(angles_rad)
        axes.fill(x_m, y_m, color=_PROBED, alpha=0.8, linewidth=0, zorder=3)


def _draw_cell(
    axes: Axes, codebook: NDArray, channels: NDArray, others: NDArray, user: int, probed: NDArray, served: list[int]
) -> None:
    angles_rad = np.linspace(0, np.pi, 721)
    waves = ula.steering(np.cos(angles_rad), codebook.shape[1])
    patterns = ula.gains(waves, codebook)
    axes.fill(angles_rad, patterns.max(axis=1), color="0.9")
    for beam, colour in _coloured(probed, served):
        axes.plot(angles_rad, patterns[:, beam], color=colour, linewidth=1)
    drawn = np.r_[others[:: len(others) // _MAX_DRAWN + 1], user]
    directions_rad = angles_rad[ula.gains(channels[drawn], waves).argmax(axis=1)]
    radii = np.random.default_rng(0).uniform(1.05, 1.25, len(drawn) - 1)
    axes.scatter(directions_rad[:-1], radii, 2, "0.45", linewidths=0)
    axes.plot(directions_rad[-1], 1.15, "*", color=_USER, markersize=13, markeredgecolor="w")
    axes.set(thetamin=0, thetamax=180, rmax=1.3, rticks=[])


def _coloured(probed: NDArray, served: Sequence[int]) -> list[tuple[int, str]]:
    return [(beam, _PROBED) for beam in probed] + [(beam, _SERVED) for beam in served]
