"""Turns a seed into a site: a plan, APs on its walls, points on its streets, and the paths between them."""

import re

import numpy as np
from numpy.typing import NDArray

from beamgym import checks
from beamgym.sites.generated.plan import Plan, draw_plan, sides
from beamgym.sites.generated.tracer import trace_plan
from beamgym.sites.site import Site

MOST_APS = 64
USER_HEIGHT_M = 1.5
_PIXEL_M = 1.0
_CLEARANCE_M = 0.5  # between a wall and any user or AP
_BETWEEN_MOUNTS_M = 2.0
_SAMPLED_PIXELS = 600
MOST_LINKS = 10**7


def generate_site(
    seed: int,
    aps: int | None = 10,
    *,
    users: int | None = None,
    size_m: float | None = None,
    spacing_m: float = 2.0,
    ap_height_m: float | None = None,
    frequency_ghz: float = 28.0,
) -> Site:
    """Generate a city and trace it. `site="generated-7"` is `generate_site(7)`.

    Args:
        seed: Fixes the city. Its streets and buildings depend on nothing else but `size_m`.
        aps: How many access points to spread over its walls, up to 64. With None, the seed draws from 4 to 24.
        users: Keep at most this many of the points, at random. By default all are kept, as tracking needs.
        size_m: The side of the square city, from 100 to 600. By default the seed draws from 160 to 340.
        spacing_m: That of the grid of points on its open ground.
        ap_height_m: That of every AP. By default each has its own, within 20% of the city's, which is 5 to 11 m.
        frequency_ghz: The carrier frequency.

    Returns:
        The site, with the phase and delay of each path.

    Raises:
        ValueError: If an argument is out of range, or there would be over 10 million links.

    Example:
        >>> site = beamgym.generate_site(7, aps=4, users=500)
        >>> site.paths.counts.shape
        (500, 4)
    """
    plan = city_plan(seed, size_m)
    ap_rng, user_rng = np.random.default_rng([seed, 1]).spawn(2)
    aps = int(ap_rng.integers(4, 25)) if aps is None else checks.integer("aps", aps, 1, MOST_APS)
    frequency_hz = checks.number("frequency_ghz", frequency_ghz, 1, 100) * 1e9
    pixels_m = _axis_m(plan, _PIXEL_M)
    street = plan.open_ground(pixels_m)
    ap_places_m, ap_azimuths_rad = _mounted(plan, _places_m(pixels_m, street), aps, ap_rng)
    ap_heights_m = ap_rng.uniform(5, 11) * ap_rng.uniform(0.8, 1.2, aps)
    if ap_height_m is not None:
        ap_heights_m[:] = checks.number("ap_height_m", ap_height_m, 0.5, 100)
    aps_m = np.column_stack([ap_places_m.real, ap_places_m.imag, ap_heights_m])

    grid_m = _axis_m(plan, checks.number("spacing_m", spacing_m, 0.25, 20))
    users_m = _places_m(grid_m, plan.open_ground(grid_m, _CLEARANCE_M))
    if users is not None:
        kept = user_rng.permutation(len(users_m))[: checks.integer("users", users)]
        users_m = users_m[np.sort(kept)]
    checks.integer("the number of links (points × APs)", len(users_m) * aps, 1, MOST_LINKS)
    return Site(
        paths=trace_plan(plan, aps_m, users_m, USER_HEIGHT_M, frequency_hz),
        points_m=np.column_stack([users_m.real, users_m.imag, np.full(len(users_m), USER_HEIGHT_M)]),
        ap_positions_m=aps_m,
        ap_azimuths_rad=ap_azimuths_rad,
        frequency_hz=frequency_hz,
        street=street,
        street_extent_m=np.tile(pixels_m[[0, -1]] + np.array([-0.5, 0.5]) * _PIXEL_M, 2),
        settings={"seed": int(seed), "size_m": plan.size_m, "spacing_m": float(spacing_m)},
    )


def city_plan(seed: int, size_m: float | None = None) -> Plan:
    rng = np.random.default_rng([checks.integer("seed", seed, 0, 2**63 - 1), 0])
    return draw_plan(rng, None if size_m is None else checks.number("size_m", size_m, 100, 600))


def seed_named(name: object) -> int | None:
    """The 7 of "generated-7"; None for anything that is not such a name."""
    match = re.fullmatch(r"generated-([0-9]+)", name) if isinstance(name, str) else None
    return int(match[1]) if match else None


def _axis_m(plan: Plan, spacing_m: float) -> NDArray:
    steps = int(plan.size_m / spacing_m / 2)
    return (np.arange(-steps, steps) + 0.5) * spacing_m


def _places_m(axis_m: NDArray, is_open: NDArray) -> NDArray:
    rows, columns = np.nonzero(is_open)
    return axis_m[columns] + 1j * axis_m[rows]


def _mounted(plan: Plan, street_m: NDArray, aps: int, rng: np.random.Generator) -> tuple[NDArray, NDArray]:
    """The place and azimuth of an AP for each k-means centre of the street, on the nearest free piece of wall."""
    sample_m = rng.choice(street_m, _SAMPLED_PIXELS, replace=False)
    centres_m = sample_m[:aps]
    for _ in range(10):
        members = abs(sample_m[:, None] - centres_m).argmin(axis=1) == np.arange(aps)[:, None]
        centres_m = (centres_m + (members * sample_m).sum(axis=1)) / (1 + members.sum(axis=1))
    mounts_m, normals = _mounts(plan)
    chosen: list[int] = []
    for centre_m in centres_m:
        distances_m = abs(mounts_m - centre_m)
        distances_m[chosen] = np.inf
        chosen.append(int(distances_m.argmin()))
    return mounts_m[chosen], np.angle(normals[chosen])


def _mounts(plan: Plan) -> tuple[NDArray, NDArray]:
    """Places in front of the walls that face a street, and the way that each faces."""
    starts_m, ends_m = np.array([side for block in plan.blocks for side in sides(block)]).T
    counts = (abs(ends_m - starts_m) // _BETWEEN_MOUNTS_M).astype(int)
    wall = np.repeat(np.arange(len(counts)), counts)
    shares = (np.arange(len(wall)) - (counts.cumsum() - counts)[wall] + 0.5) / counts[wall]
    spans_m = (ends_m - starts_m)[wall]
    normals = -1j * spans_m / abs(spans_m)
    mounts_m = starts_m[wall] + shares * spans_m + _CLEARANCE_M * normals
    is_within = np.maximum(abs(mounts_m.real), abs(mounts_m.imag)) < plan.size_m / 2
    return mounts_m[is_within], normals[is_within]
