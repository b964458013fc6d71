"""Spatial covariances, from which the power of any beam follows. A beam w has the power wᴴRw on a link.

A codebook is (probes, APs, antennas), with the antennas row-major over the panel. The powers of a probe's APs add.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from types import ModuleType
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from beamgym.compiled import chunks
from beamgym.radio.ula import complex_normal

_LINKS_AT_ONCE = 2**13


@dataclass(frozen=True, eq=False)
class Covariances:
    """Each user's covariance towards each AP, in linear power on the scale of the levels. Index it by users.

    Attributes:
        values: complex64, (users, APs, ...). `Lags` and `Factors` say what the other axes are.
        panel: The rows and columns of an AP's elements.
    """

    values: NDArray
    panel: tuple[int, int]

    @property
    def aps(self) -> int:
        return self.values.shape[1]

    def __len__(self) -> int:
        return len(self.values)

    def __getitem__(self, users: NDArray | slice) -> Self:
        return replace(self, values=self.values[users])

    def loaded(self) -> Self:
        return self

    def powers(self, codebook: NDArray) -> NDArray:
        """The linear power of each probe of a (probes, APs, antennas) codebook, as (users, probes)."""
        raise NotImplementedError

    def beam_powers(self, beams: NDArray) -> NDArray:
        """The linear power of the same (beams, antennas) from each AP alone, as (users, APs · beams)."""
        links = replace(self, values=self.values.reshape(-1, 1, *self.values.shape[2:]))
        return links.powers(beams[:, None]).reshape(len(self), -1)

    def matrices(self) -> NDArray:
        """The covariances written out, as (users, APs, antennas, antennas)."""
        raise NotImplementedError

    def changed(self, gain: NDArray, shift_v: NDArray, shift_u: NDArray) -> Self:
        """Each link with its power times `gain`, and its direction cosines shifted. Each is (users, APs)."""
        raise NotImplementedError

    def estimated(self, rng: np.random.Generator, noise_power: float, samples: int) -> Self:
        """With the error that is left when `samples` noisy snapshots are averaged, and the noise is taken off."""
        raise NotImplementedError


class Lags(Covariances):
    """Covariances of exact arrays and paths that add in power, so that an entry depends only on its elements' offset.

    `values` is (users, APs, 2 · rows − 1, columns): the entry for each offset in rows (0, 1, …, then …, −2, −1) and
    each offset in columns from 0 up. The other offsets are their conjugates.
    """

    @classmethod
    def zeros(cls, users: int, aps: int, panel: tuple[int, int]) -> Self:
        return cls(np.zeros((users, aps, 2 * panel[0] - 1, panel[1]), np.complex64), panel)

    def powers(self, codebook: NDArray) -> NDArray:
        return self.weighted(lag_weights(codebook, self.panel))

    def weighted(self, weights: NDArray) -> NDArray:
        """`powers`, from a codebook's `lag_weights`."""
        return np.maximum(_real_pairs(self.values) @ _real_pairs(weights).T, 0)

    def matrices(self) -> NDArray:
        row, column = np.indices(self.panel).reshape(2, -1)
        down = row[:, None] - row
        across = column[:, None] - column
        stored = self.values[..., down, abs(across)]
        mirrored = self.values[..., -down, abs(across)].conj()
        return np.where(across >= 0, stored, mirrored)

    def changed(self, gain: NDArray, shift_v: NDArray, shift_u: NDArray) -> Self:
        ramps = _ramps(gain, shift_v, shift_u, self._row_offsets, np.arange(self.panel[1]))
        return replace(self, values=self.values * ramps)

    def estimated(self, rng: np.random.Generator, noise_power: float, samples: int) -> Self:
        rows, columns = self.panel
        pairs = np.outer(rows - abs(self._row_offsets), columns - np.arange(columns)).astype(np.float32)
        element_power = self.values[..., :1, :1].real
        errors = complex_normal(rng, self.values.shape)
        mirrored = errors[..., -np.arange(2 * rows - 1), 0].conj()  # the first column holds its own conjugates
        errors[..., 0] = (errors[..., 0] + mirrored) * 0.5**0.5
        errors *= np.sqrt((2 * element_power + noise_power) * noise_power / samples) / np.sqrt(pairs)
        errors += self.values
        return replace(self, values=errors)

    @property
    def _row_offsets(self) -> NDArray:
        return np.r_[0 : self.panel[0], 1 - self.panel[0] : 0]


class Factors(Covariances):
    """Covariances as sums of f·fᴴ. `values` is (users, APs, rank, antennas); a narrowband channel has rank 1."""

    def powers(self, codebook: NDArray) -> NDArray:
        users, aps, rank, antennas = self.values.shape
        power = np.zeros((users, len(codebook)), np.float32)
        for ap in range(aps):
            amplitudes = self.values[:, ap].reshape(-1, antennas) @ codebook[:, ap].conj().T.astype(np.complex64)
            power += np.square(abs(amplitudes)).reshape(users, rank, len(codebook)).sum(axis=1)
        return power

    def matrices(self) -> NDArray:
        return self.values.swapaxes(2, 3) @ self.values.conj()

    def changed(self, gain: NDArray, shift_v: NDArray, shift_u: NDArray) -> Self:
        rows, columns = self.panel
        ramps = _ramps(np.sqrt(gain), shift_v, shift_u, np.arange(rows), np.arange(columns))
        return replace(self, values=self.values * ramps.reshape(*gain.shape, 1, -1))

    def estimated(self, rng: np.random.Generator, noise_power: float, samples: int) -> Self:
        errors = complex_normal(rng, self.values.shape) * (noise_power / samples / self.values.shape[2]) ** 0.5
        return replace(self, values=self.values + errors)


@dataclass(frozen=True, eq=False)
class Deferred:
    """Covariances that are made only when they are needed: `make(rows)` gives those of some of these `rows`."""

    make: Callable[[NDArray], Covariances]
    rows: NDArray
    aps: int
    panel: tuple[int, int]

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, users: NDArray | slice) -> Self:
        return replace(self, rows=self.rows[users])

    def loaded(self) -> Covariances:
        return joined(list(in_parts(self)))


def joined(parts: Sequence[Covariances]) -> Covariances:
    """The users of all parts, in order. Factors of a lower rank are padded with zeros."""
    _, aps, _, width = parts[0].values.shape
    rank = max(part.values.shape[2] for part in parts)
    values = np.zeros((sum(map(len, parts)), aps, rank, width), np.complex64)
    filled = 0
    for part in parts:
        values[filled : filled + len(part), :, : part.values.shape[2]] = part.values
        filled += len(part)
    return replace(parts[0], values=values)


def in_parts(covariances: Covariances | Deferred) -> Iterator[Covariances]:
    """Yields the covariances of a few users at a time."""
    for part in chunks(len(covariances), max(_LINKS_AT_ONCE // covariances.aps, 1)):
        if isinstance(covariances, Deferred):
            yield covariances.make(covariances.rows[part])
        else:
            yield covariances[part]


def lag_weights(codebook: Any, panel: tuple[int, int], fft: ModuleType = np.fft) -> Any:
    """Each beam's autocorrelation, laid out as `Lags`. A power is the real dot product of the two.

    With `torch.fft`, this takes a tensor and can be differentiated.
    """
    size = (2 * panel[0] - 1, 2 * panel[1] - 1)
    spectrum = fft.fft2(codebook.reshape(*codebook.shape[:-1], *panel), size)
    weights = fft.rfft2(spectrum.real**2 + spectrum.imag**2).conj() * (2 / (size[0] * size[1]))
    weights[..., 0] /= 2  # each other column stands for its mirror image too
    return weights


def _real_pairs(values: NDArray) -> NDArray:
    return np.ascontiguousarray(values, np.complex64).reshape(len(values), -1).view(np.float32)


def _ramps(scale: NDArray, shift_v: NDArray, shift_u: NDArray, rows: NDArray, columns: NDArray) -> NDArray:
    """scale · exp(jπ(row · shift_v + column · shift_u)), as (users, APs, rows, columns)."""

    def phasors(shift: NDArray, offsets: NDArray) -> NDArray:
        phases_rad = shift.astype(np.float32)[..., None] * (np.pi * offsets).astype(np.float32)
        return np.cos(phases_rad) + 1j * np.sin(phases_rad)

    down = phasors(shift_v, rows) * scale.astype(np.float32)[..., None]
    return down[..., None] * phasors(shift_u, columns)[..., None, :]
