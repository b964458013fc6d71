"""Spatial covariances, from which the power of any beam follows. A beam w has the power wᴴRw on a link.

A codebook is (probes, APs, antennas), with the antennas row-major over the panel. The powers of a probe's APs add.
"""

import functools
import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.typing import NDArray

from beamgym.compiled import chunks, fast_inlined, fast_kernel
from beamgym.radio.ula import complex_normal
from beamgym.tensors import Array, like, namespace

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

    def real_shape(self) -> tuple[int, int]:
        """The rows and columns of real numbers that they take."""
        *rows, columns = self.values.shape
        return math.prod(rows), 2 * columns

    def powers(self, codebook: Array) -> Array:
        """The linear power of each probe, as (users, probes).

        The codebook is (probes, APs, antennas), or each user's own as (users, probes, APs, antennas). For a torch
        tensor, the powers are a tensor on its device, with gradients.
        """
        expected = (self.aps, math.prod(self.panel))
        if tuple(codebook.shape[-2:]) != expected or codebook.shape[:-3] not in ((), (len(self),)) or codebook.ndim < 3:
            raise ValueError(
                f"a codebook must be probes × {expected[0]} APs × {expected[1]} antennas, or one such for each of the "
                f"{len(self)} users, not of shape {tuple(codebook.shape)}"
            )
        xp = namespace(codebook)
        weights = codebook.astype(np.complex64) if xp is np else codebook.to(xp.complex64)
        return self._powers(like(codebook, self.values), weights)

    def own_powers(self, rows: NDArray, weights: NDArray) -> NDArray:
        """The power of one probe for each of these rows, as the simulator needs it: compiled, and with no checks."""
        raise NotImplementedError

    def _powers(self, values: Array, codebook: Array) -> Array:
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

    def own_powers(self, rows: NDArray, weights: NDArray) -> NDArray:
        return _own_lag_powers(self.values, rows, weights)

    def _powers(self, values: Array, codebook: Array) -> Array:
        if codebook.ndim == 3:
            return (_real_pairs(values, 3) @ _real_pairs(lag_weights(codebook, self.panel), 3).T).clip(0)
        # A covariance is a weighted sum of plane waves from a fixed grid, and large products beat many small ones.
        waves, spectra = (like(codebook, each) for each in _wave_basis(self.panel))
        amplitudes = _real_pairs(codebook, 1) @ waves
        strengths = _real_pairs(values, 2) @ spectra
        users, probes = codebook.shape[:2]
        return ((amplitudes**2).reshape(users, probes, -1) * strengths.reshape(users, 1, -1)).sum(2).clip(0)

    def weighted(self, weights: NDArray) -> NDArray:
        """`powers`, from a codebook's `lag_weights`."""
        return np.maximum(_real_pairs(self.values, 3) @ _real_pairs(weights, 3).T, 0)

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

    def own_powers(self, rows: NDArray, weights: NDArray) -> NDArray:
        return _own_factor_powers(self.values, rows, weights)

    def _powers(self, values: Array, codebook: Array) -> Array:
        users, aps, rank, antennas = values.shape
        if codebook.ndim == 4:
            amplitudes = values @ namespace(codebook).moveaxis(codebook, 1, 3).conj()
            return (amplitudes.real**2 + amplitudes.imag**2).sum((1, 2))
        power = 0
        for ap in range(aps):  # one at a time, which bounds the memory
            amplitudes = values[:, ap].reshape(-1, antennas) @ codebook[:, ap].conj().T
            power += (abs(amplitudes) ** 2).reshape(users, rank, len(codebook)).sum(1)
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

    def real_shape(self) -> tuple[int, int]:
        rows, columns = self.make(self.rows[:1]).real_shape()
        return rows * len(self), columns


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


def lag_weights(codebook: Array, panel: tuple[int, int]) -> Array:
    """Each beam's autocorrelation, laid out as `Lags`. A power is the real dot product of the two."""
    fft = namespace(codebook).fft
    size = (2 * panel[0] - 1, 2 * panel[1] - 1)
    spectrum = fft.fft2(codebook.reshape(*codebook.shape[:-1], *panel), size)
    weights = fft.rfft2(spectrum.real**2 + spectrum.imag**2).conj() * (2 / (size[0] * size[1]))
    weights[..., 0] /= 2  # each other column stands for its mirror image too
    return weights


@functools.cache
def _wave_basis(panel: tuple[int, int]) -> tuple[NDArray, NDArray]:
    """Real matrices that give a beam's amplitudes on the grid of waves, and the strengths that lags give those."""
    size = (2 * panel[0] - 1, 2 * panel[1] - 1)
    antennas = math.prod(panel)
    parts = np.array([[1], [1j]], complex)
    units: NDArray = np.kron(np.eye(antennas), parts).reshape(-1, *panel)
    waves = np.fft.fft2(units, size).reshape(2 * antennas, -1).view(float)
    unit_lags: NDArray = np.kron(np.eye(size[0] * panel[1]), parts).reshape(-1, size[0], panel[1])
    unit_lags[..., 1:] *= 2  # each of these stands for its mirror image too
    spectra = np.fft.fft2(unit_lags, size).real.reshape(len(unit_lags), -1) / math.prod(size)
    return waves.astype(np.float32), spectra.repeat(2, axis=1).astype(np.float32)


def _real_pairs(values: Array, axes: int) -> Array:
    """So many last axes as one, of real and imaginary parts."""
    flat = values.reshape(*values.shape[:-axes], -1)
    xp = namespace(values)
    if xp is np:
        return np.ascontiguousarray(flat, np.complex64).view(np.float32)
    return xp.view_as_real(flat.resolve_conj()).flatten(-2)


@fast_kernel
def _own_lag_powers(lags: NDArray, users: NDArray, weights: NDArray) -> NDArray:
    """With a gap after each row of weights, the offsets in both directions lie along one axis, which vectorises."""
    _, aps, offsets, columns = lags.shape
    rows = (offsets + 1) // 2
    stride = 2 * columns
    spread = np.zeros((2, 2 * rows * stride), np.float32)  # real and imaginary parts
    overlaps = np.empty((2, rows * stride), np.float32)
    powers = np.zeros(len(users), np.float32)
    for i in range(len(users)):
        for ap in range(aps):
            for row in range(rows):
                for column in range(columns):
                    spread[0, row * stride + column] = weights[i, ap, row * columns + column].real
                    spread[1, row * stride + column] = weights[i, ap, row * columns + column].imag
            _autocorrelate(spread, rows, columns, overlaps)
            own = lags[users[i], ap]
            power = -overlaps[0, 0] * own[0, 0].real / 2  # each other offset stands for its mirror image too
            for row in range(rows):
                for across in range(1 - columns if row else 0, columns):
                    lag = own[row, across] if across >= 0 else own[-row, -across].conjugate()
                    power += (
                        overlaps[0, row * stride + across] * lag.real - overlaps[1, row * stride + across] * lag.imag
                    )
            powers[i] += 2 * power
    return powers


@fast_inlined
def _autocorrelate(spread: NDArray, rows: int, columns: int, overlaps: NDArray) -> None:
    overlaps[:] = 0
    for row in range(rows):
        for at in range(2 * columns * row, 2 * columns * row + columns):
            real = spread[0, at]
            imaginary = spread[1, at]
            later_real = spread[0, at:]
            later_imaginary = spread[1, at:]
            for offset in range(overlaps.shape[1]):
                overlaps[0, offset] += later_real[offset] * real + later_imaginary[offset] * imaginary
                overlaps[1, offset] += later_real[offset] * imaginary - later_imaginary[offset] * real


@fast_kernel
def _own_factor_powers(factors: NDArray, users: NDArray, weights: NDArray) -> NDArray:
    """The two parts of wᴴf are real dot products of f, with w and with jw."""
    values = factors.view(np.float32)
    along = weights.view(np.float32)
    across = (np.complex64(1j) * weights).view(np.float32)
    _, aps, rank, parts = values.shape
    powers = np.zeros(len(users), np.float32)
    for i, user in enumerate(users):
        for ap in range(aps):
            for factor in range(rank):
                real = np.float32(0)
                imaginary = np.float32(0)
                for part in range(parts):
                    real += along[i, ap, part] * values[user, ap, factor, part]
                    imaginary += across[i, ap, part] * values[user, ap, factor, part]
                powers[i] += real**2 + imaginary**2
    return powers


def _ramps(scale: NDArray, shift_v: NDArray, shift_u: NDArray, rows: NDArray, columns: NDArray) -> NDArray:
    """scale · exp(jπ(row · shift_v + column · shift_u)), as (users, APs, rows, columns)."""

    def phasors(shift: NDArray, offsets: NDArray) -> NDArray:
        phases_rad = shift.astype(np.float32)[..., None] * (np.pi * offsets).astype(np.float32)
        return np.cos(phases_rad) + 1j * np.sin(phases_rad)

    down = phasors(shift_v, rows) * scale.astype(np.float32)[..., None]
    return down[..., None] * phasors(shift_u, columns)[..., None, :]
