"""Powers as levels in dB, quickly."""

import math

import numpy as np
from numpy.typing import NDArray

from beamgym.compiled import fast_lean_kernel

SILENCE_DB = -250.0  # the true level of a beam that no path reaches
_ROOT_HALF_BITS = 0x3F3504F3  # √½ as a float32


@fast_lean_kernel
def to_db(power: NDArray) -> NDArray:
    """Overwrite a contiguous float32 array of powers with their levels in dB, good to 0.00002 dB."""
    # A logarithm from the exponent bits and a short series vectorises; the C library's does not.
    values = power.reshape(-1)
    for i in range(len(values)):
        bits = np.float32(max(values[i], np.float32(10 ** (SILENCE_DB / 10)))).view(np.int32)
        octaves = (bits - _ROOT_HALF_BITS) >> 23
        mantissa = np.int32(bits - (octaves << 23)).view(np.float32)
        s = (mantissa - 1.0) / (mantissa + 1.0)
        log = octaves * math.log(2) + 2 * s * (1 + s * s * (1 / 3 + s * s * (1 / 5 + s * s / 7)))
        values[i] = log * (10 / math.log(10))
    return power
