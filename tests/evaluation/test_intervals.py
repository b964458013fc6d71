"""Seeded coverage of the 95% intervals."""

import numpy as np
import pytest

import beamgym
from beamgym.evaluation.statistics import interval

TRIALS = 1000


def records(blocks, weights=None):
    return {
        "block": blocks,
        "episode": np.arange(len(blocks)),
        "weight": np.ones(len(blocks)) if weights is None else weights,
    }


def covered(bounds, truth):
    return np.mean([low <= truth <= high for low, high in bounds])


@pytest.mark.parametrize("blocks", [2, 3, 4, 8, 20])
@pytest.mark.parametrize("spread", [0.2, 0.8])
@pytest.mark.parametrize("even", [True, False])
def test_coverage_over_a_few_blocks_that_differ(blocks, spread, even):
    rng, bounds = np.random.default_rng(0), []
    for _ in range(TRIALS):
        block = np.repeat(np.arange(blocks), 200 if even else rng.integers(20, 400, blocks))
        gaps_db = rng.exponential(3 * rng.lognormal(-(spread**2) / 2, spread, blocks)[block])
        bounds.append(interval(gaps_db, records(block), 0, 20))
    assert covered(bounds, 3) >= 0.93


@pytest.mark.parametrize("episodes", [30, 100, 2000])
@pytest.mark.parametrize("share_missed", [0.02, 0.1, 1])
def test_coverage_when_large_gaps_are_rare(episodes, share_missed):
    rng = np.random.default_rng(0)
    gaps_db = rng.exponential(15, (TRIALS, episodes)) * (rng.random((TRIALS, episodes)) < share_missed)
    assert covered([interval(each, records(np.arange(episodes)), 0, 25) for each in gaps_db], 15 * share_missed) >= 0.93


def test_with_many_blocks_it_is_the_normal_interval_over_them():
    values = 9 + np.repeat(np.random.default_rng(0).normal(size=4000), 9)
    widths = [np.ptp(interval(values, records(np.arange(36_000) // size), 0, 12)) for size in (1, 9)]
    assert widths == pytest.approx([3.92 / 36_000**0.5, 3.92 / 4000**0.5], rel=0.05)


def test_coverage_of_an_evaluation_of_30_episodes_and_of_a_difference():
    options = {"beam_grid": (1, 4), "probes": 12}
    agents = {"bayes": beamgym.fit("bayes", "dmimo", survey_size=200, **options), "random": "random"}
    whole = beamgym.compare(agents, episodes=6000, **options)
    small = [beamgym.compare(agents, episodes=30, seed=seed, **options) for seed in range(1, 61)]
    for name in (*agents, "exhaustive"):
        assert covered([each[name].mean_gap_interval_db for each in small], whole[name].mean_gap_db) >= 0.93
    differences = [each.differences("exhaustive").iloc[0] for each in (whole, *small)]
    assert covered([(each.low_db, each.high_db) for each in differences[1:]], differences[0].difference_db) >= 0.93


def test_one_block_gives_no_interval_and_says_why(bumps_db):
    result = beamgym.evaluate("random", "measured", data=np.c_[np.arange(600) % 3, bumps_db], group=0, episodes=50)
    assert result.mean_gap_interval_db is None
    assert "one block" in repr(result)


@pytest.mark.parametrize("seeds", [2, 3, 5])
@pytest.mark.parametrize("fit_spread", [0, 0.1, 0.4])
@pytest.mark.parametrize("blocks", [8, 200])
def test_coverage_over_seeds_whose_fits_differ_and_whose_users_are_the_same(seeds, fit_spread, blocks):
    rng, bounds = np.random.default_rng(0), []
    seed, episode = np.divmod(np.arange(seeds * 200), 200)
    pooled = records(episode % blocks) | {"episode": episode, "seed": seed}
    for _ in range(TRIALS // 2):
        of_block, of_fit = (rng.lognormal(-(s**2) / 2, s, count) for s, count in ((0.4, blocks), (fit_spread, seeds)))
        bounds.append(interval(rng.exponential(3 * of_block[pooled["block"]] * of_fit[seed]), pooled, 0, 20))
    assert covered(bounds, 3) >= 0.93


def test_where_only_the_fits_differ_it_is_students_interval_over_them():
    seed, episode = np.divmod(np.arange(30_000), 10_000)
    bounds = interval(np.array([4.0, 5, 6])[seed], records(episode) | {"episode": episode, "seed": seed}, 0, 6)
    assert bounds == pytest.approx([5 - 4.303 / 3**0.5, 5 + 4.303 / 3**0.5], abs=0.01)


class Lucky:
    """Probes one beam, which its fit draws."""

    def fit(self, task):
        self.beam = np.random.default_rng(task.seed).integers(24)

    def act(self, obs):
        return np.full(len(obs), self.beam)


def test_coverage_of_a_pooled_evaluation():
    sweeps_db = -60.0 - np.roll(np.arange(24), 1) + np.random.default_rng(0).normal(0, 0.01, (400, 24))
    scenario = {"data": [sweeps_db], "columns": [":"], "probes": [1]}
    results = beamgym.run_grid(beamgym.grid("measured", [Lucky], scenario, seeds=range(160), episodes=80)).results
    runs = [result for result in results if result.agent == "Lucky"]
    pools = [beamgym.Comparison(runs[start : start + 4]).pooled()["Lucky"] for start in range(0, 160, 4)]
    assert covered([pool.mean_gap_interval_db for pool in pools], 11.5) >= 0.85
    assert covered([run.mean_gap_interval_db for run in runs], 11.5) < 0.5
