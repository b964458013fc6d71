"""The D-MIMO paper's experiments on our site: Table I, CDFs, gaps by percentile, mismatched masking and heat maps."""

import argparse
from itertools import product
from pathlib import Path
from typing import Any

import gymnasium as gym
import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from numpy.typing import NDArray

import beamgym

TOP_K = (1, 2, 4, 8, 16)
FIRST_ROUND = {95: 16, 93: 22, 90: 32, 80: 64}  # of 320 beams, by the percentage that is masked
LEVELS = np.linspace(0.01, 0.99, 99)


def main(arguments: list[str] | None = None) -> pd.DataFrame:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--agents", default="rf,mf,cgan")
    parser.add_argument("--episodes", type=int, default=4000)
    parser.add_argument("--survey-size", type=int)
    parser.add_argument("--out", type=Path, default=Path("beamgym-results/dmimo-paper"))
    given = parser.parse_args(arguments)
    given.out.mkdir(parents=True, exist_ok=True)
    gaps_db = {}

    def score(agent: Any, name: str, antenna: str, trained: int, tested: int) -> list[beamgym.Result]:
        schedules = [[FIRST_ROUND[tested], k] for k in TOP_K]
        results = [
            beamgym.evaluate(agent, episodes=given.episodes, probes=probes, ue_antenna=antenna) for probes in schedules
        ]
        gaps_db[antenna, name, trained, tested] = [result.mean_gap_db for result in results]
        distributions(results).savefig(given.out / f"{name}-{antenna}-trained{trained}-tested{tested}.png")
        return results

    for (antenna, masked), name in product([("omni", 95), ("directional", 95), ("omni", 80)], given.agents.split(",")):
        agent = beamgym.fit(
            name, "dmimo", survey_size=given.survey_size, probes=[FIRST_ROUND[masked], 16], ue_antenna=antenna
        )
        if (name, masked) == ("rf", 80):
            for tested in FIRST_ROUND:
                score(agent, name, antenna, masked, tested)
        else:
            score(agent, name, antenna, masked, masked)
        if (antenna, masked) == ("omni", 95):
            heat_maps(agent).savefig(given.out / f"{name}-heat-maps.png")

    table = pd.DataFrame(gaps_db, index=pd.Index(TOP_K, name="k")).T
    table = table.rename_axis(["antenna", "agent", "trained at %", "tested at %"])
    table.to_csv(given.out / "mean-gaps.csv")
    print(table.round(2).to_string())
    return table


def distributions(results: list[beamgym.Result]) -> Figure:
    """The CDFs of served and best RSRP, and the distance between the two at each percentile."""

    def quantiles(result: beamgym.Result, column: str) -> NDArray:
        return np.quantile(result.episodes[column], LEVELS, weights=result.episodes["weight"], method="inverted_cdf")

    figure = Figure(figsize=(10, 4), layout="constrained")
    cdf, distance = figure.subplots(1, 2)
    best_db = quantiles(results[0], "best_db")
    cdf.plot(best_db, LEVELS, "k--", label="best")
    for k, result in zip(TOP_K, results, strict=True):
        cdf.plot(quantiles(result, "served_db"), LEVELS, label=f"k = {k}")
        distance.plot(100 * LEVELS, best_db - quantiles(result, "served_db"))
    cdf.set(xlabel="RSRP (dBm)", ylabel="share of users")
    distance.set(xlabel="percentile", ylabel="best − served (dB)")
    cdf.legend()
    return figure


def heat_maps(agent: Any) -> Figure:
    """One test user's imputed and true sweeps after the first round, with each one's four strongest beams."""
    env: Any = gym.make("beamgym/DMIMO-v0", probes=[16, 4], split="test")
    obs, _ = env.reset(seed=0)
    agent.reset(np.array([0]))
    for _ in range(16):
        obs, *_ = env.step(agent.act(obs[None])[0])
    figure = Figure(figsize=(8, 5), layout="constrained")
    sweeps_db = {"predicted": agent.ranking(obs[None])[0], "true": env.true_sweep_db}
    for axes, (title, sweep_db) in zip(figure.subplots(1, 2), sweeps_db.items(), strict=True):
        image = axes.imshow(
            sweep_db.reshape(10, 32).T, aspect="auto", vmin=env.true_sweep_db.min(), vmax=env.true_sweep_db.max()
        )
        axes.plot(*np.divmod(sweep_db.argsort()[-4:], 32), "rx")
        axes.set(title=title, xlabel="AP", ylabel="beam")
    figure.colorbar(image, label="RSRP (dBm)")
    return figure


if __name__ == "__main__":
    main()
