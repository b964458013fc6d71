"""The fixed errors of an array that is not calibrated."""

import numpy as np
from numpy.typing import NDArray

from beamgym import checks
from beamgym.options import option


def phase_error_option() -> float:
    meaning = "The standard deviation of each element's fixed phase error. No agent is told the errors."
    return option(0.0, meaning, checks.number, 0, 180)


def gain_error_option() -> float:
    return option(0.0, "The standard deviation of each element's fixed gain error.", checks.number, 0, 10)


def element_errors(array_keys: NDArray, antennas: int, phase_error_deg: float, gain_error_db: float) -> NDArray:
    """What each element of each array multiplies its channel by, as (arrays, antennas). Both errors are Gaussian."""
    draws = np.array([np.random.default_rng(key).standard_normal((2, antennas)) for key in array_keys])
    amplitudes = 10 ** (gain_error_db * draws[:, 0] / 20)
    return (amplitudes * np.exp(1j * np.radians(phase_error_deg) * draws[:, 1])).astype(np.complex64)
