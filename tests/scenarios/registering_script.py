"""A user's script, which registers its scenarios only when it is the main program. Its argument names what to do."""

import multiprocessing
import sys
import threading
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass

import gymnasium as gym
import numpy as np
import pytest

import beamgym


@dataclass
class Ramp:
    beams: int = 12

    def table(self, split_seed):
        sweeps_db = np.random.default_rng(0).normal(-80, 1, (200, self.beams)) + np.arange(self.beams)
        return beamgym.SweepTable.from_sweeps(sweeps_db, split_seed=split_seed)


def local_class():
    """Plain pickle cannot name it."""

    @dataclass
    class Local(Ramp):
        beams: int = 7

    return Local


class Pretrained:
    def fit(self, task):
        self.beam = beamgym.Task("other").train.sweeps_db.mean(axis=0).argmax()

    def act(self, obs):
        return np.full(len(obs), self.beam)


def beams_of(env):
    return beamgym.Task(env).beams


def gymnasium_children():
    beamgym.register("ramp", local_class())
    beamgym.register("locked", type("Locked", (Ramp,), {"lock": threading.Lock()}))  # is no obstacle to the others
    native = gym.make_vec("beamgym/ramp-v0", 1, probes=2)
    for context in (None, "spawn"):
        envs = gym.make_vec("beamgym/ramp-v0", 1, "async", {"context": context}, probes=2)
        np.testing.assert_array_equal(envs.reset(seed=0)[0], native.reset(seed=0)[0])
        np.testing.assert_array_equal(envs.step([3])[0], native.step([3])[0])
        assert envs.get_attr("spec")[0].id == "beamgym/ramp-v0"
        envs.close()


def stable_baselines_children():
    from stable_baselines3 import PPO
    from stable_baselines3.common.env_util import make_vec_env
    from stable_baselines3.common.vec_env import SubprocVecEnv

    env_id = beamgym.register("ramp", local_class())
    venv = make_vec_env(env_id, 1, env_kwargs={"probes": 2}, vec_env_cls=SubprocVecEnv)
    model = PPO("MlpPolicy", venv, n_steps=8, batch_size=8, n_epochs=1, device="cpu").learn(8)
    assert beamgym.evaluate(model, env_id, probes=2, episodes=5).fitted_on["env"] == env_id
    with pytest.raises(beamgym.AgentError, match="of these test users"):
        beamgym.evaluate(model, env_id, probes=2, episodes=5, split_seed=1)
    venv.close()


def a_pool_of_ones_own():
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        beamgym.register("ramp", Ramp)
        with pytest.raises(ValueError, match=r"child process.*the id that beamgym.register returns"):
            pool.submit(beams_of, "ramp").result()
        for beams in (5, 9):  # the child must not keep the first
            assert pool.submit(beams_of, beamgym.register("ramp", Ramp(beams))).result() == beams


def a_grids_workers():
    beamgym.register("ramp", Ramp)
    beamgym.register("other", local_class())
    beamgym.register("locked", type("Locked", (Ramp,), {"lock": threading.Lock()}))
    agents = {"pretrained": Pretrained, "transferred": beamgym.fit("knn", "other", beams=12)}
    runs = beamgym.grid("ramp", agents, {"probes": [1]}, episodes=5)
    here, there = (beamgym.run_grid(runs, jobs=jobs) for jobs in (1, 2))
    assert there.failures == {}
    assert there["pretrained"].records["served_beam"].tolist() == [6] * 5
    assert there["transferred"].fitted_with == here["transferred"].fitted_with


if __name__ == "__main__":
    globals()[sys.argv[1]]()
