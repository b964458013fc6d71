"""On users who are pure noise, only a leak can beat chance. So no result that is accepted may."""

import contextlib
import pickle
from dataclasses import dataclass

import numpy as np
import pytest

import beamgym

USERS = 400
BEAMS = 24
PROBES = 8
SWEEPS_DB = np.random.default_rng(0).normal(-80, 8, (USERS, BEAMS))
GAME = {"probes": [PROBES], "serve": "chosen", "noise_db": 0, "step_db": 0}


@dataclass
class Noise:
    def table(self, split_seed):
        return beamgym.SweepTable.from_sweeps(SWEEPS_DB, split_seed=split_seed, floor_db=-130, blocks=np.arange(USERS))


class Memory:
    """It knows a user again by its first reports, and forgets nobody. It reads its tasks only when it plays.

    Online it looks up the whole sweep of each user that it has met, as the best of learners might.
    """

    def __init__(self):
        self.tasks = []
        self.met_db = np.empty((0, BEAMS))

    def fit(self, task):
        if not task.online:
            self.tasks.append(task)

    def reset(self, keys, game):
        self.decode = game.decode

    def act(self, obs):
        view = self.decode(obs)
        if not view.naming.any():
            return view.probed.argmin(axis=1)
        known_db = np.vstack([self.met_db, *(task.train.sweeps_db for task in self.tasks)])
        return nearest(view.reports_db, known_db).argmax(axis=1) if len(known_db) else np.zeros(len(obs), int)

    def update(self, obs):
        self.met_db = np.vstack([self.met_db, nearest(self.decode(obs).reports_db, SWEEPS_DB)])


def nearest(reports_db, known_db):
    return known_db[np.square(reports_db[:, None, :PROBES] - known_db[:, :PROBES]).sum(axis=2).argmin(axis=1)]


def beats_chance(result):
    """A beam that was not probed is the best for 1 user in 24. Whoever knows a user always names its best."""
    episodes = result.episodes.drop_duplicates("user").query(f"best_beam >= {PROBES}")
    return (episodes["gap_db"] < 1e-3).mean() > 0.3


def test_a_leak_would_show():
    agent = Memory()
    agent.fit(beamgym.Task(Noise, split_seed=1, **GAME))
    agent.fitted = True
    assert beats_chance(beamgym.evaluate(agent, Noise, episodes=80, **GAME))


def saved_and_loaded(agent, path):
    if isinstance(agent, Memory):
        return pickle.loads(pickle.dumps(agent))
    if not agent.fitted:
        return agent
    beamgym.save_agent(agent, path)
    return beamgym.load_agent(path)


@pytest.mark.parametrize("seed", range(12))
def test_no_sequence_of_fits_and_evaluations_beats_chance(seed, tmp_path):
    rng = np.random.default_rng(seed)
    agent = Memory() if seed % 3 else beamgym.agents.make("knn", neighbours=1, first=list(range(PROBES)))
    accepted = 0
    for step in rng.choice(["fit", "save", "new", "online", "offline"], 30, p=[0.15, 0.1, 0.15, 0.3, 0.3]):
        game = {"env": Noise, "split_seed": int(rng.integers(2)), "seed": int(rng.integers(3)), **GAME}
        if step == "fit":
            beamgym.fit(agent, online=bool(rng.integers(2)) and isinstance(agent, Memory), **game)
        elif step == "save":
            agent = saved_and_loaded(agent, tmp_path / "agent.npz")
        elif step == "new":
            agent = Memory() if isinstance(agent, Memory) else agent
        else:
            game |= {"online": True, "split": str(rng.choice(["train", "test"]))} if step == "online" else {}
            with contextlib.suppress(beamgym.AgentError):
                result = beamgym.evaluate(agent, **game)
                assert not beats_chance(result), step
                assert step == "offline" or result.episodes["user"].is_unique
                agent = result.fitted_agent if rng.integers(2) else agent
                accepted += 1
    assert accepted


def test_a_task_that_is_read_later_counts_as_seen():
    agent = beamgym.fit(Memory, Noise, split_seed=1, **GAME)
    assert agent.fitted_on.learned_from == "task"
    for given in (agent, agent.act):
        with pytest.raises(beamgym.AgentError, match="of these test users"):
            beamgym.evaluate(given, Noise, **GAME)


def test_a_second_fit_keeps_the_users_of_the_first_unless_a_built_in_starts_afresh():
    class Remembering:
        def fit(self, sweeps_db): ...
        def transform(self, reports_db):
            return np.nan_to_num(reports_db)

    def cross_validated(agent):
        for split_seed in range(2):
            beamgym.fit(agent, Noise, split_seed=split_seed, **GAME)
        return beamgym.evaluate(agent, Noise, split_seed=1, episodes=80, **GAME)

    assert not beats_chance(cross_validated(beamgym.agents.make("knn", neighbours=1, first=list(range(PROBES)))))
    for agent in (Memory(), beamgym.agents.DirectedSearch(Remembering())):
        with pytest.raises(beamgym.AgentError, match="keeps the users of its earlier fits"):
            cross_validated(agent)


def test_a_fit_that_raises_has_seen_its_users_too():
    class Stopped(Memory):
        def fit(self, task):
            super().fit(task)
            assert len(self.tasks) > 1

    agent = Stopped()
    with pytest.raises(beamgym.AgentError, match="failed to fit"):
        beamgym.fit(agent, Noise, split_seed=1, **GAME)
    with pytest.raises(beamgym.AgentError, match="of these test users"):
        beamgym.evaluate(agent, Noise, **GAME)
