"""The codebook paper's network, with its gradient in closed form.

Beam n has the power pₙ = |cₙᴴh|², s = softmax(p), and the label is the strongest beam. The loss of a batch is
−Σ (1 − s)^ζ log s over the labels: focal loss, which is cross-entropy at ζ = 0. Channels come as (users, 2, antennas),
real and imaginary parts apart, so that the loops vectorise.
"""

import math
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from beamgym.compiled import fast_kernel


def split_parts(channels: NDArray) -> NDArray:
    return np.stack([channels.real, channels.imag], axis=1).astype(np.float32)


class Trainer(NamedTuple):
    """Mini-batch descent on `phases_rad`, in place. Adam's moments last from one call to the next."""

    phases_rad: NDArray
    moments: NDArray
    steps: NDArray  # (1,): how many it has taken
    learning_rate: float
    adam: bool

    @classmethod
    def of(cls, phases_rad: NDArray, learning_rate: float, adam: bool) -> Self:
        return cls(phases_rad, np.zeros((2, *phases_rad.shape), np.float32), np.zeros(1, int), learning_rate, adam)

    def train(self, channels: NDArray, epochs: int, batch: int, focus: float, rng: np.random.Generator) -> None:
        for _ in range(epochs):
            _epoch(self, channels, rng.permutation(len(channels)), batch, float(focus))


@fast_kernel
def loss_and_gradient(phases_rad: NDArray, channels: NDArray, users: NDArray, focus: float) -> tuple[float, NDArray]:
    beams, antennas = phases_rad.shape
    norm = np.float32(antennas**-0.5)
    cos = np.empty_like(phases_rad)
    sin = np.empty_like(phases_rad)
    for n in range(beams):
        for m in range(antennas):
            cos[n, m] = norm * math.cos(phases_rad[n, m])
            sin[n, m] = norm * math.sin(phases_rad[n, m])
    gradient = np.zeros_like(phases_rad)
    y_re = np.empty(beams, np.float32)
    y_im = np.empty(beams, np.float32)
    s = np.empty(beams)
    loss = 0.0
    for user in users:
        label = 0
        for n in range(beams):
            re = np.float32(0)
            im = np.float32(0)
            for m in range(antennas):
                re += cos[n, m] * channels[user, 0, m] + sin[n, m] * channels[user, 1, m]
                im += cos[n, m] * channels[user, 1, m] - sin[n, m] * channels[user, 0, m]
            y_re[n] = re
            y_im[n] = im
            s[n] = re * re + im * im
            if s[n] > s[label]:
                label = n
        peak = s[label]
        others = 0.0
        for n in range(beams):
            s[n] = math.exp(s[n] - peak) if n != label and s[n] > peak - 30 else 0.0
            others += s[n]
        if others == 0:
            continue
        miss = others / (1 + others)  # 1 − s, for the label
        surprise = math.log1p(others)  # −log s
        damping = miss**focus if focus else 1.0
        loss += damping * surprise
        slope = damping * (1 + focus * surprise / others) / (1 + others)
        s[label] = -others
        for n in range(beams):
            pull = 2 * slope * s[n]  # twice ∂loss/∂pₙ
            if abs(pull) > 1e-20:
                # ∂pₙ/∂γₙₘ = 2·Im(ȳₙ·c̄ₙₘ·hₘ)
                a = np.float32(pull * y_re[n])
                b = np.float32(pull * y_im[n])
                for m in range(antennas):
                    h_re = channels[user, 0, m]
                    h_im = channels[user, 1, m]
                    gradient[n, m] += cos[n, m] * (a * h_im - b * h_re) - sin[n, m] * (a * h_re + b * h_im)
    return loss, gradient


@fast_kernel
def adam_step(values: NDArray, gradient: NDArray, moments: NDArray, step: int, rate: float) -> None:
    """Descend in place. `step` counts from 1."""
    size = np.float32(rate / (1 - 0.9**step))
    unbias = np.float32(1 / (1 - 0.999**step))
    tiny = np.float32(1e-30)  # keeps idle moments out of the slow denormal range
    for n in range(values.shape[0]):
        for m in range(values.shape[1]):
            moments[0, n, m] += np.float32(0.1) * (gradient[n, m] + tiny - moments[0, n, m])
            moments[1, n, m] += np.float32(0.001) * (gradient[n, m] ** 2 + tiny - moments[1, n, m])
            values[n, m] -= size * moments[0, n, m] / (math.sqrt(unbias * moments[1, n, m]) + np.float32(1e-8))


@fast_kernel
def _epoch(trainer: Trainer, channels: NDArray, order: NDArray, batch: int, focus: float) -> None:
    phases_rad, moments, steps, rate, adam = trainer
    for start in range(0, len(order), batch):
        gradient = loss_and_gradient(phases_rad, channels, order[start : start + batch], focus)[1]
        steps[0] += 1
        if adam:
            adam_step(phases_rad, gradient, moments, steps[0], rate)
        else:
            phases_rad -= np.float32(rate) * gradient
