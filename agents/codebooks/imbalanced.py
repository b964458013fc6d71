"""The codebook paper's two learners: its self-supervised baseline, and imbalanced learning (Algorithm 1)."""

from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from beamgym import checks
from beamgym.agents.codebooks.learner import CodebookLearner
from beamgym.agents.codebooks.softmax import Trainer, loss_and_gradient, split_parts
from beamgym.radio import ula


@dataclass(eq=False)
class SelfSupervised(CodebookLearner):
    """The codebook paper's baseline: cross-entropy on all users, each labelled by its own strongest beam.

    The paper leaves three things open. `start`: "random" phases, "steering" beams, or the phases of training
    "channels". `input_power`: the mean element power at the input, which sets the softmax temperature. `optimiser`.
    """

    rounds: int = 8
    epochs: int = 20  # in each round
    batch: int = 10
    learning_rate: float = 1e-3
    validation_share: float = 0.1
    start: str = "channels"
    input_power: float = 0.003
    optimiser: str = "adam"
    validation_loss: list[float] = field(init=False, repr=False)  # a user's mean, after each round

    def __post_init__(self) -> None:
        super().__post_init__()
        for name in ("rounds", "epochs", "batch"):
            checks.integer(name, getattr(self, name))
        checks.number("learning_rate", self.learning_rate, 0, 10)
        checks.number("validation_share", self.validation_share, 0, 0.5)
        checks.number("input_power", self.input_power, 1e-9, 1e9)
        checks.one_of("start", self.start, ("random", "steering", "channels"))
        checks.one_of("optimiser", self.optimiser, ("sgd", "adam"))

    def design(self, channels: NDArray, beams: int, rng: np.random.Generator) -> NDArray:
        training, validation = self._hold_out(channels, rng)
        model, inputs = self._trainer(self._start(training, beams, (0, np.pi), rng)), split_parts(training)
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
        return Trainer(np.asarray(phases_rad, np.float32), float(self.learning_rate), self.optimiser == "adam")

    def _validate(self, phases_rad: NDArray, validation: NDArray, focus: float) -> None:
        if len(validation):
            loss = loss_and_gradient(phases_rad, validation, np.arange(len(validation)), float(focus))[0]
            self.validation_loss.append(loss / len(validation))


@dataclass(eq=False)
class ImbalancedLearning(SelfSupervised):
    """The codebook paper's imbalanced learning.

    Users are pre-clustered by angle. Each round trains a sub-model on each subset, then all beams on a focal loss.
    Non-empty subsets share the beams evenly, and the largest take any that are left over.
    """

    input_power: float = 0.1
    subsets: int = 5
    global_epochs: int = 5
    global_batch: int = 1000
    focus: float = 2.0
    subset_sizes: list[int] = field(init=False, repr=False)

    def __post_init__(self) -> None:
        super().__post_init__()
        checks.integer("subsets", self.subsets)
        checks.integer("global_epochs", self.global_epochs, 0)
        checks.integer("global_batch", self.global_batch)
        checks.number("focus", self.focus, 0)

    def design(self, channels: NDArray, beams: int, rng: np.random.Generator) -> NDArray:
        self.subset_sizes = np.bincount(pre_cluster(channels, self.subsets), minlength=self.subsets).tolist()
        training, validation = self._hold_out(channels, rng)
        subset_of = pre_cluster(training, self.subsets)
        occupied, sizes = np.unique(subset_of, return_counts=True)
        if beams < len(occupied):
            raise ValueError(
                f"il needs a beam for each of its {len(occupied)} non-empty subsets, and has {beams}: "
                "raise probes or lower subsets"
            )
        shares = beams // len(occupied) + ((-sizes).argsort().argsort() < beams % len(occupied))
        sectors_rad = np.pi / self.subsets * np.column_stack([occupied, occupied + 1])
        members = [training[subset_of == subset] for subset in occupied]
        starts = [self._start(*each, rng) for each in zip(members, shares, sectors_rad, strict=True)]

        # The sub-models are views of the global model's rows, so concatenating and separating them is free.
        model = self._trainer(np.vstack(starts))
        sub_models = [self._trainer(rows) for rows in np.split(model.phases_rad, shares.cumsum()[:-1])]
        inputs, sub_inputs = split_parts(training), [split_parts(each) for each in members]
        for _ in range(self.rounds):
            for sub_model, subset_inputs in zip(sub_models, sub_inputs, strict=True):
                sub_model.train(subset_inputs, self.epochs, self.batch, 0, rng)
            model.train(inputs, self.global_epochs, self.global_batch, self.focus, rng)
            self._validate(model.phases_rad, validation, self.focus)
        return model.phases_rad


def pre_cluster(channels: NDArray, subsets: int) -> NDArray:
    """Eq. 7: the strongest of the beams that point at the middle of each sector."""
    middles_rad = (np.arange(subsets) + 0.5) * np.pi / subsets
    return ula.gains(channels, ula.steering(np.cos(middles_rad), channels.shape[1])).argmax(axis=1)
