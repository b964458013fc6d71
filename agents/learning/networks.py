"""Fully connected networks: built and trained in torch, stored and run as plain arrays."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import pairwise
from typing import TYPE_CHECKING, Self

from numpy.typing import NDArray

from beamgym.tensors import Array, like, namespace

if TYPE_CHECKING:
    import torch

_WARM_UP_STEPS = 100


@dataclass(eq=False)
class Network:
    """Linear layers with leaky ReLUs between them."""

    weights: list[NDArray]
    biases: list[NDArray]
    leak: float

    @classmethod
    def of(cls, module: torch.nn.Sequential) -> Self:
        from torch.nn import LeakyReLU

        leak = module[1].negative_slope if isinstance(module[1], LeakyReLU) else 0
        arrays = [parameter.detach().cpu().numpy().copy() for parameter in module.parameters()]
        return cls(arrays[0::2], arrays[1::2], float(leak))

    def copy_to(self, module: torch.nn.Sequential) -> None:
        arrays = (array for layer in zip(self.weights, self.biases, strict=True) for array in layer)
        for parameter, array in zip(module.parameters(), arrays, strict=True):
            parameter.data = parameter.new_tensor(array)

    def __call__(self, values: Array) -> Array:
        for layer, (weight, bias) in enumerate(zip(self.weights, self.biases, strict=True)):
            if layer > 0:
                values = namespace(values).maximum(values, self.leak * values)
            values = values @ like(values, weight).T + like(values, bias)
        return values


def layers(sizes: Sequence[int], leak: float = 0.0) -> torch.nn.Sequential:
    from torch import nn

    modules: list[nn.Module] = []
    for inputs, outputs in pairwise(sizes):
        if modules:
            modules.append(nn.LeakyReLU(leak, inplace=True) if leak else nn.ReLU(inplace=True))
        modules.append(nn.Linear(inputs, outputs))
    return nn.Sequential(*modules)


def rise_and_fall(optimiser: torch.optim.Optimizer, steps: int) -> torch.optim.lr_scheduler.LambdaLR:
    """A learning rate that warms up, and then falls to 0 in a straight line."""
    from torch.optim.lr_scheduler import LambdaLR

    return LambdaLR(optimiser, lambda step: min((step + 1) / _WARM_UP_STEPS, 1 - step / max(steps, 1)))


@contextmanager
def seeded_torch(seed: int, device: str) -> Iterator[None]:
    """Check the device, and seed torch without disturbing the user's generator. Draw random numbers on the CPU."""
    import torch

    try:
        torch.zeros(1, device=device).cpu()
    except (RuntimeError, AssertionError, TypeError, ImportError) as error:
        raise ValueError(f"torch cannot use the device {device!r} here: use cpu, or install torch for it") from error
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(seed)
        yield
