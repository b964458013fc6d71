"""Adam, through torch's function for it. torch's optimiser classes import its compiler, which takes 70 MB."""

from collections.abc import Iterable

import torch
from torch import Tensor
from torch.optim.adamw import adamw

_WARM_UP_STEPS = 100


class Adam:
    """With a `weight_decay`, it is AdamW."""

    def __init__(self, parameters: Iterable[Tensor], weight_decay: float = 0.0, beta2: float = 0.999) -> None:
        self.parameters, self._weight_decay, self._beta2 = list(parameters), weight_decay, beta2
        self._states = [
            (each, torch.zeros_like(each), torch.zeros_like(each), each.new_zeros(())) for each in self.parameters
        ]

    @torch.no_grad()
    def step(self, rate: float) -> None:
        """Move the parameters that have a gradient, and clear it."""
        states = [state for state in self._states if state[0].grad is not None]
        parameters, means, squares, steps = ([state[part] for state in states] for part in range(4))
        adamw(
            parameters,
            [each.grad for each in parameters],  # type: ignore[misc]
            means,
            squares,
            [],
            steps,
            fused=True,
            amsgrad=False,
            beta1=0.9,
            beta2=self._beta2,
            lr=rate,
            weight_decay=self._weight_decay,
            eps=1e-8,
            maximize=False,
        )
        for each in parameters:
            each.grad = None


def rise_and_fall(step: int, steps: int) -> float:
    """The share of the full learning rate: it warms up, and then falls to 0 in a straight line."""
    return min((step + 1) / _WARM_UP_STEPS, 1 - step / steps)
