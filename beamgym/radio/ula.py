"""A uniform linear array at half-wavelength spacing: its channels, its codebooks and their gains.

Channels are (users, antennas) and codebooks (beams, antennas). A beam c has the gain |cᴴh|² on a channel h.
"""

import numpy as np
from numpy.typing import ArrayLike, NDArray


def steering(cosines: ArrayLike, antennas: int) -> NDArray:
    """The unit-norm response exp(−jπ·m·cos ψ)/√M to a wave at the angle ψ from the array's axis."""
    phases_rad = (np.multiply.outer(cosines, np.arange(antennas)) % 2 * -np.pi).astype(np.float32)
    return from_phases(phases_rad)


def from_phases(phases_rad: NDArray) -> NDArray:
    return ((np.cos(phases_rad) + 1j * np.sin(phases_rad)) / np.sqrt(phases_rad.shape[-1])).astype(np.complex64)


def dft_cosines(beams: int) -> NDArray:
    """Evenly spread over all angles, in order. With as many beams as antennas, these are the DFT's."""
    return np.sort((2 * np.arange(beams) / beams + 1) % 2 - 1)[::-1]


def dft_codebook(beams: int, antennas: int) -> NDArray:
    return steering(dft_cosines(beams), antennas)


def gains(channels: NDArray, codebook: NDArray) -> NDArray:
    return abs(channels @ codebook.conj().T) ** 2


def equal_gain_bound(channels: NDArray) -> NDArray:
    """‖h‖₁²/M: the gain of the best phase-only beam for each channel."""
    return abs(channels).sum(axis=1) ** 2 / channels.shape[1]


def mean_power(channels: NDArray) -> float:
    return float(np.mean(np.square(abs(channels), dtype=float)))


def cluster_channels(
    mean_angles_rad: NDArray, antennas: int, paths: int, spread_rad: float, rng: np.random.Generator
) -> NDArray:
    """h = √(M/L) Σ α·a(ψ), with α ~ CN(0, 1) and ψ Laplacian about each mean, with `spread_rad` as its deviation."""
    channels = np.zeros((len(mean_angles_rad), antennas), np.complex64)
    for _ in range(paths):
        angles_rad = rng.laplace(mean_angles_rad, spread_rad / np.sqrt(2))
        channels += complex_normal(rng, (len(channels), 1)) * steering(np.cos(angles_rad), antennas)
    return channels * (antennas / paths) ** 0.5


def complex_normal(rng: np.random.Generator, shape: tuple[int, ...]) -> NDArray:
    return rng.standard_normal((*shape, 2), np.float32).view(np.complex64)[..., 0] * 0.5**0.5


def checked_channels(channels: ArrayLike) -> NDArray:
    channels = np.asarray(channels)
    if channels.ndim != 2 or not channels.size or channels.dtype.kind != "c":
        raise ValueError(f"channels must be a complex array of users × antennas, not {channels.dtype} {channels.shape}")
    bad = np.flatnonzero(~np.isfinite(channels).all(axis=1))
    if len(bad):
        raise ValueError(
            f"channels hold NaN or infinity in {len(bad)} rows (the first is row {bad[0]}): remove those rows"
        )
    if not channels.any():
        raise ValueError("the channels are all zero")
    return channels


def checked_codebook(codebook: ArrayLike, antennas: int) -> NDArray:
    codebook = np.asarray(codebook)
    if codebook.dtype.kind not in "fc" or codebook.ndim != 2 or not len(codebook) or codebook.shape[1] != antennas:
        raise ValueError(
            f"a codebook must be a complex array of beams × {antennas} antennas, not {codebook.dtype} {codebook.shape}"
        )
    if not np.allclose(abs(codebook), antennas**-0.5, rtol=1e-4, atol=0):
        raise ValueError(f"the codebook is not phase-only: its complex weights must all have the modulus 1/√{antennas}")
    return codebook.astype(np.complex64)
