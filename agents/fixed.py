"""Spatial beam prediction from a fixed Set B, which is the use case BM-Case1 of 3GPP's TR 38.843."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial

import numpy as np
from numpy.typing import NDArray

from beamgym import checks
from beamgym.agents.base import RankingAgent, at_most, heard_db, last_slot_db, leading_probes, top_unprobed
from beamgym.agents.informative import informative_set
from beamgym.agents.learning.coverage import greedy_cover
from beamgym.agents.learning.networks import Network, layers, rise_and_fall, seeded_torch
from beamgym.games.observation import View
from beamgym.games.spec import Game
from beamgym.options import option
from beamgym.task import Survey, Task
from beamgym.tensors import Array, namespace

_HIDDEN = 256
_BATCH = 256
_RATE = 6e-3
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
        self.slots = _HISTORY_SLOTS if task.game.horizon else 1
        read, serving_db = self._examples(task, task.train)
        candidates = self._candidates(task, task.train.sweeps_db[read[:, 0]])
        set_b = candidates[0]
        if len(candidates) > 1:
            gaps_db = []
            for candidate in candidates:
                self._train(task, read, serving_db, candidate, int(self.steps * _TRIAL_SHARE))
                gaps_db.append(self._validation_gap_db(task))
            if len(set_b) < task.game.probes:
                gaps_db[0] *= 1 - _CLEAR_LEAD
            set_b = candidates[np.argmin(gaps_db)]
        self._train(task, read, serving_db, set_b, self.steps)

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

    def predict(self, reports_db: Array) -> Array:
        """Score the serving beams.

        Args:
            reports_db: (users, Set B), with NaN for none. If it reads several `slots`, each in turn, newest first.

        Returns:
            (users, serving beams). The highest score is its beam's predicted level.
        """
        checks.one_of("the number of reports a user", reports_db.shape[1], [self.slots * len(self.set_b)])
        reports_db = namespace(reports_db).nan_to_num(reports_db, nan=self.fitted_on.floor_db)
        return self._predict(reports_db.reshape(-1, self.slots, len(self.set_b)))

    def estimate_db(self, view: View) -> NDArray:
        """The reports; or the network's scores, if there was no probe left to confirm them."""
        unconfirmed = view.probed.sum(axis=1, keepdims=True) <= len(self.set_b)
        return np.where(unconfirmed, self._scores(view), heard_db(view))

    def _examples(self, task: Task, survey: Survey) -> tuple[NDArray, NDArray]:
        """For each example, the survey's rows that are read, newest first; and the serving levels to be predicted."""
        horizon = task.game.horizon
        rows = np.arange(len(survey.sweeps_db) - horizon)
        route_starts = rows
        if survey.routes is not None and horizon:
            rows = rows[survey.routes[rows] == survey.routes[rows + horizon]]
            route_starts = np.searchsorted(survey.routes, survey.routes[rows])
        if not len(rows):
            raise ValueError(f"the survey must be longer than the horizon of {horizon} slots: raise survey_size")
        read = np.maximum(rows[:, None] - np.arange(self.slots), route_starts[:, None])
        read = at_most(read, _MAX_CELLS // task.game.beams, np.random.default_rng(task.seed))
        return read, survey.sweeps_db[read[:, 0] + horizon, : task.game.serving_beams]

    def _candidates(self, task: Task, sweeps_db: NDArray) -> list[NDArray]:
        """The sets that are worth trying as Set B. If there are several, the first is the one that covers."""
        game = task.game
        serving = game.serving_beams
        if self._fine_tunes:
            if (self.read_beams, self.layout.serving_beams) != (game.beams, serving):
                raise ValueError("warm_start needs a fit on as many beams: fit a new agent")
            if self.fitted_on.users is None:
                raise ValueError("warm_start needs a fit that recorded its users: fit a new agent")
            task.carry_on(self.fitted_on)
            return [self.set_b]
        if self.first is not None:
            return [_checked_set_b(self.first, game)]

        size = game.probes if game.horizon else leading_probes(game.rounds)  # a probe now cannot confirm one for later
        size = min(size, game.beams)
        cover = greedy_cover(np.ascontiguousarray(sweeps_db[:, :serving]), min(size, serving))
        is_confirmed = size < game.probes
        if size >= serving or not (is_confirmed or game.serve == "chosen"):
            return [cover]  # nothing is left to predict, or no prediction can serve
        pick = partial(informative_set, sweeps_db, size, serving, noise_db=game.noise_db, seed=task.seed)
        if is_confirmed:
            return [cover, pick(), pick(covering=True)]
        return [cover, pick()]

    def _train(self, task: Task, read: NDArray, serving_db: NDArray, set_b: NDArray, steps: int) -> None:
        import torch
        from torch.nn.functional import cross_entropy, smooth_l1_loss

        game = task.game
        rng = np.random.default_rng(task.seed)
        measured_db = task.train.sweeps_db[:, set_b]
        self.set_b = set_b
        if not self._fine_tunes:
            self.centre_db = float(measured_db.mean())
            self.spread_db = max(float(measured_db.std()), 1e-3)
        labels = self._labels(serving_db)
        jitter_db = max(0.7 * game.noise_db, 0.05 * self.spread_db)

        def tensor(values: NDArray) -> torch.Tensor:
            return torch.from_numpy(values).to(self.device)

        with seeded_torch(task.seed, self.device):
            network = layers([2 * self.slots * len(set_b), _HIDDEN, _HIDDEN, game.serving_beams + 1]).to(self.device)
            if self._fine_tunes:
                self.classifier.copy_to(network)
            rate = _FINE_TUNING_RATE if self._fine_tunes else _RATE
            optimiser = torch.optim.AdamW(network.parameters(), rate, weight_decay=0.05, fused=True)
            schedule = rise_and_fall(optimiser, steps)
            for _ in range(steps):
                rows = rng.integers(len(labels), size=_BATCH)
                # Fresh errors on each pass stop the network from memorising the survey's.
                reports_db = self._reported(game, measured_db[read[rows]], rng, jitter_db)
                outputs = network(tensor(self._features(reports_db)))
                logits, lead = outputs.split(game.serving_beams, dim=1)
                predicted_db = serving_db[rows, logits.argmax(dim=1).cpu().numpy()]
                true_lead = (predicted_db - reports_db[:, 0].max(axis=1)) / self.spread_db
                beam_loss = cross_entropy(logits, tensor(labels[rows]))
                level_loss = smooth_l1_loss(lead[:, 0], tensor(true_lead), beta=_LABEL_SOFTNESS)
                loss = beam_loss + _LEVEL_WEIGHT * level_loss
                optimiser.zero_grad()
                loss.backward()
                optimiser.step()
                schedule.step()
        self.classifier = Network.of(network)

    def _labels(self, serving_db: NDArray) -> NDArray:
        """Soft labels that favour the strongest beams. Each user's add up to its weight."""
        below_best = (serving_db - serving_db.max(axis=1, keepdims=True)) / self.spread_db
        labels = np.exp(np.maximum(below_best / _LABEL_SOFTNESS, -30))
        serving_in_b = self.set_b[self.set_b < serving_db.shape[1]]
        if len(serving_in_b):
            weights = _BASE_WEIGHT - below_best[:, serving_in_b].max(axis=1, keepdims=True)
        else:
            weights = np.ones((len(labels), 1), np.float32)
        labels *= weights / labels.sum(axis=1, keepdims=True)
        return labels

    def _reported(self, game: Game, levels_db: NDArray, rng: np.random.Generator, jitter_db: float) -> NDArray:
        """Set B's surveyed levels as the game would report them. A beam that goes unreported stands at the floor."""
        if game.rules.reports == "full" and not game.rules.reported:
            errors_db = rng.standard_normal(levels_db.shape, np.float32) * jitter_db
            return np.where(levels_db > game.floor_db, levels_db + errors_db, levels_db)
        reports_db = game.hear(levels_db.reshape(-1, len(self.set_b)), rng)
        return np.nan_to_num(reports_db, nan=game.floor_db).reshape(levels_db.shape)

    def _validation_gap_db(self, task: Task) -> float:
        """The mean gap if the best of the beams that get a chance were to serve."""
        game = task.game
        read, serving_db = self._examples(task, task.val)
        levels_db = task.val.sweeps_db[:, self.set_b][read]
        scores = self._predict(self._reported(game, levels_db, np.random.default_rng(task.seed), jitter_db=0.0))
        chances = 1
        if confirmed := game.probes - len(self.set_b):
            serving_in_b = self.set_b[self.set_b < game.serving_beams]
            scores[:, serving_in_b] = np.inf
            chances = len(serving_in_b) + confirmed
        tried = np.argsort(-scores, axis=1)[:, :chances]
        served_db = np.take_along_axis(serving_db, tried, axis=1).max(axis=1)
        return float(np.mean(serving_db.max(axis=1) - served_db))

    def _scores(self, view: View) -> NDArray:
        """For every beam; the probe-only ones come last."""
        slots_db = [view.reports_db[:, self.set_b]]
        if not self.one_shot:
            slots_db += self._earlier_db
        while len(slots_db) < self.slots:  # a route's first slot stands for those before it
            slots_db.append(slots_db[-1])
        scores = self.predict(np.hstack(slots_db))
        return np.pad(scores, ((0, 0), (0, view.probed.shape[1] - scores.shape[1])), constant_values=-np.inf)

    def _predict(self, reports_db: Array) -> Array:
        """From (users, slots, Set B), a score for each serving beam. The highest is its beam's predicted level."""
        xp = namespace(reports_db)
        outputs = self.classifier(self._features(reports_db))
        logits = outputs[:, :-1]
        lead = outputs[:, -1:]
        in_spreads = lead + _LABEL_SOFTNESS * (logits - xp.amax(logits, 1, keepdims=True))
        return xp.amax(reports_db[:, 0], 1, keepdims=True) + self.spread_db * in_spreads

    def _features(self, reports_db: Array) -> Array:
        xp = namespace(reports_db)
        below_strongest = (reports_db - xp.amax(reports_db, 2, keepdims=True)) / self.spread_db
        levels = (reports_db - self.centre_db) / self.spread_db
        features = xp.concatenate([levels, 2 * xp.exp(below_strongest)], 1)
        return xp.asarray(features.reshape(levels.shape[0], -1), dtype=xp.float32)


def _checked_set_b(first: Sequence[int], game: Game) -> NDArray:
    ends = np.cumsum(game.rounds).tolist()
    if max(first) >= game.beams or len(set(first)) < len(first) or len(first) not in ends:
        raise ValueError(
            f"first must list different beams below {game.beams}, and fill whole rounds: "
            f"{' or '.join(map(str, ends))} beams, not {list(first)}"
        )
    return np.array(first)
