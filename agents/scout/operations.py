"""The few operations of the network that NumPy lacks. On tensors, torch's own are several times as fast."""

import numpy as np

from beamgym.tensors import Array, namespace


def normalised(values: Array) -> Array:
    """With a mean of 0 and a variance of 1 along the last axis."""
    xp = namespace(values)
    if xp is not np:
        return xp.nn.functional.layer_norm(values, values.shape[-1:])
    width = values.shape[-1]  # `mean` takes three times as long as a sum, on one user's few numbers
    centred = values - values.sum(-1, keepdims=True) / width
    return centred / np.sqrt(np.vecdot(centred, centred)[..., None] / width + 1e-5)


def silu(values: Array) -> Array:
    xp = namespace(values)
    if xp is not np:
        return xp.nn.functional.silu(values)
    return values * (0.5 + 0.5 * np.tanh(0.5 * values))


def log_softmax(values: Array) -> Array:
    """Over all that each user has: every axis but the first."""
    flat = values.reshape(values.shape[0], -1)
    if namespace(values) is not np:
        return flat.log_softmax(1).reshape(values.shape)
    flat = flat - flat.max(1, keepdims=True)
    return (flat - np.log(np.exp(flat).sum(1, keepdims=True))).reshape(values.shape)


def affine(rows: Array, weight: Array, bias: Array) -> Array:
    xp = namespace(rows)
    return rows @ weight + bias if xp is np else xp.addmm(bias, rows, weight)


def complex_of(real: Array, imaginary: Array) -> Array:
    xp = namespace(real)
    return real + 1j * imaginary if xp is np else xp.complex(real, imaginary)
