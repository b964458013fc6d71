"""The sweep table that every scenario yields, and the split of its users."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from math import prod
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from beamgym import checks
from beamgym.compiled import chunks
from beamgym.describing import digest
from beamgym.radio import ula
from beamgym.radio.covariances import Covariances, Deferred, Factors, in_parts
from beamgym.radio.decibels import to_db
from beamgym.radio.layout import BeamLayout
from beamgym.radio.probes import checked_beams, random_probes, wide_probes
from beamgym.sites.site import Site
from beamgym.tables.identity import Footprint, channel_hashes, row_hashes
from beamgym.tables.splits import SPLITS, contiguous_blocks, split_blocks

_MOST_REPEATS = 3  # of a surveyed user of the mean weight
PER_USER: dict[str, tuple[Any, ...]] = {  # the axes after the users', the kinds of dtype, and the bound of indices
    "sweeps_db": ((None,), "f"),
    "splits": ((), "iu", len(SPLITS)),
    "blocks": ((), "iu"),
    "weights": ((), "iuf"),
    "positions_m": ((None,), "iuf"),
    "identities": ((None,), "iu"),
    "channels": ((None,), "c"),
    "faultless_hashes": ((), "i"),
    "reference_db": ((), "f"),
    "reference_beam": ((), "iu"),
}


@dataclass(frozen=True, eq=False)
class SweepTable:
    """A scenario's users: each one's true level on each beam, and its split. `from_sweeps` makes one.

    Attributes:
        sweeps_db: (users, beams) float32, the true RSRP, not clipped at the floor. Probe-only beams come last.
        floor_db: The weakest level that can be reported.
        layout: What each serving beam stands for.
        splits: (users,), 0 for training, 1 for validation and 2 for test.
        blocks: (users,) whole numbers. The users of a block are held out together, and count as one in intervals.
        weights: (users,), relative within a split; None is equal.
        groups: Each group's name, and (users,) true for its members.
        noise_power_db: On the scale of the levels, if it is known.
        positions_m: (users, 2 or 3).
        identities: (users, any) hashes of who each user is, where its levels alone do not tell.
        channels: (users, antennas) complex, in units of the noise amplitude.
        faultless_hashes: (users,), the hashes of the channels before any array faults, which do not change a user.
        estimate_snr_db: The quality of a survey's channel estimates; None is exact.
        covariances: Each link's, where `channels` do not give them. With either, users can choose probe-only beams.
        codebook: (beams, antennas), each AP's serving beams.
        probing_codebook: (probes, APs, antennas), the probe-only beams, if they are known.
        reference_db, reference_beam: (users,), the best of the default codebook, if this is another.
        site: The map, if there is one.
        block_sites: The map of each block, where the users are from many.
        credit: Whom the data is owed to; by default as the site says.
        oversampled: Rare users were drawn more often than they occur, and `weights` undo that. Surveys are then thinned
            back to the population, which has only few of them.
        notes: What was read, for the user to check.
        level_unit: That of the scenario, if it states one. NR's reports have a ceiling only in "dBm".

    Example:
        >>> table = beamgym.SweepTable.from_sweeps(np.tile([-80, -70, -90], (40, 1)))
        >>> table.beams, table.floor_db, len(table.users("test"))
        (3, -90.0, 8)
    """

    sweeps_db: NDArray
    floor_db: float
    layout: BeamLayout
    splits: NDArray
    blocks: NDArray
    weights: NDArray | None = None
    groups: dict[str, NDArray] = field(default_factory=dict)
    noise_power_db: float | None = None
    positions_m: NDArray | None = None
    identities: NDArray | None = None
    channels: NDArray | None = None
    faultless_hashes: NDArray | None = None
    estimate_snr_db: float | None = None
    covariances: Covariances | Deferred | None = None
    codebook: NDArray | None = None
    probing_codebook: NDArray | None = None
    reference_db: NDArray | None = None
    reference_beam: NDArray | None = None
    site: Site | None = None
    block_sites: tuple[Site, ...] = ()
    notes: tuple[str, ...] = ()
    credit: str = ""
    oversampled: bool = False
    level_unit: str = "dB"

    def __post_init__(self) -> None:
        if self.site and not self.credit:
            object.__setattr__(self, "credit", self.site.credit)

    @classmethod
    def from_sweeps(
        cls,
        sweeps_db: ArrayLike,
        *,
        split_seed: int = 0,
        floor_db: float | None = None,
        groups: Mapping[str, ArrayLike] | ArrayLike | None = None,
        positions_m: ArrayLike | None = None,
        weights: ArrayLike | None = None,
        blocks: ArrayLike | None = None,
        identities: ArrayLike | None = None,
        noise_power_db: float | None = None,
    ) -> Self:
        """Check and split a scenario's sweeps: 70% of the users train, 10% validate and 20% test.

        Args:
            sweeps_db: True levels in dB, as (users, beams) or (users, APs, ...). NaN and −inf mean not heard.
            split_seed: Fixes who is in which split.
            floor_db: The weakest level that can be reported; by default the weakest heard in training.
            groups: A label for each user, or a name and a (users,) mask for each group. Results are given for each.
            positions_m: (users, 2 or 3), for the report's map.
            weights: (users,) positive, each user's share of the population; by default equal. A survey has every
                user, and repeats the heavy ones.
            blocks: (users,) labels; a block is held out whole. Rows are often like their neighbours, so the default is
                40 contiguous blocks. For independent users, `np.arange(users)` gives narrower intervals.
            identities: (users,) whole numbers that stay with a user whatever the options. With them, a test user is
                known to have been in a fit even if its levels have changed.
            noise_power_db: The noise on the scale of the levels. With it, results have rates.

        Returns:
            The table, which holds a copy of the sweeps.

        Example:
            >>> sweeps_db = np.random.default_rng(0).normal(-80, 5, (200, 3, 8))  # 3 APs of 8 beams
            >>> table = beamgym.SweepTable.from_sweeps(sweeps_db, groups=["near", "far"] * 100, floor_db=-100)
            >>> table.beams, table.layout.shape, list(table.groups)
            (24, (3, 8), ['far', 'near'])
        """
        given = np.asarray(sweeps_db)
        if given.ndim < 2 or given.dtype.kind not in "iuf" or not given.size:
            raise ValueError(f"sweeps_db must be real numbers of users × beams, not {given.dtype} {given.shape}")
        users = len(given)
        shape = given.shape[1:]
        checks.table_size("sweeps_db", users, prod(shape))
        levels_db = np.array(given, np.float32, order="C").reshape(users, -1)
        levels_db[np.isneginf(levels_db) | np.ma.getmaskarray(np.asanyarray(sweeps_db)).reshape(users, -1)] = np.nan
        blocks = contiguous_blocks(users) if blocks is None else np.unique(blocks, return_inverse=True)[1]
        splits = split_blocks(checks.stored_array("blocks", blocks, (users,), "i"), split_seed)
        if groups is not None and not isinstance(groups, Mapping):
            groups = {label: np.asarray(groups) == label for label in np.unique(groups)}
        table = cls(
            levels_db,
            fill_unheard(levels_db, splits, floor_db),
            BeamLayout(shape if len(shape) > 1 else (1, *shape)),
            splits,
            blocks,
            weights=None if weights is None else np.array(weights, float),
            groups={str(name): np.array(members) for name, members in (groups or {}).items()},
            noise_power_db=noise_power_db,
            positions_m=None if positions_m is None else np.array(positions_m, float),
            identities=None if identities is None else np.array(identities).reshape(-1, 1),
        )
        table.check()
        return table

    @property
    def beams(self) -> int:
        """How many beams can be probed."""
        return self.sweeps_db.shape[1]

    @property
    def serving_beams(self) -> int:
        """How many of the beams, from the first on, can serve."""
        return prod(self.layout.shape)

    @property
    def spatial(self) -> Covariances | Deferred | None:
        """The covariances, or those of the channels."""
        if self.channels is None:
            return self.covariances
        return Factors(self.channels[:, None, None], (1, self.channels.shape[1]))

    @cached_property
    def best_beam(self) -> NDArray:
        """Each user's best serving beam."""
        if self.reference_beam is not None:
            return self.reference_beam
        return self.sweeps_db[:, : self.serving_beams].argmax(axis=1)

    @cached_property
    def best_db(self) -> NDArray:
        """What an ideal exhaustive search finds, clipped at the floor."""
        best_db = self.reference_db
        if best_db is None:
            best_db = self.sweeps_db[np.arange(len(self.sweeps_db)), self.best_beam]
        return np.maximum(best_db, np.float32(self.floor_db))

    @cached_property
    def digest(self) -> str:
        """A hash of all that a result can depend on."""
        layout = self.layout
        facts = (self.floor_db, self.noise_power_db, self.estimate_snr_db, self.oversampled, self.level_unit)
        names = (list(self.groups), layout.shape, layout.ids)
        columns = [*self.per_user().values(), *self.groups.values()]
        beams = (layout.azimuth_deg, layout.zenith_deg, self.codebook, self.probing_codebook)
        return digest(repr((facts, names)), *columns, *beams)

    @cached_property
    def footprint(self) -> Footprint:
        """The training and validation users, as hashes."""
        return self.footprint_of(np.flatnonzero(self.splits != SPLITS.index("test")))

    def footprint_of(self, rows: NDArray) -> Footprint:
        """These users, as hashes."""
        some_rows = rows[:: len(rows) * self.serving_beams // 50_000 + 1]
        return Footprint.of(*self._hashes(rows), self.sweeps_db[some_rows, : self.serving_beams])

    def footprint_of_episodes(self, split: str, episode_keys: NDArray, users: NDArray) -> Footprint:
        """The users that these episodes of a split meet. Without `users`, any of the split may come."""
        return self.footprint_of(np.unique(users) if len(users) else self.users(split))

    def known_episodes(self, footprint: Footprint, split: str, episode_keys: NDArray, users: NDArray) -> NDArray:
        """Whether each episode meets a user of the footprint."""
        if not len(users):
            return np.full(len(episode_keys), self.count_seen(footprint, split) > 0)
        identities, contents, _ = self._hashes(users)
        return footprint.holds(identities, contents)

    def count_seen(self, footprint: Footprint, split: str) -> int:
        """How many users of a split a fit with this footprint has seen."""
        return footprint.count(*self._hashes(self.users(split)), self.footprint)

    def site_of(self, row: int) -> Site | None:
        """The map that this user is on, if there is one."""
        return self.block_sites[self.blocks[row]] if self.block_sites else self.site

    def per_user(self) -> dict[str, NDArray]:
        """The arrays that have a row for each user, by name."""
        return {name: vars(self)[name] for name in PER_USER if vars(self)[name] is not None}

    def check(self) -> None:
        """Raise `ValueError` unless the columns fit together. Compiled code trusts them."""
        if not isinstance(self.sweeps_db, np.ndarray) or self.sweeps_db.dtype != np.float32:
            raise ValueError("sweeps_db must be a float32 array: make the table with SweepTable.from_sweeps")
        users = len(self.sweeps_db)
        for name, (axes, *limits) in PER_USER.items():
            if vars(self)[name] is not None or name in ("splits", "blocks"):
                checks.stored_array(name, vars(self)[name], (users, *axes), *limits)
        checks.integer("the layout's number of beams", self.serving_beams, 1, self.beams)
        checks.number("floor_db", self.floor_db)
        checks.number("noise_power_db", self.noise_power_db or 0)
        if self.codebook is not None:
            checks.stored_array("codebook", self.codebook, (None, None), "c")
        if self.probing_codebook is not None:
            probes = self.beams - self.serving_beams
            checks.stored_array("probing_codebook", self.probing_codebook, (probes, None, None), "c")
        for name, members in self.groups.items():
            checks.stored_array(f"the mask of the group {name!r}", members, (users,), "b")
        if self.covariances is not None and len(self.covariances) != users:
            raise ValueError(f"covariances must be those of the {users} users, not of {len(self.covariances)}")
        if self.weights is not None and self.weights.min() <= 0:
            raise ValueError("weights must be positive")
        if self.positions_m is not None and self.positions_m.shape[1] not in (2, 3):
            raise ValueError(f"positions_m must have 2 or 3 columns, not {self.positions_m.shape[1]}")

    def users(self, split: str) -> NDArray:
        """The rows of the "train", "val" or "test" split."""
        users = np.flatnonzero(self.splits == SPLITS.index(split))
        if not len(users):
            raise ValueError(f"the {split} split has no users: bring more data, or try another split_seed")
        return users

    def weights_of(self, users: NDArray) -> NDArray:
        """The users' shares among themselves."""
        weights = np.ones(len(users)) if self.weights is None else self.weights[users]
        return weights / weights.sum()

    def population(self, split: str, rng: np.random.Generator) -> tuple[NDArray, NDArray]:
        """The users of a split that a network would meet, each once, and their shares."""
        users = self.users(split)
        weights = self.weights_of(users)
        kept = users[rng.random(len(users)) < weights / weights.max()]
        if self.oversampled:
            return kept, np.full(len(kept), 1 / len(kept))
        return users, weights

    def surveyed(self, split: str, size: int | None, rng: np.random.Generator) -> tuple[NDArray, NDArray | None]:
        """The rows of a survey of at most `size` sweeps, and each one's route if they lie on routes."""
        users, weights = self.population(split, rng)
        # Repeats give every agent the population's mix, and lose nobody.
        one_sweep = max(weights.min(), weights.mean() / _MOST_REPEATS)
        rows = users.repeat(np.rint(weights / one_sweep).clip(1).astype(int))
        if size is not None and size < len(rows):
            rows = np.sort(rng.choice(rows, size, replace=False))
        return rows, None

    def only_surveyed(self, rows: NDArray) -> Self:
        """The table from which a simulator can give no other sweeps than these, which are rows of surveys."""
        return replace(self.subset(rows), weights=None)

    def subset(self, keep: NDArray) -> Self:
        """The table of only these rows."""
        columns: dict[str, Any] = {name: column[keep] for name, column in self.per_user().items()}
        if self.covariances is not None:
            columns["covariances"] = self.covariances[keep]
        return replace(self, groups={name: members[keep] for name, members in self.groups.items()}, **columns)

    def with_horizon(self, horizon: int) -> Self:
        """The table whose surveys reach this many slots ahead."""
        raise ValueError("a horizon needs users who move, and those of this scenario stand still: leave horizon out")

    def through(self, codebook: NDArray) -> Self:
        """The same users, and the same best level, seen through another codebook."""
        if self.channels is None:
            raise ValueError("a codebook needs channels, and this scenario has none: use the cell")
        codebook = ula.checked_codebook(codebook, self.channels.shape[1])
        return replace(
            self,
            sweeps_db=np.hstack([sweeps_through(self.channels, codebook), self.sweeps_db[:, self.serving_beams :]]),
            layout=BeamLayout((1, len(codebook))),
            codebook=codebook,
            reference_db=self.best_db,
            reference_beam=self.best_beam,
        )

    def with_probes(self, codebook: Any, name: str = "probing_beams") -> Self:
        """The same users with these probe-only beams in place of any others: an array, "wide", "random" or None."""
        serving_db = self.sweeps_db[:, : self.serving_beams]
        spatial = self.spatial
        if codebook is None:
            return replace(self, sweeps_db=np.ascontiguousarray(serving_db), probing_codebook=None)
        if spatial is None:
            raise ValueError(
                f"{name} needs channels or covariances, and this scenario has only levels: "
                "measured probes go in probing_data"
            )
        if isinstance(codebook, str):
            if codebook == "random":
                codebook = random_probes(spatial.aps, prod(spatial.panel))
            elif self.codebook is None:
                raise ValueError("wide beams are made to cover the serving ones, so the table needs their codebook")
            else:
                codebook = wide_probes(self.codebook, spatial.aps, spatial.panel)
        codebook = checked_beams(name, codebook, spatial.aps, prod(spatial.panel))
        checks.table_size(f"the sweep table with {name}", len(serving_db), self.serving_beams + len(codebook))
        probes_db = to_db(np.vstack([part.powers(codebook) for part in in_parts(spatial)]))
        return replace(self, sweeps_db=np.hstack([serving_db, probes_db]), probing_codebook=codebook)

    def _hashes(self, rows: NDArray) -> tuple[NDArray, NDArray, NDArray]:
        identities = np.empty((len(rows), 0), np.int64) if self.identities is None else self.identities[rows]
        return identities, self._contents[rows], self.blocks[rows]

    @cached_property
    def _contents(self) -> NDArray:
        if self.faultless_hashes is not None:
            return self.faultless_hashes
        if self.channels is not None:
            return channel_hashes(self.channels)
        return row_hashes(self.sweeps_db[:, : self.serving_beams], float(np.float32(self.floor_db)))

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        return self  # nothing writes to a table


def fill_unheard(levels_db: NDArray, splits: NDArray, floor_db: float | None) -> float:
    """Overwrite NaN with the floor, and return it. By default it is the weakest level heard in training."""
    if floor_db is None:
        floor_db = float(np.fmin.reduce(levels_db, None, where=(splits == 0)[:, None], initial=np.inf))
    floor_db = checks.number("floor_db (by default the weakest level heard in training)", floor_db)
    for part in chunks(len(levels_db), 2**18 // levels_db.shape[1]):
        np.copyto(levels_db[part], floor_db, where=np.isnan(levels_db[part]))
    return floor_db


def sweeps_through(channels: NDArray, codebook: NDArray) -> NDArray:
    checks.table_size("this codebook's sweep table", len(channels), len(codebook))
    return to_db(ula.gains(channels, codebook))
