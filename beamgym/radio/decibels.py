"""Between powers and levels in dB, by short series. They vectorise, and the C library's functions do not."""

import math

import numpy as np
from numpy.typing import NDArray

from beamgym.compiled import inlined, lean_kernel

SILENCE_DB = -250.0  # the true level of a beam that no path reaches
_ROOT_HALF_BITS = 0x3F3504F3  # √½ as a float32
f32 = np.float32


@lean_kernel
def to_db(power: NDArray) -> NDArray:
    """Overwrite a contiguous float32 array of powers with their levels in dB."""
    values = power.reshape(-1)
    for i in range(len(values)):
        values[i] = decibels(values[i])
    return power


@inlined
def decibels(power: np.float32) -> float:
    """10·log₁₀, from the exponent's bits and a series in the rest. It is good to 0.00002 dB."""
    bits = f32(max(power, f32(10 ** (SILENCE_DB / 10)))).view(np.int32)
    octaves = np.int32((bits - _ROOT_HALF_BITS) >> 23)
    mantissa = np.int32(bits - (octaves << 23)).view(f32)
    s = (mantissa - 1.0) / (mantissa + 1.0)
    log = octaves * math.log(2) + 2 * s * (1 + s * s * (1 / 3 + s * s * (1 / 5 + s * s * (1 / 7))))
    return log * (10 / math.log(10))


@inlined
def amplitude(level_db: float) -> np.float32:
    """10^(level/20), within ±300 dB. It is good to 0.00003 dB."""
    octaves = f32(min(max(level_db, -300.0), 300.0) * (math.log2(10) / 20))
    whole = np.rint(octaves)
    x = (octaves - whole) * f32(math.log(2))
    rest = f32(1) + x * (f32(1) + x * (f32(1 / 2) + x * (f32(1 / 6) + x * (f32(1 / 24) + x * f32(1 / 120)))))
    return rest * np.int32((np.int32(whole) + 127) << 23).view(f32)
