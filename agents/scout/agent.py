"""Scout as an agent: how it plays, and which weights it starts from."""

import functools
from dataclasses import dataclass, field
from itertools import accumulate
from pathlib import Path
from typing import ClassVar

import numpy as np
from numpy.typing import ArrayLike, NDArray
from threadpoolctl import threadpool_limits

from beamgym import checks
from beamgym.agents.base import Validated
from beamgym.agents.learning.networks import seeded_torch
from beamgym.agents.migrations import migrate
from beamgym.agents.probing.antennas import Antennas
from beamgym.agents.probing.base import PRIOR_WEIGHT, confirmed_db, report_error_db
from beamgym.agents.scout import lessons
from beamgym.agents.scout.confirming import confirming_beams, savings
from beamgym.agents.scout.evidence import direction_grids
from beamgym.agents.scout.network import MOST_APS, Search, Weights, first_weights
from beamgym.games.fit_record import FitRecord
from beamgym.games.observation import View
from beamgym.games.spec import Game
from beamgym.options import option
from beamgym.packing import Packer
from beamgym.storage import read_archive, undamaged
from beamgym.task import Task

SHIPPED = Path(__file__).with_name("shipped.npz")
_GENERAL_STEPS = 28_000
_OWN_STEPS = 6000
_TUNING_STEPS = 1500
_TUNING_PACE = 0.2
_VALIDATIONS = 20
_MAX_BYTES = 700_000_000  # of covariances


@dataclass(eq=False)
class Scout(Validated):
    """Steers each round's probes for the user at hand. It comes trained on generated cities, and needs no survey.

    It steers up to 16 probes. If the strongest report serves, the last round confirms its likeliest beams. A fit on
    `cities` trains it afresh for many schedules and numbers of APs. A fit elsewhere is for that game alone, and goes
    on from the shipped weights if they suit the array.

    Example:
        >>> beamgym.evaluate("scout", "dmimo", site="florence", probes=[4, 4, 4], episodes=200).mean_gap_db < 1
        True
    """

    steps: int = option(
        0, "Train for this long, in an evaluation too. With 0 only an explicit fit trains it.", checks.integer, 0
    )
    start: str | None = option(None, "A saved scout, such as a checkpoint, for a fit to go on from.")
    device: str = option("cpu", "The torch device to train on.")
    weights: Weights = field(init=False, repr=False)
    curve: list[list[float]] = field(init=False, repr=False)  # steps, and the named beam's gap in dB twice

    steers: ClassVar[bool] = True
    plays_any_size: ClassVar[bool] = True

    def __post_init__(self) -> None:
        super().__post_init__()
        self._game: Game | None = None
        self.curve = []
        if not self.steps and not self.start:
            self.weights, self.fitted_on = _shipped()

    def learn(self, task: Task) -> None:
        from beamgym.agents.scout.training import Learner

        game = task.game
        _, panel, codebook = _checked_antennas(game)
        is_general = task.record().env == _shipped()[1].env
        if not is_general and not lessons.steered_rounds(game):
            raise ValueError('its steered probes cannot serve, so it needs a second round, or serve="chosen"')
        rng = np.random.default_rng(task.seed)
        weights, pace, usual_steps = self._starting_point(task, is_general, rng)
        self.steps = self.steps or usual_steps
        self.curve = []
        vars(self).pop("fitted_on", None)  # if it is stopped before a validation, it has learned nothing

        size = max(_MAX_BYTES // task.covariances(size=1).values.nbytes, 1)
        draw = lessons.general_lesson if is_general else lessons.own_lesson
        draw_lesson = functools.partial(draw, game, task.covariances("train", size), rng)
        exam = lessons.exam(game, task.covariances("val", min(size, 2500)), is_general)
        gaps_db = []
        # NumPy's idle threads would spin against torch's.
        with seeded_torch(task.seed, self.device), threadpool_limits(1, "blas"):
            learner = Learner(weights, direction_grids(codebook, panel), codebook, self.device)
            for step, gap_db in enumerate(learner.steps(self.steps, pace, draw_lesson, rng), 1):
                gaps_db.append(gap_db)
                if step % max(self.steps // _VALIDATIONS, 100) and step < self.steps:
                    continue
                self.curve.append([step, float(np.mean(gaps_db)), learner.gap_db(exam)])
                self.weights = learner.arrays()
                self.fitted_on = task.record()
                gaps_db.clear()
                if self.on_validation:
                    self.on_validation(step, self.curve[-1][2])

    def reset(self, keys: ArrayLike, game: Game | None = None) -> None:
        """Start a batch of episodes.

        Args:
            keys: (episodes,), an integer seed for each.
            game: The game to be played: `env.unwrapped.game`, of an environment with `steered=True`.
        """
        if not self.fitted:
            raise ValueError("this Scout is not fitted: call beamgym.fit(agent, env) first, or leave steps out")
        if game is None or not game.observation.steered:
            raise ValueError("scout needs its game: call reset(keys, env.unwrapped.game), with steered=True in the env")
        aps, panel, codebook = _checked_antennas(game)
        if game is not self._game:
            _require_same_array(self.fitted_on, game)
            self._grids = direction_grids(codebook, panel)
            self._savings = savings(codebook, self._grids)
            self._game = game
        self._search = Search(self.weights.by_name(), self._grids, game, aps, np.size(keys))
        self._awaited = 0
        self._queue: list[NDArray] = []

    def act(self, obs: NDArray) -> NDArray:
        """Choose the next move of each episode. Call `reset` first.

        Args:
            obs: (episodes, features), of episodes that are in step.

        Returns:
            A probe's complex weights as (episodes, APs, antennas), or (episodes,) beam indices.
        """
        if not self._queue:
            view = self._caught_up(obs)
            if not view.left.any():
                return self._estimate(view).argmax(axis=1)
            self._queue = self._round(view)[::-1]
        return self._queue.pop()

    def ranking(self, obs: NDArray) -> NDArray:
        """Score every beam, between two rounds.

        Args:
            obs: (episodes, features).

        Returns:
            (episodes, beams), higher for the beams that are expected to be better.
        """
        return self._estimate(self._caught_up(obs))

    @property
    def score_weight_db(self) -> float:
        """What a nat of log-odds is worth beside a confirming report, in the game that it was last reset for."""
        assert self._game is not None
        return PRIOR_WEIGHT * (report_error_db(self._game) ** 2 + 1e-3)

    def check(self, beams: int) -> None:
        _, panel, codebook = Antennas.of(self.fitted_on.game)  # type: ignore[arg-type]
        given = self.weights.by_name()
        for name, array in first_weights(codebook, panel, np.random.default_rng(0)).by_name().items():
            checks.stored_array(name, given[name], array.shape)

    def _caught_up(self, obs: NDArray) -> View:
        """The view, once the search has heard any steered round that has ended."""
        if self._game is None or np.shape(obs)[:-1] != (len(self._search.log_odds),):
            raise ValueError("call reset(keys, game), then act on an array of (episodes, features)")
        view = self._game.observation.one_shot.decode(obs)
        if (view.left != view.left[0]).any():
            raise ValueError("the episodes of a batch must be in step: reset them together")
        if self._awaited and not self._queue:
            assert view.steered_db is not None
            made = self._search.made
            self._search.hear(view.steered_db[:, made : made + self._awaited].astype(np.float32))
            self._awaited = 0
        return view

    def _round(self, view: View) -> list[NDArray]:
        assert self._game is not None
        made = self._game.probes - int(view.left[0])
        if made < self._search.made:
            raise ValueError("a new episode has begun: call reset(keys, game) before each")
        rounds = lessons.steered_rounds(self._game)
        count = int(view.left_in_round[0])
        steered = dict(zip(accumulate(rounds, initial=0), rounds, strict=False)).get(made, 0)
        moves = []
        if steered:
            self._awaited = steered
            probes = self._search.design(steered, sum(rounds) - made - steered)
            moves += list(np.broadcast_to(probes, (len(view.left), *probes.shape[-3:])).swapaxes(0, 1))
        if count > steered:
            probed = view.probed[:, : self._game.serving_beams]
            earlier = np.nonzero(probed)[1].reshape(len(probed), -1)  # the episodes are in step, so each has as many
            moves += list(confirming_beams(self._search.log_odds, self._savings, earlier, count - steered).T)
        return moves

    def _estimate(self, view: View) -> NDArray:
        return confirmed_db(view, self._search.log_odds.reshape(len(view.left), -1), self.score_weight_db)

    def _starting_point(self, task: Task, is_general: bool, rng: np.random.Generator) -> tuple[Weights, float, int]:
        """The first weights, the pace of learning, and the usual number of steps."""
        _, panel, codebook = Antennas.of(task.game)
        if self.start:
            weights, record = _read(Path(self.start))
            _require_same_array(record, task.game)
        elif not is_general and _has_array(_shipped()[1], task.game):
            weights, record = _shipped()
        else:
            return first_weights(codebook, panel, rng), 1.0, _GENERAL_STEPS if is_general else _OWN_STEPS
        task.carry_on(record)
        return weights, _TUNING_PACE, _TUNING_STEPS


def _checked_antennas(game: Game) -> Antennas:
    antennas = Antennas.of(game)
    checks.integer("the number of APs that scout plays", antennas.aps, 1, MOST_APS)
    return antennas


def _has_array(record: FitRecord, game: Game) -> bool:
    assert record.game is not None
    _, had_panel, had = Antennas.of(record.game)
    _, panel, codebook = Antennas.of(game)
    return had_panel == panel and had.shape == codebook.shape and np.allclose(had, codebook, atol=1e-4)


def _require_same_array(record: FitRecord, game: Game) -> None:
    if not _has_array(record, game):
        raise ValueError(
            "scout was trained for another panel or codebook. Train one with `beamgym train cities --agent scout` and "
            "this array's options, such as --set panel=[8,8]; or, for an array that is on no site, with this "
            "environment in place of cities"
        )


@functools.cache
def _shipped() -> tuple[Weights, FitRecord]:
    return _read(SHIPPED)


def _read(path: Path) -> tuple[Weights, FitRecord]:
    """Of a saved scout. Making the agent itself would ask for the shipped weights again."""
    header, arrays = read_archive(path, "agent")
    with undamaged(path):
        tree = header["agent"]
        migrate(tree, arrays, header["version"])
        if tree["class"] != Scout.__name__:
            raise ValueError(f"it holds a {tree['class']}, and not a scout")
        packer = Packer([Weights, FitRecord])
        return packer.unpack(tree["fields"]["weights"], arrays), packer.unpack(tree["fields"]["fitted_on"], arrays)
