"""Trains scout's probes and its belief end to end, through `covariances().powers` and `hear`."""

from collections.abc import Callable, Iterator

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from beamgym.agents.learning.networks import rise_and_fall
from beamgym.agents.scout.lessons import Lesson
from beamgym.agents.scout.muon import Muon
from beamgym.agents.scout.network import Search, Weights, is_hidden

_RATE = 2.5e-3
_OPENING_RATE = 2.5e-2
_WEIGHT_DECAY = 0.03
_LABEL_DB = 1.2  # a beam that is this much weaker than the best gets 1/e of its label
_EARLIER_ROUNDS = 0.25  # their weight together, beside the last one's
_WEIGHT_PER_DB = 0.1  # of the expected gap
_WORST_GAP_DB = 20.0
_STEEPEST = 2.0


class Learner:
    """The weights as tensors, and their optimiser."""

    def __init__(self, weights: Weights, grids: tuple[NDArray, NDArray], codebook: NDArray, device: str):
        self.weights = {
            name: torch.tensor(array, device=device, requires_grad=True) for name, array in weights.by_name().items()
        }
        self._grids = grids
        self._codebook = codebook
        self._device = device

    def steps(self, count: int, pace: float, draw: Callable[[], Lesson], rng: np.random.Generator) -> Iterator[float]:
        """Train, at `pace` times the usual learning rate. Yields each lesson's gap in dB."""
        others = dict(self.weights)
        opening = others.pop("opening")
        hidden = [others.pop(name) for name, weight in self.weights.items() if is_hidden(name, weight)]
        adam = torch.optim.AdamW(others.values(), pace * _RATE, (0.9, 0.99), weight_decay=_WEIGHT_DECAY, fused=True)
        adam.add_param_group({"params": opening, "lr": pace * _OPENING_RATE, "weight_decay": 0})
        optimisers = (adam, Muon(hidden, pace * _RATE, _WEIGHT_DECAY))
        schedules = [rise_and_fall(optimiser, count) for optimiser in optimisers]
        for _ in range(count):
            loss, gap_db = self.played(draw(), rng)
            loss.backward()
            torch.nn.utils.clip_grad_norm_(self.weights.values(), _STEEPEST, foreach=True)
            for optimiser, schedule in zip(optimisers, schedules, strict=True):
                optimiser.step()
                optimiser.zero_grad()
                schedule.step()
            yield gap_db

    def played(self, lesson: Lesson, rng: np.random.Generator) -> tuple[Tensor, float]:
        """The loss, and the mean gap of the beam that would be named."""
        game, links, element_errors = lesson
        search = Search(self.weights, self._grids, game, links.aps, len(links))
        # Powers near 1 keep their gradients well within float32.
        links = links.changed(np.full((len(links), 1), 10 ** (-game.silence_db / 10)), *np.zeros((2, len(links), 1)))
        log_odds = []
        for count in game.rounds:
            probes = search.design(count, game.probes - search.made - count)
            if element_errors is not None:
                probes = probes * torch.from_numpy(element_errors).to(self._device)
            true_db = 10 * (links.powers(probes) + 1e-6).log10() + game.silence_db
            search.hear(game.hear(true_db, rng, search.made))
            log_odds.append(search.log_odds.flatten(1))

        levels_db = 10 * torch.from_numpy(links.beam_powers(self._codebook)).to(self._device).clamp(min=1e-6).log10()
        levels_db = levels_db.clamp(min=game.floor_db - game.silence_db)
        gaps_db = levels_db.amax(1, keepdim=True) - levels_db
        labels = (-gaps_db / _LABEL_DB).clamp(min=-30).softmax(1) * gaps_db.any(1, keepdim=True)
        *earlier, last = log_odds
        loss = (
            -(labels * last).sum()
            + _WEIGHT_PER_DB * (last.clamp(min=-30).exp() * gaps_db.clamp(max=_WORST_GAP_DB)).sum()
        )
        for each in earlier:
            loss = loss - _EARLIER_ROUNDS / len(earlier) * (labels * each).sum()
        return loss / len(links), gaps_db.gather(1, last.argmax(1, keepdim=True)).mean().item()

    def gap_db(self, lesson: Lesson) -> float:
        """With the same errors each time."""
        with torch.no_grad():
            return self.played(lesson, np.random.default_rng(0))[1]

    def arrays(self) -> Weights:
        return Weights(list(self.weights), [weight.detach().cpu().numpy().copy() for weight in self.weights.values()])
