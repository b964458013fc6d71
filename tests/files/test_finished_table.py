"""The check of the finished table: units, what is no set of sweeps, and lists of the strongest few beams."""

import numpy as np
import pandas as pd
import pytest

import beamgym
from beamgym.scenarios.measured import Measured

RNG = np.random.default_rng(5)
SWEEPS_DB = (-60 - 3 * abs(np.arange(10) - RNG.uniform(0, 9, (80, 1))) + RNG.normal(0, 0.4, (80, 10))).round(3)
BEST = np.argsort(-SWEEPS_DB)[:, :3]
BEST_DB = np.take_along_axis(SWEEPS_DB, BEST, 1)
LISTED_DB = np.where(BEST_DB[:, -1:] <= SWEEPS_DB, SWEEPS_DB, np.nan)
WEAKEST_DB = np.where(np.isnan(LISTED_DB), BEST_DB[:, -1:] - 0.01, SWEEPS_DB)
PHASES = np.exp(2j * np.pi * RNG.random((80, 10)))
LABELS = RNG.integers(0, 32, (80, 6))


def read(data, **options):
    return Measured(data=data, **options).table(0)


def close(table, expected_db):
    np.testing.assert_allclose(table.sweeps_db, np.nan_to_num(expected_db, nan=table.floor_db), atol=1e-4)


def log(levels_db):
    rows, beams = np.nonzero(~np.isnan(levels_db))
    return pd.DataFrame({"t": rows, "beam": beams, "rsrp": levels_db[rows, beams]})


def test_amplitudes_are_twenty_times_the_logarithm_of_the_modulus(in_tmp):
    amplitudes = 10 ** (SWEEPS_DB / 20)
    with pytest.raises(ValueError, match="unit=linear or unit=amplitude"):
        read(amplitudes)
    close(read(amplitudes, unit="amplitude"), SWEEPS_DB)
    gains = amplitudes * PHASES
    pd.DataFrame(gains).add_prefix("beam_").to_csv("gains.csv")
    for data in (gains, pd.DataFrame(gains), "gains.csv"):
        close(read(data, unit="amplitude"), SWEEPS_DB)
        with pytest.raises(ValueError, match="complex: set unit=amplitude"):
            read(data, unit="linear")
    table = read(gains.reshape(80, 2, 5), unit="amplitude", beam_axes=[1, 2])
    close(table, SWEEPS_DB)
    assert table.layout.shape == (2, 5)
    close(read(amplitudes**2 + 0j, unit="linear"), SWEEPS_DB)
    with pytest.raises(ValueError, match="impossible with unit=amplitude"):
        read(SWEEPS_DB, unit="amplitude")


@pytest.mark.parametrize(
    ("data", "options", "message"),
    [
        (BEST_DB, {}, "every row descends"),
        (BEST_DB[:, ::-1], {}, "every row ascends"),
        (pd.DataFrame(BEST_DB.round()).add_prefix("rsrp_"), {"columns": "rsrp_*"}, "every row descends"),
        (np.where(np.eye(80, 3, -9)[:, ::-1], np.nan, BEST_DB), {}, "every row descends"),
        (np.where(BEST_DB[:, :1] == SWEEPS_DB, SWEEPS_DB, np.nan), {"unlisted": "floor"}, "80 sweeps hear one beam"),
        (log(np.where(BEST_DB[:, :1] == SWEEPS_DB, SWEEPS_DB, np.nan)), {"long": [0, 1, 2]}, "hear one beam"),
        (pd.DataFrame(LABELS).add_prefix("beam_"), {}, "may be labels"),
        (np.where(LABELS > 28, -1, LABELS), {}, "may be labels"),
        (np.c_[RNG.uniform([300, 0, 40], [700, 200, 50], (80, 3)), LABELS[:, 0]], {"unit": "linear"}, "nearly every"),
        (np.c_[RNG.uniform([25, 0, -3], [90, 2, 3], (80, 3)), LABELS[:, 0]], {}, "nearly every"),
        (np.c_[RNG.uniform([0, 0, -3], [30, 2, 3], (80, 3)), LABELS[:, 0]], {}, "is unlike the others"),
        (np.c_[RNG.uniform(0, 90, (80, 2)), 10 ** (SWEEPS_DB / 10)], {"unit": "linear"}, "is unlike the others"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_is_no_set_of_sweeps_is_refused(data, options, message):
    with pytest.raises(ValueError, match=message):
        read(data, **options)


def test_naming_the_columns_allows_a_beam_that_is_always_best():
    sweeps_db = SWEEPS_DB + 35 * (np.arange(10) == 4)
    with pytest.raises(ValueError, match=r"\(4, counted from 0\) is best in nearly every row \(100%\)"):
        read(sweeps_db)
    close(read(sweeps_db, columns=":"), sweeps_db)
    close(read(SWEEPS_DB, test_data=sweeps_db - 20), np.r_[SWEEPS_DB, sweeps_db - 20])


def test_users_at_one_edge_keep_their_best_beams():
    sweeps_db = -45 - 6 * abs(np.arange(16) - RNG.uniform(0, 2, (80, 1))) - 20 * (np.arange(16) > 2)
    close(read(sweeps_db), sweeps_db)


@pytest.mark.parametrize(
    ("data", "options"),
    [
        (np.c_[BEST, BEST_DB], {"long": [None, "0:3", "3:6"]}),
        (pd.DataFrame({"beams": BEST.tolist(), "rsrp": BEST_DB.tolist()}), {"long": [None, 0, 1]}),
        (log(LISTED_DB), {"long": [0, 1, 2]}),
        (LISTED_DB, {}),
        (np.nan_to_num(LISTED_DB, nan=-140), {"missing": -140}),
        (np.nan_to_num(10 ** (LISTED_DB / 10)), {"unit": "linear"}),
    ],
)
def test_the_strongest_few_need_a_place_for_the_others(data, options):
    with pytest.raises(ValueError, match=r"list 3 of 10 beams.* unlisted=floor .* unlisted=weakest"):
        read(data, **options)
    close(read(data, unlisted="floor", **options), LISTED_DB)
    close(read(data, unlisted="weakest", **options), WEAKEST_DB)


def test_beams_lost_under_a_threshold_are_not_unlisted():
    heard_db = np.where(SWEEPS_DB + RNG.uniform(-4, 4, (80, 1)) > -68, SWEEPS_DB, np.nan)
    close(read(heard_db), heard_db)


def test_the_weakest_listed_is_each_aps_own_and_covers_beams_that_one_log_lacks():
    close(read([LISTED_DB, LISTED_DB - 9], join="aps", unlisted="weakest"), np.c_[WEAKEST_DB, WEAKEST_DB - 9])
    order = np.argsort(BEST[:, 0], kind="stable")
    low, high = map(log, np.split(LISTED_DB[order], 2))
    close(read(low, test_data=high, long=[0, 1, 2], unlisted="weakest"), WEAKEST_DB[order])


def test_the_two_places_bound_the_true_gap():
    def gap_db(data, **options):
        return beamgym.evaluate("random", "measured", data=data, floor_db=-95, probes=2, **options).mean_gap_db

    assert gap_db(LISTED_DB, unlisted="weakest") < gap_db(SWEEPS_DB) < gap_db(LISTED_DB, unlisted="floor")
