import gymnasium as gym
import h5py
import numpy as np
import pandas as pd
import pytest
from scipy.io import savemat

import beamgym
from beamgym.games.setting import load_setting
from beamgym.radio import ula

CHANNELS = ula.cluster_channels(np.linspace(0.5, 2.5, 120), 8, 3, 0.1, np.random.default_rng(0))


def test_the_default_cell_is_the_papers():
    table = load_setting("cell").table
    train, test = table.users("train"), table.users("test")
    counts = {"region-1": 100, "region-3": 50, "region-4": 50, "region-5": 50, "region-10": 10_000}
    assert {name: members[train].sum() for name, members in table.groups.items()} == counts
    for name, members in table.groups.items():
        assert members[test].sum() == 3000
        assert table.weights_of(test)[members[test]].sum() == pytest.approx(counts[name] / 10_250)
    assert len(np.unique(table.channels[:, 0])) == len(table.channels)


def test_the_env_draws_users_by_their_share():
    envs = gym.make_vec(
        "beamgym/ImbalancedCell-v0",
        8000,
        users=(1, 0, 0, 3),
        mean_angle="region",
        spread_deg=0,
        antennas=16,
        split="test",
    )
    envs.reset(seed=0)
    assert np.mean(envs.true_sweep_db.argmax(axis=1) < 8) == pytest.approx(0.25, abs=0.02)


def test_another_codebook_is_scored_against_the_full_dft():
    options = {"noise_db": 0, "step_db": 0, "episodes": 200}
    full, small = (beamgym.compare([], "cell", codebook=beams, **options)["exhaustive"] for beams in (None, 8))
    np.testing.assert_array_equal(full.episodes["best_db"], small.episodes["best_db"])
    assert full.mean_gap_db == 0
    assert small.mean_gap_db > 3
    assert beamgym.compare([], "cell", codebook=256, **options)["exhaustive"].mean_gap_db < 0


def save_v73(path, channels):
    with h5py.File(path, "w", userblock_size=512) as file:
        file["h"] = np.rec.fromarrays([channels.real.T, channels.imag.T], names="real,imag")
        file["h"].attrs["MATLAB_class"] = np.bytes_("double")


def save_pairs(path, channels):
    columns = {
        f"{name}{m:02}": part[:, m] for m in range(8) for name, part in (("re", channels.real), ("im", channels.imag))
    }
    pd.DataFrame({"pan": np.arange(len(channels)), **columns}).to_csv(path, index=False)


@pytest.mark.parametrize(
    ("name", "save"),
    [
        ("h.npy", np.save),
        ("h.npy", lambda path, h: np.save(path, np.stack([h.real, h.imag], axis=2))),
        ("h.mat", lambda path, h: savemat(path, {"h": h, "note": "x"})),
        ("h.mat", save_v73),
        ("h.csv", save_pairs),
        ("h.csv", lambda path, h: pd.DataFrame(h).to_csv(path)),
        (
            "h.csv",
            lambda path, h: path.write_text("\n".join(",".join(f"{v.real}{v.imag:+}i" for v in row) for row in h)),
        ),
    ],
)
def test_own_channels_are_read_whatever_their_scale(tmp_path, name, save):
    save(tmp_path / name, np.vstack([CHANNELS * 1e-7, np.zeros((1, 8))]))
    table = load_setting("cell", channels=tmp_path / name).table
    np.testing.assert_allclose(table.channels, load_setting("cell", channels=CHANNELS).table.channels, atol=1e-5)
    assert ula.mean_power(table.channels[table.users("train")]) == pytest.approx(1)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"users": [0, 0]}, "empty"),
        ({"users": 5}, "users must be a list"),
        ({"users": [10**9]}, "limit"),
        ({"users": [2**62] * 4}, "limit"),
        ({"floor_db": 60}, "set floor_db under"),
        ({"channels": np.where(np.eye(120, 8), np.nan, CHANNELS)}, "NaN"),
        ({"channels": CHANNELS.real}, "complex"),
        ({"channels": CHANNELS, "antennas": 16}, "8 antennas"),
        ({"codebook": np.ones((4, 64), complex)}, "not phase-only"),
        ({"codebook": ula.dft_codebook(4, 8)}, "64 antennas"),
        ({"codebook": "none.npz"}, "no codebook file"),
    ],
)
def test_bad_cells_are_named(options, message):
    with pytest.raises(ValueError, match=message):
        load_setting("cell", **options)
