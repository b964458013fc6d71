"""Beams that are made for probing, as (probes, APs, antennas). One probe may be sent from several APs at once."""

import numpy as np
from numpy.typing import ArrayLike, NDArray

from beamgym import checks

_NARROW_PER_WIDE = 8
_RANDOM_PROBES = 32


def checked_beams(name: str, codebook: ArrayLike, aps: int, antennas: int) -> NDArray:
    """A codebook of `checked_weights`."""
    codebook = checked_weights(name, codebook, aps, antennas)
    checks.integer(f"the number of beams in {name}", len(codebook), 1, checks.MAX_BEAMS)
    return codebook


def checked_weights(name: str, codebook: ArrayLike, aps: int, antennas: int) -> NDArray:
    """Probes that phase shifters can send, with at most one AP's power in each."""
    codebook = np.asarray(codebook)
    if aps == 1 and codebook.ndim == 2:
        codebook = codebook[:, None]
    if codebook.dtype.kind not in "iufc" or codebook.shape[1:] != (aps, antennas) or not len(codebook):
        expected = f"{aps} APs × {antennas} antennas" if aps > 1 else f"{antennas} antennas"
        raise ValueError(f"{name} must be a complex array of beams × {expected}, not {codebook.dtype} {codebook.shape}")
    moduli = abs(codebook).astype(float)
    power = np.square(moduli).sum(axis=(1, 2))
    largest = moduli.max(axis=2, keepdims=True)
    if not np.isfinite(power).all():
        raise ValueError(f"{name} holds NaN or infinity")
    if power.max() > 1 + 1e-4:
        raise ValueError(
            f"beam {power.argmax()} of {name} has {power.max():.4g} times the power of one AP, which is the most that "
            "a beam may have in all: scale it so that its squared moduli sum to 1"
        )
    if not power.all():
        raise ValueError(f"beam {power.argmin()} of {name} is all zero: leave it out")
    uneven = np.argwhere((moduli > 0) & (moduli < largest * (1 - 1e-4)))
    if len(uneven):
        raise ValueError(
            f"beam {uneven[0][0]} of {name} is not phase-only: an AP's elements must be off or have one modulus"
        )
    return codebook.astype(np.complex64)


def random_probes(aps: int, antennas: int, count: int = _RANDOM_PROBES, seed: int = 0) -> NDArray:
    """Pseudo-random 2-bit phases on every element of every AP."""
    quarters = np.random.default_rng(seed).integers(4, size=(count, aps, antennas))
    return (1j**quarters / np.sqrt(aps * antennas)).astype(np.complex64)


def wide_probes(serving: NDArray, aps: int, panel: tuple[int, int]) -> NDArray:
    """For each AP in turn, a wide beam over each eight of its `serving` beams, in order of azimuth."""
    beams = wide_beams(serving, panel, max(len(serving) // _NARROW_PER_WIDE, 1))
    is_sender = np.eye(aps, dtype=np.complex64)[:, None, :, None]
    return (is_sender * beams[:, None]).reshape(-1, aps, beams.shape[1])


def wide_beams(serving: NDArray, panel: tuple[int, int], count: int) -> NDArray:
    """(count, antennas): beams that divide one AP's `serving` beams among them by azimuth."""
    by_azimuth = np.lexsort(np.round(cosines_of(serving, panel), 4))
    return np.array([_wide_beam(serving[group], panel) for group in np.array_split(by_azimuth, count)])


def _wide_beam(narrow: NDArray, panel: tuple[int, int]) -> NDArray:
    """The sub-array, and its steering, whose weakest gain in the directions of these narrow beams is the largest."""
    lines = []
    for cosines, size in zip(cosines_of(narrow, panel), panel, strict=True):
        centre = (cosines.min() + cosines.max()) / 2
        elements = np.arange(size)
        fields = np.exp(1j * np.pi * np.outer(cosines - centre, elements)).cumsum(axis=1)
        weakest_gains = np.square(abs(fields)).min(axis=0) / (elements + 1)  # by the size of the sub-array
        active = 1 + weakest_gains.round(6).argmax()
        lines.append(np.exp(1j * np.pi * centre * elements) * (elements < active) / np.sqrt(active))
    return np.outer(*lines).ravel().astype(np.complex64)


def cosines_of(beams: NDArray, panel: tuple[int, int]) -> tuple[NDArray, NDArray]:
    """The direction cosines v and u to which each beam is steered, from its mean step in phase."""
    grid = beams.reshape(-1, *panel)
    down = grid[:, 1:] * grid[:, :-1].conj()
    across = grid[:, :, 1:] * grid[:, :, :-1].conj()
    return np.angle(down.sum(axis=(1, 2))) / np.pi, np.angle(across.sum(axis=(1, 2))) / np.pi
