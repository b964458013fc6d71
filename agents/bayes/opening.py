"""Chooses the first probes for what they tell, if that does better on the validation survey than probing for gain."""

from functools import partial

import numpy as np
from numpy.typing import NDArray

from beamgym.agents.base import leading_probes
from beamgym.agents.bayes.inference import estimate
from beamgym.agents.bayes.model import Searcher
from beamgym.agents.informative import informative_set
from beamgym.task import Task


def best_opening(task: Task, searcher: Searcher, hypotheses: int, val_levels: NDArray) -> NDArray | None:
    """The beams of the first rounds, or None. `val_levels` are validation sweeps, as the model's levels."""
    game = task.game
    columns = searcher.columns
    serving = game.serving_beams
    has_probe_only = game.beams > serving
    # Among serving beams alone, reacting to each round's reports is worth more than a longer opening.
    size = leading_probes(game.rounds) if has_probe_only and not game.rules.stop else game.rounds[0]
    is_confirmed = size < game.probes
    can_be_used = is_confirmed or game.serve == "chosen"
    if not can_be_used or size >= serving or (size == 1 and not has_probe_only):
        return None

    def served_db(opening: NDArray) -> float:
        levels = searcher.search(val_levels, hypotheses, game.rounds, columns.of_beam[opening])
        if game.serve == "chosen":
            levels, _ = estimate(searcher.model, levels, searcher.beliefs, hypotheses)
        served = columns.serving[levels[:, columns.serving].argmax(axis=1)]
        return val_levels[np.arange(len(val_levels)), served].clip(0).mean()

    pick = partial(informative_set, task.train.sweeps_db, size, serving, noise_db=game.noise_db, seed=task.seed)
    openings = [np.zeros(0, int), pick(covering=is_confirmed)]
    if has_probe_only:
        openings.append(pick(among=slice(serving, None)))
    best = max(openings, key=served_db)
    return best if best.size else None
