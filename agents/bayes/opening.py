"""Chooses the first probes for what they tell, if that does better on the validation survey than probing for gain."""

import numpy as np
from numpy.typing import NDArray

from beamgym.agents.base import leading_probes
from beamgym.agents.bayes.columns import Columns
from beamgym.agents.bayes.inference import estimate
from beamgym.agents.bayes.model import search
from beamgym.agents.bayes.posterior import Model
from beamgym.agents.learning.informative import informative_set
from beamgym.task import Task


def best_opening(
    task: Task, model: Model, beliefs: NDArray, columns: Columns, hypotheses: int, judges: NDArray
) -> NDArray | None:
    """The beams of the first rounds, or None. `judges` are validation sweeps, as the model's levels."""
    has_probe_only, serving = task.beams > task.serving_beams, task.serving_beams
    # Among serving beams alone, reacting to each round's reports is worth more than a longer opening.
    size = leading_probes(task.rounds) if has_probe_only and not task.rules.stop else task.rounds[0]
    is_confirmed = size < task.probes
    if not (is_confirmed or task.serve == "chosen") or size >= serving or (size == 1 and not has_probe_only):
        return None

    def served_db(opening: NDArray) -> float:
        levels = search(model, beliefs, hypotheses, judges, task.rounds, columns.of_beam[opening])
        if task.serve == "chosen":
            levels = estimate(model, levels, beliefs, hypotheses)[0]
        served = columns.serving[levels[:, columns.serving].argmax(axis=1)]
        return judges[np.arange(len(judges)), served].clip(0).mean()

    ways: list[dict] = [{"covering": is_confirmed}, *[{"among": slice(serving, None)}] * has_probe_only]
    sweeps_db = task.train.sweeps_db
    sets = [informative_set(sweeps_db, size, serving, noise_db=task.noise_db, seed=task.seed, **way) for way in ways]
    best = max([np.zeros(0, int), *sets], key=served_db)
    return best if best.size else None
