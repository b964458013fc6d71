"""3GPP's spatial beam prediction (TR 38.843, BM-Case1)."""

from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from beamgym import checks
from beamgym.agents.base import RankingAgent, at_most, heard_db, leading_probes, top_unprobed
from beamgym.agents.coverage import greedy_cover
from beamgym.agents.networks import Network, layers, seeded_torch
from beamgym.envs.observation import View
from beamgym.options import option
from beamgym.task import Task

_HIDDEN, _BATCH, _RATE = 256, 256, 6e-3
_SET_B_SHARE = 0.67
_MAX_CELLS = 20_000_000
_LABEL_SOFTNESS = 0.1  # in spreads: beams this far below the best get 1/e of its label
_BASE_WEIGHT = 0.2  # in spreads: a user's weight is this, plus what Set B alone would lose


@dataclass(eq=False)
class FixedSet(RankingAgent):
    """Measures a fixed Set B, chosen greedily for coverage; a classifier ranks the beams; the top K are confirmed.

    Set B fills as many whole rounds as fit in two thirds of the probes.

    Example:
        >>> beamgym.evaluate(FixedSet(steps=50), "cell", probes=[4, 4], episodes=50).mean_gap_db < 2
        True
    """

    steps: int = option(3000, "The classifier's training steps.", checks.integer)
    device: str = option("cpu", "The torch device to train on.")
    set_b: NDArray = field(init=False, repr=False)
    classifier: Network = field(init=False, repr=False)
    spread_db: float = field(init=False, repr=False)
    centre_db: float = field(init=False, repr=False)

    def check(self, beams: int) -> None:
        self.classifier.check(2 * len(checks.stored_array("set_b", self.set_b, (None,), "i", beams)), beams)
        checks.number("spread_db", self.spread_db, 1e-6)

    def learn(self, task: Task) -> None:
        import torch

        rng = np.random.default_rng(task.seed)
        sweeps_db = at_most(task.train.sweeps_db, _MAX_CELLS // task.beams, rng)
        self.set_b = greedy_cover(sweeps_db, min(leading_probes(task.rounds, _SET_B_SHARE), task.beams))
        measured_db, best_db = sweeps_db[:, self.set_b], sweeps_db.max(axis=1, keepdims=True)
        self.centre_db, self.spread_db = float(measured_db.mean()), max(float(measured_db.std()), 1e-3)
        labels = np.exp(np.maximum((sweeps_db - best_db) / (_LABEL_SOFTNESS * self.spread_db), -30))
        weights = _BASE_WEIGHT + (best_db - measured_db.max(axis=1, keepdims=True)) / self.spread_db
        labels *= weights / labels.sum(axis=1, keepdims=True)
        with seeded_torch(task.seed, self.device):
            network = layers([2 * len(self.set_b), _HIDDEN, _HIDDEN, task.beams]).to(self.device)
            optimiser = torch.optim.AdamW(network.parameters(), _RATE, weight_decay=0.05, fused=True)
            for step in range(self.steps):
                optimiser.param_groups[0]["lr"] = _RATE * min((step + 1) / 100, 1 - step / self.steps)
                rows = rng.integers(len(labels), size=_BATCH)
                # Fresh errors on each pass stop the network from memorising the survey's.
                jitter_db = rng.standard_normal((_BATCH, len(self.set_b)), np.float32) * max(
                    0.7 * task.noise_db, 0.05 * self.spread_db
                )
                inputs = self._features(measured_db[rows] + jitter_db * (measured_db[rows] > task.floor_db))
                logits = network(torch.from_numpy(inputs).to(self.device))
                loss = torch.nn.functional.cross_entropy(logits, torch.from_numpy(labels[rows]).to(self.device))
                optimiser.zero_grad()
                loss.backward()
                optimiser.step()
        self.classifier = Network.of(network)

    def plan(self, view: View, count: int) -> NDArray:
        scores = self._scores(view)
        scores[:, self.set_b] = 1e6 - np.arange(len(self.set_b))
        return top_unprobed(scores, view.probed, count)

    def ranking(self, obs: NDArray) -> NDArray:
        return self._scores(self.view(obs))

    def estimate_db(self, view: View) -> NDArray:
        """The reports; or the classifier's scores, if there was no probe left to confirm them."""
        scores = self._scores(view)
        unconfirmed = view.probed.sum(axis=1, keepdims=True) <= len(self.set_b)
        return np.where(unconfirmed, scores, heard_db(view))

    def _scores(self, view: View) -> NDArray:
        return self.classifier(
            self._features(np.nan_to_num(view.reports_db[:, self.set_b], nan=self.fitted_on.floor_db))
        )

    def _features(self, measured_db: NDArray) -> NDArray:
        below_strongest = (measured_db - measured_db.max(axis=1, keepdims=True)) / self.spread_db
        return np.hstack([(measured_db - self.centre_db) / self.spread_db, 2 * np.exp(below_strongest)]).astype(
            np.float32
        )
