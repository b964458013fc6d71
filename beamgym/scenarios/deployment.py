"""Radios on one site: which site, and how it is opened."""

from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Integral
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from beamgym import checks
from beamgym.options import option
from beamgym.scenarios.radios import Radios
from beamgym.sites.generated.city import generate_site, seed_named
from beamgym.sites.site import Site, bundled_sites, read_site
from beamgym.storage import FilePath

_BLOCK_M = 20.0


def _distinct_numbers(name: str, value: object) -> tuple[int, ...]:
    numbers = checks.integers(name, [value] if isinstance(value, Integral) else value, low=0)
    if len(set(numbers)) < len(numbers):
        raise ValueError(f"{name} has a number twice: give each once")
    return numbers


@dataclass(frozen=True, eq=False)
class Deployment(Radios):
    """APs with rectangular panels on a site, and the user's device."""

    site: Site | FilePath = option(
        "munich", 'A bundled site\'s name, "generated-SEED", a site file, or a DeepMIMO v4 folder.'
    )
    transmitters: tuple[int, ...] | None = option(
        None, "DeepMIMO: which transmitters are APs, counted from 0; by default all.", _distinct_numbers
    )
    user_sets: tuple[int, ...] | None = option(
        None, "DeepMIMO: the ids of the sets of users, as in its files' names; by default all.", _distinct_numbers
    )
    user_share: float | None = option(
        None, "DeepMIMO: the share of each set's users to take at random; by default all.", checks.number, 0, 1
    )

    @property
    def cacheable(self) -> bool:
        is_named = str(self.site) in bundled_sites() or seed_named(self.site) is not None
        return is_named and self.codebook is None

    def placed_site(self) -> Site:
        return self.placed(open_site(self.site, self.transmitters, self.user_sets, self.user_share))


def open_site(
    site: Site | FilePath,
    transmitters: Sequence[int] | None = None,
    user_sets: Sequence[int] | None = None,
    user_share: float | None = None,
) -> Site:
    """A `Site`, its name, its file, or a DeepMIMO folder, of which the rest choose a part."""
    bundled = bundled_sites()
    if (seed := seed_named(site)) is not None:
        site = generate_site(seed)
    if not isinstance(site, Site):
        path = bundled.get(str(site), Path(str(site)).expanduser())
        if not path.exists():
            raise ValueError(
                f"there is no site {site!r}: give one of {', '.join(bundled)}, generated-7 with any seed, a site file "
                "or a DeepMIMO folder"
            )
        if path.is_dir():
            from beamgym.sites.deepmimo import read_deepmimo

            return read_deepmimo(path, transmitters, user_sets, user_share)
    for name, value in {"transmitters": transmitters, "user_sets": user_sets, "user_share": user_share}.items():
        if value is not None:
            raise ValueError(f"{name} chooses a part of a DeepMIMO folder, and this site is not one: leave it out")
    return site if isinstance(site, Site) else read_site(path)


def street_blocks(site: Site) -> NDArray:
    """The number of the square of 20 m × 20 m that each point lies in."""
    _, blocks = np.unique(site.points_m[:, :2] // _BLOCK_M, axis=0, return_inverse=True)
    return blocks
