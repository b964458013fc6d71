"""Puts the training survey into the form that the prior is learned from."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from beamgym.agents.base import at_most
from beamgym.agents.bayes.columns import Columns
from beamgym.task import Task

_MAX_SWEEPS, _MAX_CELLS = 30_000, 30_000_000


class Sweeps(NamedTuple):
    """A survey in the model's columns, and over the floor."""

    levels: NDArray
    routes: NDArray | None
    later: NDArray | None  # each row's levels after the horizon, if there is one
    positions_m: NDArray | None
    position_error_m: float


def surveyed(task: Task, columns: Columns, rng: np.random.Generator) -> Sweeps:
    """As much of the training survey as can be used. Under a horizon, those are the slots whose route goes on."""
    (sweeps_db, _, routes, positions_m), horizon = task.train, task.horizon
    rows, limit = np.arange(len(sweeps_db)), min(_MAX_SWEEPS, _MAX_CELLS // task.beams)
    if routes is not None and horizon:
        rows = np.flatnonzero(routes[horizon:] == routes[:-horizon])
        if not rows.size:
            raise ValueError(f"no surveyed route lasts for a horizon of {horizon} slots: raise survey_size")
    rows = at_most(rows, limit, rng) if routes is None else rows[:limit]

    def levels(rows: NDArray) -> NDArray:
        return columns.arranged(sweeps_db[rows] - np.float32(task.floor_db))

    return Sweeps(
        levels(rows),
        None if routes is None else routes[rows],
        levels(rows + horizon) if horizon else None,
        None if positions_m is None else positions_m[rows],
        task.rules.position_error_m or 0,
    )
