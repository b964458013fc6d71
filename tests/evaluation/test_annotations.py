"""Annotations are evaluated only on demand, so they may name what is imported for type checkers alone."""

import inspect
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
import pytest

import beamgym
from beamgym.agents import DirectedSearch

if TYPE_CHECKING:
    from numpy.typing import ArrayLike, NDArray

GAME = {"antennas": 8, "probes": [2, 2], "episodes": 5, "survey_size": 20}


def test_an_agent_is_told_its_game():
    class LastBeam:
        def reset(self, keys: NDArray, game: beamgym.Game):
            self.beam = game.beams - 1

        def act(self, obs: NDArray):
            return np.full(len(obs), self.beam)

    assert beamgym.evaluate(LastBeam, "cell", **GAME).records["served_beam"].tolist() == [7] * 5


def test_a_scenario_has_its_options():
    @dataclass
    class Ramp:
        levels_db: ArrayLike = (-80, -70)

        def table(self, split_seed):
            return beamgym.SweepTable.from_sweeps(np.tile(self.levels_db, (50, 1)))

    assert beamgym.Task(Ramp, levels_db=[-80, -70, -60]).beams == 3


def test_an_imputer_is_given_its_masking():
    class Zeros:
        def fit(self, sweeps_db: NDArray, masking=None):
            self.masking = masking

        def transform(self, reports_db):
            return np.nan_to_num(reports_db)

    assert beamgym.fit(DirectedSearch(Zeros()), "cell", antennas=8, survey_size=20).imputer.masking is not None


@pytest.mark.parametrize("name", [name for name in beamgym.__all__ if inspect.isclass(getattr(beamgym, name))])
def test_tools_can_read_the_signatures_of_public_methods(name):
    for _, method in inspect.getmembers(getattr(beamgym, name), inspect.isfunction):
        if method.__module__.startswith("beamgym"):
            assert inspect.signature(method).parameters


def test_a_class_that_cloudpickle_cannot_send_to_a_worker_is_refused_with_the_cause():
    class Local:
        def act(self, obs: NDArray):
            return np.zeros(len(obs), int)

    with pytest.raises(ValueError, match=r"name 'NDArray' is not defined.*file\.py:name"):
        beamgym.run_grid(beamgym.grid("cell", [Local], {"antennas": [8]}, episodes=5), jobs=2)
