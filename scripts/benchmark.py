"""Speeds, as ratios taken in one run: against CartPole-v1 and reference code, and at ten times the size."""
# ruff: noqa: B023  (each lambda is used before its loop moves on)

import argparse
import json
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import duckdb
import gymnasium as gym
import h5py
import numpy as np
import pandas as pd
import scipy.io
import torch
from numpy.typing import NDArray
from sklearn.ensemble import RandomForestRegressor
from sklearn.impute import KNNImputer

import beamgym
from beamgym import agents
from beamgym.agents.codebooks.imbalanced import pre_cluster
from beamgym.agents.imputers.masking import Masking


def seconds(work: Callable[[], object], repeats: int = 3) -> float:
    """The best of a few runs; with more than one, compiling does not count."""
    times = []
    for _ in range(repeats):
        started = time.perf_counter()
        work()
        times.append(time.perf_counter() - started)
    return min(times)


def show(what: str, value: float, unit: str, against: str = "", ratio: float = 0) -> None:
    line = f"{what:<52}{value:>10,.3g} {unit:<10}"
    if against:
        line += f"{ratio:>7,.3g}× {against}"
    print(line, flush=True)


def show_growth(what: str, work: Callable[[int], object], size: int, repeats: int = 2) -> None:
    usual_s = seconds(lambda: work(size), repeats)
    large_s = seconds(lambda: work(10 * size), 1)
    show(f"{what} ({size:,})", usual_s, "s", "that at ten times the size", large_s / usual_s)


def stepping() -> None:
    """Random actions, resets included."""

    def single_rate(env_id: str, **options: Any) -> float:
        env: Any = gym.make(env_id, **options)
        actions = np.random.default_rng(0).integers(env.action_space.n, size=100_000).tolist()

        def loop() -> None:
            env.reset(seed=0)
            for action in actions:
                _, _, terminated, truncated, _ = env.step(action)
                if terminated or truncated:
                    env.reset()

        return len(actions) / seconds(loop, 5)

    def vector_rate(env_id: str, copies: int = 1024, **options: Any) -> float:
        envs: Any = gym.make_vec(env_id, copies, **options)
        actions = np.random.default_rng(0).integers(envs.single_action_space.n, size=(340, copies))
        envs.reset(seed=0)

        def loop() -> None:
            for each in actions:
                envs.step(each)

        return actions.size / seconds(loop, 7)

    for title, rate, names in (
        ("gym.make", single_rate, ("dmimo", "cell", "tracking")),
        ("1,024 copies", vector_rate, ("dmimo", "cell", "tracking")),
        ("10,240 copies", partial(vector_rate, copies=10_240), ("dmimo", "cell")),
    ):
        cartpole = rate("CartPole-v1")
        show(f"{title}: CartPole-v1", cartpole / 1e6, "M steps/s")
        for name in names:
            ours = rate(beamgym.ENV_IDS[name])
            show(f"{title}: {name}", ours / 1e6, "M steps/s", "CartPole-v1", ours / cartpole)
        if title == "gym.make":
            ours = rate(beamgym.ENV_IDS["dmimo"], beam_grid=(8, 40))
            show(f"{title}: dmimo, 3,200 beams", ours / 1e6, "M steps/s", "CartPole-v1", ours / cartpole)
    env = gym.make("beamgym/DMIMO-v0", render_mode="rgb_array")
    show("reset", seconds(lambda: [env.reset() for _ in range(10_000)]) * 100, "µs")
    show("render", seconds(env.render) * 1e3, "ms")


def network() -> None:
    """Random play fills all seats, which is a step's worst case."""

    def step_us(env: Any, steps: int = 1000) -> float:
        actions = [env.action_space.sample() for _ in range(steps)]

        def loop() -> None:
            env.reset(seed=0)
            for action in actions:
                if env.step(action)[2] is True:
                    env.reset()

        return seconds(loop, 5) / steps * 1e6

    cartpole_us = step_us(gym.make("CartPole-v1"), 10_000)
    usual_us = step_us(gym.make("beamgym/Network-v0"))
    show("a step of the network", usual_us, "µs", "CartPole-v1's rate", cartpole_us / usual_us)
    larger: dict[str, dict[str, Any]] = {
        "ten times the seats and the load": {"seats": 480, "load": 200},
        "three times the APs": {"site": beamgym.generate_site(7, aps=30, users=3000)},
    }
    for title, options in larger.items():
        large_us = step_us(gym.make("beamgym/Network-v0", **options))
        show(title, large_us, "µs", "the usual step", large_us / usual_us)
    copy_us = step_us(gym.make_vec("beamgym/Network-v0", 32), 300) / 32
    show("one of 32 copies", copy_us, "µs", "the single step", copy_us / usual_us)
    aps = beamgym.parallel_env("network", slots=10**4)
    aps.reset(seed=0)
    parallel_us = seconds(lambda: [aps.step(dict.fromkeys(aps.agents, 0)) for _ in range(1000)]) * 1e3
    show("a step through PettingZoo", parallel_us, "µs", "Gymnasium's", parallel_us / usual_us)

    agent = beamgym.fit("coordinated", "network")
    for load in (20, 200):
        for episodes in (1, 20):
            result = beamgym.evaluate(agent, "network", load=load, episodes=episodes, slots=300)
            show(f"coordinated decides; load {load}, a batch of {episodes}", (result.decision_us or 0) / 1e3, "ms")


def deployment() -> None:
    import onnxruntime

    for name, probes in (("fixed", [8, 4]), ("learned-probes", [8, 4]), ("scout", [4, 4, 4])):
        agent = name if name == "scout" else beamgym.fit(agents.make(name, steps=50), "dmimo", probes=probes)
        game = beamgym.Task("dmimo", probes=probes).game
        with tempfile.TemporaryDirectory() as folder:
            show(f"export {name}", seconds(lambda: beamgym.export_onnx(agent, f"{folder}/a.onnx", game), 1), "s")
            model = onnxruntime.InferenceSession(f"{folder}/a.onnx")
        reports_db = np.full((2000, model.get_inputs()[0].shape[1]), -90, np.float32)
        show_growth(f"{name} in ONNX Runtime; users", lambda n: model.run(None, {"reports_db": reports_db[:n]}), 200)


def python(*arguments: str) -> Callable[[], object]:
    return lambda: subprocess.run([sys.executable, *arguments], check=True, capture_output=True)


def commands() -> None:
    first_step = "import beamgym, gymnasium; env = gymnasium.make('beamgym/DMIMO-v0'); env.reset(); env.step(0)"
    show("import, gym.make and the first step", seconds(python("-c", first_step)), "s")
    show("beamgym --help", seconds(python("-m", "beamgym", "--help"), 5), "s")
    show("beamgym list", seconds(python("-m", "beamgym", "list")), "s")
    with tempfile.TemporaryDirectory() as folder:
        evaluate = ("-m", "beamgym", "evaluate", "dmimo", "--agents")
        show_growth(
            "beamgym evaluate random, with report; episodes",
            lambda n: python(*evaluate, "random", "--episodes", str(n), "--out", tempfile.mkdtemp(dir=folder))(),
            2000,
        )
        show(
            "beamgym train cell --agent direct",
            seconds(python("-m", "beamgym", "train", "cell", "--agent", "direct", "--out", f"{folder}/a.npz"), 2),
            "s",
        )
        show(
            "beamgym play cell --agent direct",
            seconds(python("-m", "beamgym", "play", "cell", "--agent", "direct", "--out", f"{folder}/a.gif"), 1),
            "s",
        )
        show(
            "beamgym export dmimo",
            seconds(python("-m", "beamgym", "export", "dmimo", "--out", f"{folder}/t.npz"), 1),
            "s",
        )


def features() -> None:
    """Each feature through the command, with its start and its report, at the usual size and at ten times it."""
    episodes = ("--episodes", 2000)
    survey = ("--survey-size", 1100)
    searches = {
        "network": ("network", "--episodes", 20),
        "scout, fading, faults": ("dmimo --agents scout --set bandwidth_mhz=100 --set phase_error_deg=20", *episodes),
        "real cities": ("cities --agents scout --probes 4+4+4 --set test=real", *episodes),
        "NR reports": ("dmimo --agents bayes --probes 8+4 --set reports=nr --set reported=4", *episodes),
        "wide probes": ("dmimo --agents bayes --probes 8+4 --set probing_beams=wide", *episodes),
        "stopping": ("dmimo --agents bayes --set stop=true --set probe_cost_db=0.1", *episodes),
        "position": ("dmimo --agents position --probes 2+ --set position_error_m=3", *episodes),
        "online": ("dmimo --agents bayes --online", "--episodes", 500),
        "horizon": ("tracking --agents hold --set horizon=2 --set serve=chosen", "--episodes", 200),
        "uma": ("uma --agents lookup", *episodes),
        "matched": ("dmimo --agents hierarchical,compressive --probes 8+4", *episodes),
        "lookup, knn": ("dmimo --agents lookup,knn --probes 8+4", *episodes),
        "pooled, paired": ("dmimo --agents random,coarse-to-fine --seed 0,1,2 --baseline random", *episodes),
        "learned-probes": ("dmimo --agents learned-probes --probes 4+2", *survey),
    }

    def evaluate(arguments: str, size_option: str, size: int) -> None:
        with tempfile.TemporaryDirectory() as folder:
            python("-m", "beamgym", "evaluate", *arguments.split(), size_option, str(size), "--out", folder)()

    for name, (arguments, size_option, size) in searches.items():
        evaluate(arguments, size_option, max(size // 20, 2))  # compiles
        show_growth(f"evaluate, {name}; {size_option[2:]}", partial(evaluate, arguments, size_option), size, 1)


def decision_ms(agent: Any, env: Any, probe: int, episodes: int) -> float:
    """The median time that one user's choice of this probe takes, counting probes from 1."""
    deciding_s = []
    for episode in range(episodes):
        obs, _ = env.reset(seed=episode)
        agent.reset([episode], env.game)
        for _ in range(probe):
            started = time.perf_counter()
            action = agent.act(obs[None])[0]
            deciding_s.append(time.perf_counter() - started)
            obs, *_ = env.step(action)
    return float(np.median(deciding_s[probe - 1 :: probe])) * 1e3


def learners() -> None:
    """Fits at the usual survey and a tenth of it, and decisions for one user."""
    env = gym.make("beamgym/DMIMO-v0", probes=8)
    for name in ("rf", "mf", "cgan", "knn", "fixed", "coarse-to-fine", "bayes"):
        agent = agents.make(name)
        show_growth(
            f"fit {name}; sweeps",
            lambda n: beamgym.fit(agent, "dmimo", survey_size=n, probes=[16, 16]),
            1100,
        )
        show(f"{name}: one user's 8th decision", decision_ms(agent, env, 8, 20), "ms")
    for name in ("nn", "il", "direct"):
        channels = beamgym.Task("cell", users=(1000, 0, 500, 500, 500, 0, 0, 0, 0, 100_000)).train.channels
        learner = agents.make(name, beams=16)
        shuffled = np.random.default_rng(0).permutation(np.asarray(channels))
        show_growth(f"fit {name}; users", lambda n: learner.fit_channels(shuffled[:n]), 10_250)


def moves() -> None:
    """Probe-only beams, covariances, the agents that bring probes, and online play."""
    from beamgym.radio.probes import random_probes

    show_growth(
        "gym.make; probe-only beams", lambda n: gym.make("beamgym/DMIMO-v0", probing_beams=random_probes(10, 32, n)), 32
    )
    show_growth("task.covariances; users", lambda n: beamgym.Task("dmimo", survey_size=n).covariances(), 1100)
    for name in ("hierarchical", "compressive", "learned-probes"):
        agent = agents.make(name)
        show_growth(f"fit {name}; users", lambda n: beamgym.fit(agent, "dmimo", survey_size=n, probes=[4, 2]), 1100, 1)
        env: Any = gym.make("beamgym/DMIMO-v0", probes=[4, 2], probing_beams=agent.probing_codebook)
        show(f"{name}: one user's second round", decision_ms(agent, env, 5, 200), "ms")
    show_growth("bayes online; episodes", lambda n: beamgym.evaluate("bayes", online=True, episodes=n), 200, 1)


class ScikitLearnForest:
    """`rf`'s forest with scikit-learn's 320-output trees: the same size, masks, filler and number of features tried."""

    def fit(self, sweeps_db: NDArray, masking: Masking) -> None:
        ours = agents.RandomForest()
        self.means_db = sweeps_db.mean(axis=0)
        masked_db, source = masking.copies(sweeps_db, ours.oversample)
        self.forest = RandomForestRegressor(
            ours.trees, min_samples_leaf=ours.leaf_size, max_features="sqrt", n_jobs=-1, random_state=0
        )
        self.forest.fit(np.where(np.isnan(masked_db), self.means_db, masked_db), sweeps_db[source])

    def transform(self, rows_db: NDArray) -> NDArray:
        return self.forest.predict(np.where(np.isnan(rows_db), self.means_db, rows_db))


def forests() -> None:
    beamgym.fit(agents.make("rf", trees=2), "dmimo", survey_size=100)
    ours = beamgym.evaluate("rf", episodes=10_000, probes=[16, 16])
    theirs = beamgym.evaluate(agents.DirectedSearch(ScikitLearnForest()), episodes=10_000, probes=[16, 16])
    assert ours.fit_seconds and theirs.fit_seconds
    show("fit rf", ours.fit_seconds, "s", "as fast as scikit-learn", theirs.fit_seconds / ours.fit_seconds)
    show(
        "its gap",
        ours.mean_gap_db,
        "dB",
        f"scikit-learn's {theirs.mean_gap_db:.2f} dB",
        ours.mean_gap_db / theirs.mean_gap_db,
    )

    imputer = beamgym.fit("mf", "dmimo", probes=[16, 16]).imputer
    sweeps_db = beamgym.Task("dmimo").train.sweeps_db[:1100]
    row_db = np.where(np.arange(320) % 20, np.nan, sweeps_db[:1])
    column = RandomForestRegressor(imputer.trees, min_samples_leaf=imputer.leaf_size, max_features="sqrt")
    column.fit(sweeps_db[:, 1:], sweeps_db[:, 0])
    ours_s = seconds(lambda: imputer.transform(row_db))
    theirs_s = seconds(lambda: [column.predict(sweeps_db[:1, 1:]) for model in imputer.models if model.beam % 20])
    show("mf: one user's imputation", ours_s * 1e3, "ms", "as fast as scikit-learn's predict", theirs_s / ours_s)


def neighbours() -> None:
    task = beamgym.Task("dmimo")
    rng = np.random.default_rng(0)
    probed = rng.random((500, 320)).argsort(axis=1) < 16
    rows_db = np.where(probed, task.val.sweeps_db[:500], np.nan)
    ours = agents.NearestNeighbours().fit(task.train.sweeps_db)
    theirs = KNNImputer(n_neighbors=20).fit(task.train.sweeps_db)
    ours_s = seconds(lambda: ours.transform(rows_db))
    theirs_s = seconds(lambda: theirs.transform(rows_db), 1)
    show("knn: 500 imputations", ours_s * 1e3, "ms", "as fast as KNNImputer", theirs_s / ours_s)


def autograd() -> None:
    """Algorithm 1 with 16 beams and 8 rounds, against a plain torch loop."""
    channels = np.asarray(beamgym.Task("cell").train.channels)
    ours_s = seconds(lambda: agents.ImbalancedLearning(16).fit_channels(channels))
    training = channels[np.random.default_rng(0).permutation(len(channels))[len(channels) // 10 :]] * 0.1**0.5
    inputs = torch.from_numpy(training)
    subset = torch.from_numpy(pre_cluster(training, 5))
    models = [torch.rand(beams, 64, requires_grad=True) for beams in (3, 3, 3, 3, 4)]

    def train(parts: list[torch.Tensor], users: torch.Tensor, epochs: int, batch: int, focus: int) -> None:
        optimiser = torch.optim.SGD(parts, 1e-3)
        for _ in range(epochs):
            for rows in torch.randperm(len(users)).split(batch):
                gains = abs(users[rows] @ torch.exp(-1j * torch.cat(parts)).T / 8) ** 2
                log_share = gains.log_softmax(1).amax(1)
                losses = -log_share
                if focus:
                    losses = (1 - log_share.exp()) ** focus * losses
                optimiser.zero_grad()
                losses.sum().backward()
                optimiser.step()

    def algorithm_1() -> None:
        for _ in range(8):
            for index, model in enumerate(models):
                train([model], inputs[subset == index], 20, 10, 0)
            train(models, inputs, 5, 1000, 2)

    show("fit il", ours_s, "s", "as fast as torch autograd", seconds(algorithm_1, 1) / ours_s)


def readers() -> None:
    def save_hdf5(path: Path, values: NDArray) -> None:
        with h5py.File(path, "w") as file:
            file["sweeps"] = values

    def save_table(path: Path, values: NDArray) -> None:
        duckdb.from_df(pd.DataFrame(values).add_prefix("beam")).query("t", f"COPY t TO '{path}'")

    def save_matlab(path: Path, values: NDArray) -> None:
        scipy.io.savemat(path, {"sweeps": values})

    savers: dict[str, Callable[[Path, NDArray], object]] = {
        ".csv": save_table,
        ".parquet": save_table,
        ".npy": np.save,
        ".npz": np.savez,
        ".h5": save_hdf5,
        ".mat": save_matlab,
    }
    sweeps_db = np.random.default_rng(0).normal(-85, 8, (1_000_000, 64)).round(2)
    show_growth("only filling fresh memory; rows of 64 beams", lambda rows: np.ones((rows, 96)), 100_000)
    with tempfile.TemporaryDirectory() as folder:
        for suffix, save in savers.items():
            paths = {rows: Path(folder) / f"{rows}{suffix}" for rows in (100_000, 1_000_000)}
            for rows, path in paths.items():
                save(path, sweeps_db[:rows])
            show_growth(
                f"make from {suffix}; rows of 64 beams",
                lambda rows: gym.make("beamgym/Measured-v0", data=paths[rows]),
                100_000,
            )
        big = f"{folder}/1000000.csv"
        ours_s = seconds(lambda: gym.make("beamgym/Measured-v0", data=big), 2)
        show(
            "make from a million rows of CSV",
            ours_s,
            "s",
            "DuckDB's own time",
            ours_s / seconds(lambda: duckdb.read_csv(big).fetchnumpy(), 2),
        )

        log = f"{folder}/log.csv"
        duckdb.sql(
            "COPY (SELECT TIMESTAMP '2026-01-01' + INTERVAL (i // 64) SECOND AS time, i % 64 AS beam, "
            f"round(-60 - 40 * random(), 2) AS rsrp FROM range(10_000_000) AS rows(i)) TO '{log}'"
        )
        ours_s = seconds(lambda: gym.make("beamgym/Measured-v0", data=log, long=["time", "beam", "rsrp"]), 1)
        duckdb_s = seconds(lambda: duckdb.read_csv(log).fetchnumpy(), 1)
        show("make from a log of 10 million rows", ours_s, "s", "DuckDB's time to read it", ours_s / duckdb_s)

        for layout, shape in (("column", (64, 1)), ("row", (1, 64))):
            for index in range(10_000):
                np.savetxt(f"{folder}/{layout}_{index}.txt", sweeps_db[index].reshape(shape), "%.2f", ",")
            ours_s = seconds(lambda: gym.make("beamgym/Measured-v0", data=f"{folder}/{layout}_*.txt", join="rows"), 1)
            show(f"make from 10,000 files of one {layout}", ours_s, "s")

        city = Path(folder) / "city"
        write_deepmimo(city, transmitters=18, users=120_000, paths=10)
        for part, options in {
            "all": {},
            "3 APs": {"transmitters": [0, 1, 2]},
            "a tenth": {"user_share": 0.1},
            "12 users": {"user_share": 1e-4},
        }.items():
            code = f"import gymnasium as gym, beamgym; gym.make('beamgym/DMIMO-v0', site='{city}', **{options})"
            status = subprocess.check_output([sys.executable, "-c", code + "; print(open('/proc/self/status').read())"])
            peak_kib = int(status.split(b"VmHWM:")[1].split()[0])
            show(f"DeepMIMO, 18 APs × 120,000 users: {part}", peak_kib * 1.024e-3, "MB")


def write_deepmimo(folder: Path, transmitters: int, users: int, paths: int) -> None:
    """A scenario in which every link has all its paths."""
    folder.mkdir()
    sets = {
        i: {"id": i, "is_tx": i > 0, "is_rx": True, "num_points": 1 if i else users} for i in range(transmitters + 1)
    }
    (folder / "params.json").write_text(json.dumps({"txrx_sets": sets, "rt_params": {"frequency": 28e9}}))
    ranges = {"power": (-140, -90), "inter": (0, 1), "aod_el": (90, 130), "aoa_el": (50, 90)}
    ranges |= dict.fromkeys(("phase", "aod_az", "aoa_az"), (-180, 180))
    rng = np.random.default_rng(0)
    matrices = {key: rng.uniform(*span, (users, paths)) for key, span in ranges.items()}
    matrices |= {"rx_pos": rng.uniform(0, 500, (users, 3)), "tx_pos": np.zeros((1, 3))}
    for transmitter in range(1, transmitters + 1):
        for key, matrix in matrices.items():
            scipy.io.savemat(folder / f"{key}_t{transmitter:03}_tx000_r000.mat", {key: matrix.astype(np.float32)})


SECTIONS = {
    section.__name__: section
    for section in (
        stepping,
        network,
        deployment,
        commands,
        features,
        learners,
        moves,
        forests,
        neighbours,
        autograd,
        readers,
    )
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sections", nargs="*", help=f"any of {', '.join(SECTIONS)}; by default all")
    for chosen in parser.parse_args().sections or SECTIONS:
        print(f"\n{chosen}")
        SECTIONS[chosen]()
