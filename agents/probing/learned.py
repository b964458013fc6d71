"""Probes that are learned together with the network that reads them."""

import math
from dataclasses import dataclass, field

from numpy.typing import NDArray
from threadpoolctl import threadpool_limits

from beamgym import checks
from beamgym.agents.learning.networks import Network, seeded_torch
from beamgym.agents.probing.antennas import Antennas
from beamgym.agents.probing.base import PRIOR_WEIGHT, ProbingAgent, report_error_db
from beamgym.agents.probing.features import features
from beamgym.games.observation import View
from beamgym.options import option
from beamgym.task import Task
from beamgym.tensors import Array

_MAX_LAGS = 10_000_000
_MAX_BYTES = 400_000_000  # factors, which fading and faults need, are far larger than lags


@dataclass(eq=False)
class LearnedProbes(ProbingAgent):
    """Learns its first round's beams and a ranking together, from channels; later rounds confirm the top K.

    A probe is sent from all APs at once, with one AP's power in all. The learned probes fill as many whole rounds as
    fit in two thirds of the budget, and at least one.

    Example:
        >>> agent = beamgym.fit(LearnedProbes(steps=20), "dmimo", probes=[4, 2], survey_size=300)
        >>> agent.probing_codebook.shape
        (4, 10, 32)
    """

    steps: int = option(3500, "The training steps.", checks.integer)
    bits: int | None = option(None, "The resolution of the phase shifters; by default exact.", checks.integer, 1, 16)
    joint: bool = option(True, "Several APs may send one probe together.", checks.one_of, (False, True))
    learn_probes: bool = option(True, "If not, the probes stay as they start.", checks.one_of, (False, True))
    augmentation: float = option(
        1.0, "How strongly the training links are disturbed, so that it does not memorise the map.", checks.number, 0, 4
    )
    device: str = option("cpu", "The torch device to train on.")
    ranker: Network = field(init=False, repr=False)
    centre_db: float = field(init=False, repr=False)
    report_error_db: float = field(init=False, repr=False)

    def learn(self, task: Task) -> None:
        game = task.game
        antennas = Antennas.of(game)
        count = self.first_probes(game)

        from beamgym.agents.probing.training import Probes, train

        users = _MAX_LAGS // (2 * antennas.aps * math.prod(antennas.panel))
        users = min(users, _MAX_BYTES // task.covariances(size=1).values.nbytes)
        links = task.covariances(size=max(users, 1))
        self.report_error_db = report_error_db(game)
        # NumPy's idle threads would spin against torch's.
        with seeded_torch(task.seed, self.device), threadpool_limits(1, "blas"):
            probes = Probes(count, antennas, self.joint, self.bits).to(self.device)
            self.ranker, self.centre_db = train(
                probes, task, links, steps=self.steps, learn_probes=self.learn_probes, augmentation=self.augmentation
            )
        self.probing_codebook = probes.codebook()

    def scores(self, view: View) -> NDArray:
        return self.predict(view.reports_db[:, -len(self.probing_codebook) :])

    def predict(self, reports_db: Array) -> Array:
        """Score the serving beams.

        Args:
            reports_db: (users, probes), of its own probes, with NaN for none.

        Returns:
            (users, serving beams): the log-odds of being the best, up to a constant.
        """
        return self.ranker(features(reports_db - self.centre_db))

    @property
    def score_weight_db(self) -> float:
        return PRIOR_WEIGHT * self.report_error_db**2
