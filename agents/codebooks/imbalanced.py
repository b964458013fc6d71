"""The codebook paper's two learners: its self-supervised baseline, and imbalanced learning (Algorithm 1)."""

from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from beamgym import checks
from beamgym.agents.codebooks.learner import CodebookLearner
from beamgym.agents.codebooks.softmax import Trainer, loss_and_gradient, split_parts
from beamgym.options import option
from beamgym.radio import ula


def _input_power(default: float) -> float:
    return option(default, "The mean element power at the input: the softmax's sharpness.", checks.number, 1e-9, 1e9)


@dataclass(eq=False)
class SelfSupervised(CodebookLearner):
    """The codebook paper's baseline: cross-entropy on all users, each labelled by its own strongest beam.

    The paper leaves `rounds`, `start`, `input_power` and `optimiser` open. Their defaults suit its cell.

    Example:
        >>> import numpy as np
        >>> channels = np.exp(1j * np.pi * np.outer(np.linspace(-1, 1, 40), np.arange(8)))  # (users, antennas)
        >>> SelfSupervised(beams=4, rounds=1).fit_channels(channels).codebook.shape
        (4, 8)
    """

    rounds: int = option(8, "The rounds of training, each followed by a validation.", checks.integer)
    epochs: int = option(20, "The epochs on the cross-entropy in each round.", checks.integer)
    batch: int = option(10, "The users in a batch of those epochs.", checks.integer)
    learning_rate: float = option(1e-3, "The optimiser's step size.", checks.number, 0, 10)
    validation_share: float = option(0.1, "The share of users kept for `validation_loss`.", checks.number, 0, 0.5)
    start: str = option(
        "channels",
        'The first beams: "random" phases, "steering" beams, or the phases of training "channels".',
        checks.one_of,
        ("random", "steering", "channels"),
    )
    input_power: float = _input_power(0.003)
    optimiser: str = option("adam", '"sgd" or "adam".', checks.one_of, ("sgd", "adam"))
    validation_loss: list[float] = field(init=False, repr=False)  # a user's mean, after each round

    def design(self, channels: NDArray, beams: int, rng: np.random.Generator) -> NDArray:
        training, validation = self._hold_out(channels, rng)
        model = self._trainer(self._start(training, beams, (0, np.pi), rng))
        inputs = split_parts(training)
        for _ in range(self.rounds):
            model.train(inputs, self.epochs, self.batch, 0, rng)
            self._validate(model.phases_rad, validation, 0)
        return model.phases_rad

    def _hold_out(self, channels: NDArray, rng: np.random.Generator) -> tuple[NDArray, NDArray]:
        self.validation_loss = []
        channels = rng.permutation(channels) * self.input_power**0.5
        held = int(self.validation_share * len(channels))
        return channels[held:], split_parts(channels[:held])

    def _start(
        self, channels: NDArray, beams: int, sector_rad: tuple[float, float], rng: np.random.Generator
    ) -> NDArray:
        antennas = channels.shape[1]
        if self.start == "random":
            return rng.uniform(-np.pi, np.pi, (beams, antennas))
        if self.start == "channels":
            return np.angle(channels[rng.choice(len(channels), beams, replace=beams > len(channels))])
        return np.angle(ula.steering(np.cos(np.linspace(*sector_rad, 2 * beams + 1)[1::2]), antennas))

    def _trainer(self, phases_rad: NDArray) -> Trainer:
        return Trainer.of(np.asarray(phases_rad, np.float32), self.learning_rate, self.optimiser == "adam")

    def _validate(self, phases_rad: NDArray, validation: NDArray, focus: float) -> None:
        if len(validation):
            loss = loss_and_gradient(phases_rad, validation, np.arange(len(validation)), float(focus))[0]
            self.validation_loss.append(loss / len(validation))


@dataclass(eq=False)
class ImbalancedLearning(SelfSupervised):
    """The codebook paper's imbalanced learning.

    Users are pre-clustered by angle. Each round trains a sub-model on each subset, then all beams on a focal loss.
    Non-empty subsets share the beams evenly, and the largest take any that are left over. If that would leave one
    with fewer than two beams, the smallest subsets are dissolved, and their users join the others.

    Example:
        >>> import numpy as np
        >>> channels = np.exp(1j * np.pi * np.outer(np.linspace(-1, 1, 40), np.arange(8)))  # (users, antennas)
        >>> ImbalancedLearning(beams=4, rounds=1, subsets=2).fit_channels(channels).codebook.shape
        (4, 8)
    """

    input_power: float = _input_power(0.1)
    subsets: int = option(5, "The equal angular sectors that users are pre-clustered into.", checks.integer)
    global_epochs: int = option(5, "The epochs on the focal loss in each round.", checks.integer, 0)
    global_batch: int = option(1000, "The users in a batch of those epochs.", checks.integer)
    focus: float = option(2.0, "The focal loss's exponent ζ; 0 is the cross-entropy.", checks.number, 0)
    subset_sizes: list[int] = field(init=False, repr=False)

    def design(self, channels: NDArray, beams: int, rng: np.random.Generator) -> NDArray:
        self.subset_sizes = np.bincount(pre_cluster(channels, self.subsets), minlength=self.subsets).tolist()
        training, validation = self._hold_out(channels, rng)
        # The softmax of a single beam has no gradient, so each sub-model needs two.
        subset_of = pre_cluster(training, self.subsets, most=max(beams // 2, 1))
        occupied, sizes = np.unique(subset_of, return_counts=True)
        shares = np.full(len(occupied), beams // len(occupied))
        shares[(-sizes).argsort()[: beams % len(occupied)]] += 1
        sectors_rad = np.pi / self.subsets * np.column_stack([occupied, occupied + 1])
        members = [training[subset_of == subset] for subset in occupied]
        starts = [self._start(*each, rng) for each in zip(members, shares, sectors_rad, strict=True)]

        # The sub-models are views of the global model's rows, so concatenating and separating them is free.
        model = self._trainer(np.vstack(starts))
        sub_models = [self._trainer(rows) for rows in np.split(model.phases_rad, shares.cumsum()[:-1])]
        inputs = split_parts(training)
        sub_inputs = [split_parts(each) for each in members]
        for _ in range(self.rounds):
            for sub_model, subset_inputs in zip(sub_models, sub_inputs, strict=True):
                sub_model.train(subset_inputs, self.epochs, self.batch, 0, rng)
            model.train(inputs, self.global_epochs, self.global_batch, self.focus, rng)
            self._validate(model.phases_rad, validation, self.focus)
        return model.phases_rad


def pre_cluster(channels: NDArray, subsets: int, most: int | None = None) -> NDArray:
    """Eq. 7: the strongest of the beams that point at the middle of each sector, or of the `most` busiest sectors."""
    middles_rad = (np.arange(subsets) + 0.5) * np.pi / subsets
    gains = ula.gains(channels, ula.steering(np.cos(middles_rad), channels.shape[1]))
    sizes = np.bincount(gains.argmax(axis=1), minlength=subsets)
    busiest = np.sort((-sizes).argsort(kind="stable")[:most])
    return busiest[gains[:, busiest].argmax(axis=1)]
