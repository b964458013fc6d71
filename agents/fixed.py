"""Spatial beam prediction from a fixed Set B, which is the use case BM-Case1 of 3GPP's TR 38.843."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from beamgym import checks
from beamgym.agents.base import RankingAgent, at_most, heard_db, last_slot_db, leading_probes, top_unprobed
from beamgym.agents.learning.coverage import greedy_cover
from beamgym.agents.learning.informative import informative_set
from beamgym.agents.learning.networks import Network, layers, rise_and_fall, seeded_torch
from beamgym.games.observation import View
from beamgym.options import option
from beamgym.task import Survey, Task

_HIDDEN, _BATCH, _RATE = 256, 256, 6e-3
_TRIAL_SHARE = 1 / 6  # of the steps, for each Set B that is tried
_CLEAR_LEAD = 0.03  # where Set B can serve, the covering one is the safest: another must beat it by this share
_FINE_TUNING_RATE = 1e-3
_HISTORY_SLOTS = 4
_MAX_CELLS = 20_000_000
_LABEL_SOFTNESS = 0.1  # in spreads: beams this far below the best get 1/e of its label
_BASE_WEIGHT = 0.2  # in spreads: a user's weight is this, plus what Set B alone would lose
_LEVEL_WEIGHT = 0.3  # of the error of the level, in spreads, beside the cross-entropy


@dataclass(eq=False)
class FixedSet(RankingAgent):
    """Measures a fixed Set B; a network ranks the beams and predicts the first one's level; the top K are confirmed.

    Set B fills as many whole rounds as fit in two thirds of the probes, and may hold probe-only beams. A set that
    covers, one that informs and one that does both are each tried briefly on validation users, under the schedule.

    Under a `horizon` it is the learned temporal baseline (BM-Case2): Set B is the whole budget, and the network reads
    its reports of the last four slots.

    Example:
        >>> beamgym.evaluate(FixedSet(steps=50), "cell", probes=[4, 4], episodes=50).mean_gap_db < 2
        True
    """

    uses_probe_only = True
    ranks_by_level = True
    steps: int = option(3000, "The network's training steps.", checks.integer)
    device: str = option("cpu", "The torch device to train on.")
    first: Sequence[int] | None = option(None, "Your own Set B, which is probed first.", checks.integers, 0)
    warm_start: bool = option(
        False, "A second fit keeps Set B, and fine-tunes the network.", checks.one_of, (False, True)
    )
    set_b: NDArray = field(init=False, repr=False)
    classifier: Network = field(init=False, repr=False)
    spread_db: float = field(init=False, repr=False)
    centre_db: float = field(init=False, repr=False)
    slots: int = field(init=False, repr=False, default=1)  # whose reports the network reads

    @property
    def one_shot(self) -> bool:  # type: ignore[override]
        return self.slots == 1

    @property
    def _fine_tunes(self) -> bool:
        return self.warm_start and self.fitted

    def learn(self, task: Task) -> None:
        self.slots = _HISTORY_SLOTS if task.horizon else 1
        examples = self._examples(task, task.train)

        def trial_gap_db(set_b: NDArray) -> float:
            self._train(task, *examples, set_b, int(self.steps * _TRIAL_SHARE))
            return self._validation_gap_db(task)

        sets = self._candidates(task, task.train.sweeps_db[examples[0][:, 0]])
        gaps_db = [trial_gap_db(set_b) for set_b in sets] if len(sets) > 1 else [0.0]
        if len(sets[0]) < task.probes:
            gaps_db[0] *= 1 - _CLEAR_LEAD
        self._train(task, *examples, sets[np.argmin(gaps_db)], self.steps)

    def begin(self, view: View) -> None:
        if (last_db := last_slot_db(view, self.fitted_on.floor_db)) is None:
            self._earlier_db: list[NDArray] = []
        else:
            self._earlier_db = [last_db[:, self.set_b], *self._earlier_db][: self.slots - 1]

    def plan(self, view: View, count: int) -> NDArray:
        scores = self._scores(view)
        scores[:, self.set_b] = 1e6 - np.arange(len(self.set_b))
        return top_unprobed(scores, view.probed, count)

    def ranking(self, obs: NDArray) -> NDArray:
        return self._scores(self.view(obs))

    def estimate_db(self, view: View) -> NDArray:
        """The reports; or the network's scores, if there was no probe left to confirm them."""
        unconfirmed = view.probed.sum(axis=1, keepdims=True) <= len(self.set_b)
        return np.where(unconfirmed, self._scores(view), heard_db(view))

    def _examples(self, task: Task, survey: Survey) -> tuple[NDArray, NDArray]:
        """For each example, the survey's rows that are read, newest first; and the serving levels to be predicted."""
        rows = np.arange(len(survey.sweeps_db) - task.horizon)
        route_starts = rows
        if survey.routes is not None and task.horizon:
            rows = rows[survey.routes[rows] == survey.routes[rows + task.horizon]]
            route_starts = np.searchsorted(survey.routes, survey.routes[rows])
        if not len(rows):
            raise ValueError(f"the survey must be longer than the horizon of {task.horizon} slots: raise survey_size")
        read = np.maximum(rows[:, None] - np.arange(self.slots), route_starts[:, None])
        read = at_most(read, _MAX_CELLS // task.beams, np.random.default_rng(task.seed))
        return read, survey.sweeps_db[read[:, 0] + task.horizon, : task.serving_beams]

    def _candidates(self, task: Task, sweeps_db: NDArray) -> list[NDArray]:
        size = task.probes if task.horizon else leading_probes(task.rounds)  # a probe now cannot confirm one for later
        size, serving = min(size, task.beams), task.serving_beams
        if self._fine_tunes:
            if (self.read_beams, self.layout.serving_beams) != (task.beams, serving):
                raise ValueError("warm_start needs a fit on as many beams: fit a new agent")
            if self.fitted_on.users is None:
                raise ValueError("warm_start needs a fit that recorded its users: fit a new agent")
            task.carry_on(self.fitted_on)
            return [self.set_b]
        if self.first is not None:
            ends = np.cumsum(task.rounds).tolist()
            if max(self.first) >= task.beams or len(set(self.first)) < len(self.first) or len(self.first) not in ends:
                raise ValueError(
                    f"first must list different beams below {task.beams}, and fill whole rounds: "
                    f"{' or '.join(map(str, ends))} beams, not {list(self.first)}"
                )
            return [np.array(self.first)]
        cover = greedy_cover(np.ascontiguousarray(sweeps_db[:, :serving]), min(size, serving))
        is_confirmed = size < task.probes
        if size >= serving or not (is_confirmed or task.serve == "chosen"):
            return [cover]  # nothing is left to predict, or no prediction can serve
        informative = [
            informative_set(sweeps_db, size, serving, covering=covering, noise_db=task.noise_db, seed=task.seed)
            for covering in ((False, True) if is_confirmed else (False,))
        ]
        return [cover, *informative]

    def _train(self, task: Task, read: NDArray, serving_db: NDArray, set_b: NDArray, steps: int) -> None:
        import torch
        from torch.nn.functional import cross_entropy, smooth_l1_loss

        rng = np.random.default_rng(task.seed)
        measured_db = task.train.sweeps_db[:, set_b]
        self.set_b = set_b
        if not self._fine_tunes:
            self.centre_db, self.spread_db = float(measured_db.mean()), max(float(measured_db.std()), 1e-3)
        below_best = (serving_db - serving_db.max(axis=1, keepdims=True)) / self.spread_db
        labels = np.exp(np.maximum(below_best / _LABEL_SOFTNESS, -30))
        if len(serving_in_b := set_b[set_b < task.serving_beams]):
            weights = _BASE_WEIGHT - below_best[:, serving_in_b].max(axis=1, keepdims=True)
        else:
            weights = np.ones((len(labels), 1), np.float32)
        labels *= weights / labels.sum(axis=1, keepdims=True)

        def tensor(values: NDArray) -> torch.Tensor:
            return torch.from_numpy(values).to(self.device)

        with seeded_torch(task.seed, self.device):
            network = layers([2 * self.slots * len(set_b), _HIDDEN, _HIDDEN, task.serving_beams + 1]).to(self.device)
            if self._fine_tunes:
                self.classifier.copy_to(network)
            rate = _FINE_TUNING_RATE if self._fine_tunes else _RATE
            optimiser = torch.optim.AdamW(network.parameters(), rate, weight_decay=0.05, fused=True)
            schedule = rise_and_fall(optimiser, steps)
            for _ in range(steps):
                rows = rng.integers(len(labels), size=_BATCH)
                # Fresh errors on each pass stop the network from memorising the survey's.
                reports_db = self._reported(
                    task, measured_db[read[rows]], rng, max(0.7 * task.noise_db, 0.05 * self.spread_db)
                )
                logits, lead = network(tensor(self._features(reports_db))).split(task.serving_beams, dim=1)
                predicted_db = serving_db[rows, logits.argmax(dim=1).cpu().numpy()]
                true_lead = (predicted_db - reports_db[:, 0].max(axis=1)) / self.spread_db
                beam_loss = cross_entropy(logits, tensor(labels[rows]))
                level_loss = smooth_l1_loss(lead[:, 0], tensor(true_lead), beta=_LABEL_SOFTNESS)
                optimiser.zero_grad()
                (beam_loss + _LEVEL_WEIGHT * level_loss).backward()
                optimiser.step()
                schedule.step()
        self.classifier = Network.of(network)

    def _reported(self, task: Task, levels_db: NDArray, rng: np.random.Generator, jitter_db: float) -> NDArray:
        """Set B's surveyed levels as the game would report them. A beam that goes unreported stands at the floor."""
        if task.rules.reports == "full" and not task.rules.reported:
            return levels_db + rng.standard_normal(levels_db.shape, np.float32) * jitter_db * (
                levels_db > task.floor_db
            )
        reports_db = task.hear(levels_db.reshape(-1, len(self.set_b)), rng)
        return np.nan_to_num(reports_db, nan=task.floor_db).reshape(levels_db.shape)

    def _validation_gap_db(self, task: Task) -> float:
        """The mean gap if the best of the beams that get a chance were to serve."""
        rng, serving = np.random.default_rng(task.seed), task.serving_beams
        read, serving_db = self._examples(task, task.val)
        scores = self._predict(self._reported(task, task.val.sweeps_db[:, self.set_b][read], rng, 0.0))
        serving_in_b, confirmed = self.set_b[self.set_b < serving], task.probes - len(self.set_b)
        if confirmed:
            scores[:, serving_in_b] = np.inf
        chances = np.argsort(-scores, axis=1)[:, : len(serving_in_b) + confirmed if confirmed else 1]
        served_db = np.take_along_axis(serving_db, chances, axis=1).max(axis=1)
        return float(np.mean(serving_db.max(axis=1) - served_db))

    def _scores(self, view: View) -> NDArray:
        """For every beam; the probe-only ones come last."""
        slots_db = [np.nan_to_num(view.reports_db[:, self.set_b], nan=self.fitted_on.floor_db)]
        slots_db += [] if self.one_shot else self._earlier_db
        slots_db += slots_db[-1:] * (self.slots - len(slots_db))  # a route's first slot stands for those before it
        scores = self._predict(np.stack(slots_db, axis=1))
        return np.pad(scores, ((0, 0), (0, view.probed.shape[1] - scores.shape[1])), constant_values=-np.inf)

    def _predict(self, reports_db: NDArray) -> NDArray:
        """From (users, slots, Set B), a score for each serving beam. The highest is its beam's predicted level."""
        outputs = self.classifier(self._features(reports_db))
        logits, lead = outputs[:, :-1], outputs[:, -1:]
        in_spreads = lead + _LABEL_SOFTNESS * (logits - logits.max(axis=1, keepdims=True))
        return reports_db[:, 0].max(axis=1, keepdims=True) + self.spread_db * in_spreads

    def _features(self, reports_db: NDArray) -> NDArray:
        below_strongest = (reports_db - reports_db.max(axis=2, keepdims=True)) / self.spread_db
        levels = (reports_db - self.centre_db) / self.spread_db
        return np.hstack([levels, 2 * np.exp(below_strongest)]).reshape(len(levels), -1).astype(np.float32)
