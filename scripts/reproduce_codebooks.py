"""The codebook paper's experiments, with ideal reports: subsets, rate against size, validation loss and beam patterns.

With --tune, it instead tries what the paper leaves open, on validation users.
"""

import argparse
from itertools import product
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from matplotlib.figure import Figure
from numpy.typing import NDArray

import beamgym
from beamgym.agents import make
from beamgym.radio import ula

LEARNERS: dict[str, tuple[str, dict[str, Any]]] = {
    "dft": ("dft", {}),
    "nn": ("nn", {}),
    "il": ("il", {}),
    "il, steering start": ("il", {"start": "steering", "optimiser": "sgd"}),
    "direct": ("direct", {}),
}
LAYOUTS: dict[str, dict[str, Any]] = {
    "paper": {},
    "majority at broadside": {"users": (100, 0, 50, 50, 50, 10_000, 0, 0, 0, 0)},
}
RATES = {"rate_bps_hz": "all", "minority_rate_bps_hz": "minority", "worst_region_rate_bps_hz": "worst region"}


class Case(NamedTuple):
    learner: str
    beams: int
    layout: str
    seed: int


def main(arguments: list[str] | None = None) -> pd.DataFrame:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--sizes", default="8,12,16,20,32,64")
    parser.add_argument("--survey-size", type=int)
    parser.add_argument("--episodes", type=int, default=10_000)
    parser.add_argument("--jobs", type=int, default=2)
    parser.add_argument("--tune", action="store_true")
    parser.add_argument("--out", type=Path, default=Path("beamgym-results/codebook-paper"))
    given = parser.parse_args(arguments)
    given.out.mkdir(parents=True, exist_ok=True)
    return tune(given) if given.tune else reproduce(given)


def run(
    given: argparse.Namespace, name: str, options: dict[str, Any], beams: int, layout: str, seed: int, split: str
) -> tuple[Any, list[dict[str, Any]]]:
    """Each seed draws new users as well. A codebook is learned once, and scored at both signal-to-noise ratios."""
    cell = {"probes": [beams], "split_seed": seed, "noise_db": 0, "step_db": 0, **LAYOUTS[layout]}
    agent = beamgym.fit(make(name, **options), "cell", seed=seed, survey_size=given.survey_size, **cell)
    rows = []
    snrs_db = [0]
    if layout == "paper" and split == "test":
        snrs_db.append(5)
    for snr_db in snrs_db:
        result = beamgym.evaluate(agent, "cell", episodes=given.episodes, seed=seed, snr_db=snr_db, split=split, **cell)
        references = (None, "64-beam DFT", "equal-gain bound")
        for reference, each in zip(references, (result, *result.references), strict=True):
            rates = {title: each.row[figure] for figure, title in RATES.items()}
            rows.append({"layout": layout, "snr_db": snr_db, "beams": beams, "reference": reference, **rates})
    return agent, rows


def reproduce(given: argparse.Namespace) -> pd.DataFrame:
    sizes = [int(size) for size in given.sizes.split(",")]
    cases = [Case(*each) for each in product(LEARNERS, sizes, LAYOUTS, range(given.seeds))]
    cases = [case for case in cases if case.layout == "paper" or case.beams in (8, 16)]
    outcomes = Parallel(given.jobs)(
        delayed(run)(given, *LEARNERS[case.learner], case.beams, case.layout, case.seed, "test") for case in cases
    )
    agents = {}
    rows = []
    for case, (agent, own_rows) in zip(cases, outcomes, strict=True):
        agents[case] = agent
        for row in own_rows:
            rows.append(row | {"codebook": row["reference"] or case.learner})
    groups = pd.DataFrame(rows).groupby(["layout", "snr_db", "beams", "codebook"], sort=False)
    table = groups[list(RATES.values())].agg(["mean", "std"])
    table = table.sort_index(level=[0, 1, 2], sort_remaining=False)
    table.to_csv(given.out / "rates.csv")
    print(table.round(2).to_string())

    size = 16 if 16 in sizes else sizes[0]
    for layout in LAYOUTS:
        subset_sizes = [agents[Case("il", size, layout, seed)].subset_sizes for seed in range(given.seeds)]
        print(f"subset sizes, {layout}:", np.mean(subset_sizes, axis=0).round())
    losses = np.array([agents[Case("il", size, "paper", seed)].validation_loss for seed in range(given.seeds)])
    print("validation loss by round:", losses.mean(axis=0).round(4))
    rate_figure(table, losses).savefig(given.out / "rates-and-loss.png")
    pattern_figure(agents, sizes[-3:]).savefig(given.out / "patterns.png")
    return table


def tune(given: argparse.Namespace) -> pd.DataFrame:
    """Every start, input power and optimiser at 8 rounds; then rounds, and nn's batch, around each default."""
    open_choices = product(("random", "steering", "channels"), (0.001, 0.003, 0.01, 0.03, 0.1, 0.3, 1), ("sgd", "adam"))
    options: list[dict[str, Any]] = [
        dict(zip(("start", "input_power", "optimiser"), each, strict=True)) for each in open_choices
    ]
    options += [{"rounds": rounds} for rounds in (2, 4, 16, 32)]
    cases = [*product(("nn", "il"), options), *product(["nn"], [{"batch": 100}, {"batch": 1000}])]
    runs = list(product(cases, range(given.seeds)))
    outcomes = Parallel(given.jobs)(delayed(run)(given, *case, 16, "paper", seed, "val") for case, seed in runs)
    rows = []
    for ((learner, chosen), _), (_, own_rows) in zip(runs, outcomes, strict=True):
        rows.append({"learner": learner, "options": str(chosen), **own_rows[0]})
    means = pd.DataFrame(rows).groupby(["learner", "options"])[list(RATES.values())].mean()
    table = means.sort_values(["learner", "all"], ascending=False)
    print(table.round(3).to_string())
    return table


def rate_figure(table: pd.DataFrame, losses: NDArray) -> Figure:
    figure = Figure(figsize=(14, 4), layout="constrained")
    *panels, loss = figure.subplots(1, 4)
    for axes, (snr_db, users) in zip(panels, [(0, "all"), (5, "all"), (0, "minority")], strict=True):
        rates = table[users, "mean"].xs("paper").xs(snr_db).unstack()
        axes.plot(rates, ".-", label=list(rates.columns))
        axes.set(xlabel="beams", ylabel="bit/s/Hz", title=f"{users} at {snr_db} dB")
    panels[0].legend(fontsize=8)
    loss.plot(np.arange(losses.shape[1]) + 1, losses.T, "C0")
    loss.set(xlabel="round", title="il's validation loss, each seed")
    return figure


def pattern_figure(agents: dict[Case, Any], sizes: list[int]) -> Figure:
    figure = Figure(figsize=(4 * len(sizes), 8), layout="constrained")
    angles_rad = np.linspace(0, np.pi, 721)
    for panel, (name, beams) in enumerate(product(("nn", "il", "direct"), sizes), 1):
        axes = figure.add_subplot(3, len(sizes), panel, polar=True, title=f"{name}, {beams} beams")
        codebook = agents[Case(name, beams, "paper", 0)].codebook
        axes.plot(angles_rad, ula.gains(ula.steering(np.cos(angles_rad), codebook.shape[1]), codebook), linewidth=0.7)
        axes.set(thetamax=180, rmax=1)
    return figure


if __name__ == "__main__":
    main()
