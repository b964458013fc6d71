"""The tests of 3GPP's TR 38.843 §6.3: spatial prediction, its impairments, generalisation, and prediction in time."""

import argparse
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch

import beamgym
from beamgym import agents
from beamgym.agents.base import shuffled_beams
from beamgym.agents.informative import informative_set
from beamgym.agents.learning.networks import Network, layers
from beamgym.radio.covariances import Factors
from beamgym.radio.layout import BeamLayout
from beamgym.radio.panel import grid_cosines, steering
from beamgym.scenarios.uma import _POWER_DBM, UMa
from beamgym.scenarios.uma_drop import PANEL, Drop, sector_cosines

IDEAL: dict[str, Any] = {"noise_db": 0, "step_db": 0, "samples": None, "serve": "chosen"}
OUR_REPORTS: dict[str, Any] = {"noise_db": 1, "step_db": 1, "samples": 127}
SMALL_SURVEY = 200
FINE_TUNING_STEPS = 100
type Rows = Iterator[tuple[str, beamgym.Result]]


@dataclass
class Study:
    """Each part yields its rows. Unless a row says otherwise, it is of `fixed` with 8 probes for 32 beams."""

    users: int
    steps: int | None
    episodes: int
    seed: int

    def spatial(self) -> Rows:
        for beams, probes in ((32, 8), (64, 16), (32, 4), (64, 8)):
            yield f"fixed, {probes} of {beams}", self.score(self.agent(), probes=[probes], beams=beams)
        yield "fixed, 32 of 256 pairs", self.score(self.agent(), probes=[32], ue_beams="pairs")
        yield "fixed, 8 wide for 64", self.score(self.agent(first=range(64, 72)), beams=64, probing_beams="wide")

    def learned(self) -> Rows:
        """Each row is of `learned-probes`, with 8 probes for 64 beams."""
        ideal = self.score(self.agent("learned-probes"), beams=64)
        yield "ideal", ideal
        noisy = self.score(self.agent("learned-probes"), beams=64, **OUR_REPORTS)
        yield "our reports", noisy
        # Its probes decide the receive beam, so it cannot be fitted again for that.
        for name, result, reports in (("ideal", ideal, {}), ("our", noisy, OUR_REPORTS)):
            agent: Any = result.fitted_agent
            scenario = ProbedListening(self.users, 64, agent.probing_codebook[:, 0])
            yield f"receive beam from the probes, {name} reports", self.score(agent, scenario, **reports)

    def impairments(self) -> Rows:
        ideal = self.score(self.agent())
        yield "none", ideal
        yield "our reports", self.score(self.agent(), **OUR_REPORTS)
        fitted: Any = ideal.fitted_agent
        set_b_beams = steering(*sector_cosines(32), PANEL)[fitted.set_b]
        listening = ProbedListening(self.users, 32, set_b_beams)
        copies = self.agent(first=range(32, 40))
        yield "receive beam from the probes", self.score(copies, listening, probing_beams=set_b_beams)
        yield "random Set B", self.score(RandomSetB(self.steps or 3 * agents.FixedSet.steps))
        for each_probe, name in ((False, "round"), (True, "probe")):
            scenario = RandomListening(self.users, each_probe)
            survey_db = beamgym.Task(scenario, **IDEAL).train.sweeps_db
            set_b = informative_set(survey_db, 8, 32, among=slice(32, None))
            yield f"random receive beam for each {name}", self.score(self.agent(first=set_b), scenario)
        for error_db in (2, 4, 6):  # at 95%
            yield f"error of ±{error_db} dB", self.score(self.agent(), noise_db=error_db / 1.96)
        yield "differential reports", self.score(self.agent(), reports="nr")

    def generalisation(self) -> Rows:
        """From users who are all outdoors to the usual 80% indoors. The TR's case 1 is the row without impairments."""
        elsewhere = self.fit(self.agent(warm_start=True), indoor=0)
        yield "2", self.score(elsewhere)
        elsewhere.steps = FINE_TUNING_STEPS
        yield "2A", self.score(self.fit(elsewhere, survey_size=SMALL_SURVEY))
        yield "the small survey alone", self.score(self.fit(self.agent(), survey_size=SMALL_SURVEY))
        mix = Mix(UMa(users=self.users, indoor=0), UMa(users=self.users))
        yield "3", self.score(self.fit(self.agent(), mix))

    def temporal(self) -> Rows:
        """On the ray-traced streets at 30 km/h, with their usual reports. An episode is a route of 100 slots."""
        lineup: list[Any] = [
            ("sample-and-hold, every beam", "random", [320]),
            ("fixed, every beam", self.agent(), [320]),
        ]
        lineup += [(f"{name}, 4 probes", name, 4) for name in ("hold", "neighbours", "bayes")]
        lineup += [("fixed, 4 probes", self.agent(), 4)]
        game: dict[str, Any] = {"serve": "chosen", "episodes": max(self.episodes // 40, 1), "seed": self.seed}
        for horizon, (name, agent, probes) in product((2, 4), lineup):
            yield (
                f"{160 * horizon} ms: {name}",
                beamgym.evaluate(agent, "tracking", horizon=horizon, probes=probes, **game),
            )

    def agent(self, name: str = "fixed", **options: Any) -> Any:
        if self.steps:
            options["steps"] = self.steps
        return agents.make(name, **options)

    def fit(self, agent: Any, scenario: Any = None, **options: Any) -> Any:
        return beamgym.fit(agent, scenario or UMa(users=self.users), seed=self.seed, probes=[8], **IDEAL, **options)

    def score(self, agent: Any, scenario: Any = None, **options: Any) -> beamgym.Result:
        options = {"probes": [8], **IDEAL, **options}
        return beamgym.evaluate(
            agent, scenario or UMa(users=self.users), episodes=self.episodes, seed=self.seed, **options
        )


class Mix:
    """The users of several settings together, each in the split that it has in its own."""

    def __init__(self, *settings: UMa) -> None:
        self.settings = settings

    def table(self, split_seed: int) -> beamgym.SweepTable:
        tables = [setting.table(split_seed) for setting in self.settings]
        sweeps_db = np.concatenate([table.sweeps_db for table in tables])
        return beamgym.SweepTable(
            sweeps_db,
            floor_db=tables[0].floor_db,
            layout=tables[0].layout,
            splits=np.concatenate([table.splits for table in tables]),
            blocks=np.arange(len(sweeps_db)),
            noise_power_db=tables[0].noise_power_db,
            identities=np.concatenate([table.identities for table in tables if table.identities is not None]),
        )


class RandomListening:
    """Each of 32 beams serves on its best receive beam. Probe-only copies of them are heard on a random one."""

    def __init__(self, users: int, each_probe: bool) -> None:
        self.users = users
        self.each_probe = each_probe

    def table(self, split_seed: int) -> beamgym.SweepTable:
        table = UMa(users=self.users, ue_beams="pairs").table(split_seed)
        pairs_db = table.sweeps_db.reshape(self.users, 8, 32)
        listening = np.random.default_rng(0).integers(8, size=(self.users, 1, 32 if self.each_probe else 1))
        heard_db = np.take_along_axis(pairs_db, listening, axis=1)[:, 0]
        return replace(table, sweeps_db=np.hstack([pairs_db.max(axis=1), heard_db]), layout=BeamLayout((1, 32)))


class ProbedListening:
    """Probes are heard on the receive beam that hears one of `set_b` best. The best pair's beam is still the truth."""

    def __init__(self, users: int, beams: int, set_b: np.ndarray) -> None:
        self.setting = UMa(users=users, beams=beams)
        drop = _ProbedDrop(users, self.setting.indoor, self.setting.isd_m, beams, "probed", set_b)._made()
        power_mw = 10 ** ((_POWER_DBM - drop["path_loss_db"]) / 10)
        factors = drop["factors"] * np.sqrt(power_mw)[:, None, None]
        self.covariances = Factors(factors[:, None], PANEL)

    def table(self, split_seed: int) -> beamgym.SweepTable:
        return replace(self.setting.table(split_seed), covariances=self.covariances)


@dataclass(frozen=True)
class _ProbedDrop(Drop):
    set_b: np.ndarray

    def _kept(self, channels: np.ndarray, rng: np.random.Generator) -> dict[str, np.ndarray]:
        users, _, elements, samples, antennas = channels.shape
        receive_beams = steering(*grid_cosines((1, elements)), (1, elements))
        heard = receive_beams.conj() @ channels.reshape(users, 2, elements, -1)
        heard = heard.reshape(users, -1, samples, antennas) / (samples / 2) ** 0.5
        gains = np.square(abs(heard @ self.set_b.conj().T)).sum(axis=2)
        chosen = heard[np.arange(users), gains.max(axis=2).argmax(axis=1)]
        return {"factors": np.linalg.qr(chosen, mode="r").astype(np.complex64)}  # fewer rows, the same covariance


class RandomSetB:
    """A network of `fixed`'s size, whose Set B is drawn afresh for each user. It is told which beams those are."""

    def __init__(self, steps: int) -> None:
        self.steps = steps

    def fit(self, task: beamgym.Task) -> None:
        torch.manual_seed(task.seed)
        rng = np.random.default_rng(task.seed)
        sweeps_db = task.train.sweeps_db
        network = layers([2 * task.beams, 256, 256, task.beams])
        optimiser = torch.optim.AdamW(network.parameters())
        schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, 6e-3, self.steps)
        for _ in range(self.steps):
            true_db = sweeps_db[rng.integers(len(sweeps_db), size=256)]
            probed = rng.permuted(np.indices(true_db.shape)[1] < task.probes, axis=1)
            logits = network(torch.from_numpy(self.features(np.where(probed, true_db, np.nan))))
            optimiser.zero_grad()
            torch.nn.functional.cross_entropy(logits, torch.from_numpy(true_db.argmax(axis=1))).backward()
            optimiser.step()
            schedule.step()
        self.network = Network.of(network)

    def reset(self, keys: np.ndarray, game: beamgym.Game) -> None:
        self.game = game
        self.queue = list(shuffled_beams(keys, game.beams, game.probes).T)

    def act(self, obs: np.ndarray) -> np.ndarray:
        return self.queue.pop() if self.queue else self.ranking(obs).argmax(axis=1)

    def ranking(self, obs: np.ndarray) -> np.ndarray:
        return self.network(self.features(self.game.decode(obs).reports_db))

    @staticmethod
    def features(reports_db: np.ndarray) -> np.ndarray:
        below_strongest = (reports_db - np.nanmax(reports_db, axis=1, keepdims=True)) / 10
        return np.hstack([np.nan_to_num(1 + below_strongest), ~np.isnan(reports_db)]).astype(np.float32)


def figures(result: beamgym.Result) -> dict[str, float | None]:
    if result.top_k is None or result.top_1_of_k is None:
        return {"Top-1": result.top1, "1 dB margin": result.within_1db, "gap dB": result.mean_gap_db}
    return {
        "Top-1": result.predicted_top1,
        "Top-2/1": result.top_k["2"],
        "Top-4/1": result.top_k["4"],
        "Top-1/2": result.top_1_of_k["2"],
        "1 dB margin": result.predicted_within_1db,
        "gap dB": result.predicted_gap_db,
        "level error dB": result.level_error_db,
        "Set B alone": result.set_b_top1,
    }


def main(arguments: list[str] | None = None) -> dict[str, pd.DataFrame]:
    parts = {
        "spatial": Study.spatial,
        "learned": Study.learned,
        "impairments": Study.impairments,
        "generalisation": Study.generalisation,
        "temporal": Study.temporal,
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--parts", nargs="+", choices=parts, default=list(parts))
    parser.add_argument("--users", type=int, default=UMa.users)
    parser.add_argument("--steps", type=int, help="of training; by default each agent's own")
    parser.add_argument("--episodes", type=int, default=8000)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--out", type=Path, default=Path("beamgym-results/3gpp"))
    given = parser.parse_args(arguments)
    given.out.mkdir(parents=True, exist_ok=True)
    study = Study(given.users, given.steps, given.episodes, given.seed)
    tables = {}
    for part in given.parts:
        rows = {name: figures(result) for name, result in parts[part](study)}
        tables[part] = pd.DataFrame.from_dict(rows, orient="index", dtype=float)
        tables[part].to_csv(given.out / f"{part}.csv")
        print(part, tables[part].round(3).to_string(na_rep=""), "", sep="\n", flush=True)
    return tables


if __name__ == "__main__":
    main()
