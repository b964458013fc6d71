"""What goes row for row with the sweeps: the levels of probe-only beams, and positions."""

import gymnasium as gym
import numpy as np
import pandas as pd
import pytest
from scipy.io import savemat

import beamgym
from beamgym.scenarios.measured import Measured

pytestmark = pytest.mark.usefixtures("in_tmp")

RNG = np.random.default_rng(3)
SERVING_DB, WIDE_DB = RNG.normal(-80, 6, (60, 12)).round(2), RNG.normal(-60, 6, (60, 4)).round(2)
BOTH_DB = np.c_[SERVING_DB, WIDE_DB]
POSITIONS_M = RNG.uniform(-90, -70, (60, 3)).round(3)  # like levels, so that only the option tells them apart
SERVING, WIDE = pd.DataFrame(SERVING_DB).add_prefix("beam_"), pd.DataFrame(WIDE_DB).add_prefix("wide_")
PLACES = pd.DataFrame(POSITIONS_M, columns=["east", "north", "up"])


def read(data, **options):
    return Measured(data=data, **options).table(0)


def close(actual, expected):
    np.testing.assert_allclose(actual, expected, atol=1e-4)


def saved(name, values):
    pd.DataFrame(values).to_csv(name, header=isinstance(values, pd.DataFrame), index=False)
    return name


def log(levels_db, **more):
    rows, beams = np.indices(levels_db.shape).reshape(2, -1)
    return pd.DataFrame({"t": rows, "beam": beams, "rsrp": levels_db.ravel()} | {k: v[rows] for k, v in more.items()})


def test_probing_beams_follow_the_serving_ones_and_are_heard_but_never_best():
    table = read(SERVING_DB.reshape(60, 3, 4), beam_axes=[1, 2], probing_data=WIDE_DB, probing_options={"beam_axes": 1})
    close(table.sweeps_db, BOTH_DB)
    assert (table.beams, table.serving_beams, table.layout.shape) == (16, 12, (3, 4))
    np.testing.assert_array_equal(table.best_beam, SERVING_DB.argmax(axis=1))
    env = gym.make("beamgym/Measured-v0", data=SERVING_DB, probing_data=WIDE_DB, probes=2)
    env.reset(seed=0)
    report_db = env.unwrapped.game.decode(env.step(13)[0]).reports_db[13]
    assert np.abs(WIDE_DB[:, 1] - report_db).min() < 1e-3


def test_companions_share_the_unit_and_lose_the_same_empty_rows():
    serving, wide = 10 ** (SERVING_DB / 10), 10 ** (WIDE_DB / 10)
    serving[[3, 50]], wide[7] = -1, -1
    table = read(
        [saved("a1.csv", serving[:15]), saved("a2.csv", serving[15:40])],
        test_data=serving[40:],
        probing_data=[saved("w1.csv", wide[:15]), saved("w2.csv", wide[15:40])],
        test_probing_data=wide[40:],
        positions=POSITIONS_M,
        unit="linear",
        missing=-1,
    )
    expected_db = BOTH_DB.copy()
    expected_db[7, 12:] = table.floor_db
    close(table.sweeps_db, np.delete(expected_db, [3, 50], axis=0))
    close(table.positions_m, np.delete(POSITIONS_M, [3, 50], axis=0))
    assert table.users("test").tolist() == list(range(39, 58))


@pytest.mark.parametrize(("name", "option", "choice"), [("a.csv", "columns", "beam_*"), ("a.mat", "array", "beams")])
def test_one_file_may_hold_both_and_the_refusal_says_how(name, option, choice):
    saved("a.csv", SERVING.join(WIDE))
    savemat("a.mat", {"beams": SERVING_DB, "wide": WIDE_DB})
    with pytest.raises(ValueError, match=f"set {option} .* go in probing_options"):
        read(name, probing_data=name, **{option: choice})
    wide = {option: "wide_*" if option == "columns" else "wide"}
    close(read(name, probing_data=name, probing_options=wide, **{option: choice}).sweeps_db, BOTH_DB)


def test_logs_may_have_companions():
    data = log(SERVING_DB, x=POSITIONS_M[:, 0], y=POSITIONS_M[:, 1])
    table = read(data, probing_data=log(WIDE_DB), long=["t", "beam", "rsrp"], positions=["x", "y"])
    close(table.sweeps_db, BOTH_DB)
    close(table.positions_m, POSITIONS_M[:, :2])


def test_positions_are_read_from_wherever_they_are_named_and_are_never_beams():
    savemat("a.mat", {"run": {"rsrp": SERVING_DB, "ue": POSITIONS_M.T}})
    np.savez("tracks.npz", rsrp=SERVING_DB.reshape(20, 3, 12), ue=POSITIONS_M.reshape(20, 3, 3))
    np.save("places.npy", POSITIONS_M)
    bare = np.c_[POSITIONS_M, SERVING_DB]
    for index, row in enumerate(bare):
        saved(f"sweep{index}.csv", row[None])
    for data, positions, options in [
        (saved("a.csv", PLACES.join(SERVING)), ["East", "north", "up"], {}),
        (PLACES.set_axis(["p1", "p2", "p3"], axis=1).join(SERVING), "p*", {"columns": ":"}),
        (saved("bare.csv", bare), "0:3", {}),
        (bare, [0, 1, 2], {}),
        ("sweep*.csv", [0, 1, 2], {"join": "rows"}),
        ([bare[:, :9], np.c_[POSITIONS_M + 1, SERVING_DB[:, 6:]]], [0, 1, 2], {"join": "aps"}),
        (bare[:45], [0, 1, 2], {"test_data": bare[45:]}),
        ("a.mat", "run.ue", {}),
        ("tracks.npz", "ue", {"beam_axes": -1}),
        (SERVING, "places.npy", {}),
        (SERVING, [saved("p1.csv", PLACES[:9]), saved("p2.csv", POSITIONS_M[9:])], {}),
        (SERVING, PLACES, {}),
        (SERVING, POSITIONS_M.tolist(), {}),
    ]:
        table = read(data, positions=positions, **options)
        close(table.sweeps_db, SERVING_DB)
        close(table.positions_m, POSITIONS_M)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"probing_data": WIDE_DB[1:]}, "row for row, .* 59 sweeps .* 60"),
        ({"data": [SERVING_DB[:9], SERVING_DB[9:]], "probing_data": [WIDE_DB[9:], WIDE_DB[:9]]}, "51 sweeps .* 9$"),
        ({"data": log(SERVING_DB[1:]), "probing_data": log(WIDE_DB)[4:], "long": [0, 1, 2]}, "different sweeps"),
        ({"probing_data": SERVING_DB}, "same levels"),
        ({"probing_data": WIDE_DB, "test_data": SERVING_DB - 1}, "both or neither"),
        ({"probing_data": WIDE_DB, "test_probing_data": WIDE_DB - 1}, "both or neither"),
        ({"probing_data": WIDE_DB, "test_data": SERVING_DB - 1, "test_probing_data": WIDE_DB[:, 1:]}, "must match"),
        ({"probing_options": {"array": "a"}}, "need probing_data"),
        ({"probing_data": WIDE_DB, "probing_options": {"array": "a"}}, "array is only for"),
        ({"probing_data": WIDE_DB, "probing_options": {"unit": "db"}}, "unknown key"),
        ({"positions": POSITIONS_M[1:]}, "59 rows for 60"),
        ({"positions": np.where(np.eye(60, 3, -2), np.nan, POSITIONS_M)}, "3 sweeps have no position, .* row 3"),
        ({"positions": WIDE_DB}, "two or three"),
        ({"data": PLACES.join(SERVING), "positions": "east"}, "two or three columns, not 1"),
        ({"data": SERVING.assign(lat=48.1, lon=11.5), "positions": ["lat", "lon"]}, "lat names degrees"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_companions_that_do_not_fit_are_refused(options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        read(**{"data": SERVING_DB} | options)


def test_the_cell_passes_on_the_options_of_text_files():
    pairs = pd.DataFrame(SERVING_DB, columns=[f"{part}{m}" for m in range(6) for part in ("re", "im")])
    pairs.to_csv("h.csv", sep=":", decimal=",", encoding="utf-16", index=False)
    from_text = beamgym.Task("cell", channels="h.csv", delimiter=":", decimal=",", encoding="utf-16", probes=2)
    close(from_text.train.sweeps_db, beamgym.Task("cell", channels=SERVING_DB.view(complex), probes=2).train.sweeps_db)
    with pytest.raises(ValueError, match="for a file of channels"):
        beamgym.Task("cell", encoding="utf-16")
