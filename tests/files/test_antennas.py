"""The axes of channels and codebooks."""

import numpy as np
import pandas as pd
import pytest
from scipy.io import savemat

import beamgym
from beamgym.games.setting import load_setting
from beamgym.radio import ula

pytestmark = pytest.mark.usefixtures("in_tmp")

CHANNELS = ula.cluster_channels(np.linspace(0.5, 2.5, 60), 6, 3, 0.1, np.random.default_rng(0))
CODEBOOK = ula.steering(np.sin(np.linspace(-1.2, 1.2, 6)), 6)
PAIRS = pd.DataFrame(np.c_[CHANNELS.real, CHANNELS.imag], columns=[f"{p} {m}" for p in ("Re", "IM") for m in range(6)])


def saved(content):
    if isinstance(content, str):
        with open("h.csv", "w") as file:  # noqa: PTH123
            file.write(content)
        return "h.csv"
    savemat("h.mat", {"h": content})
    return "h.mat"


def assert_channels(**options):
    expected = load_setting("cell", channels=CHANNELS).table.channels
    np.testing.assert_allclose(load_setting("cell", **options).table.channels, expected, atol=1e-5)


@pytest.mark.parametrize(
    "content",
    [
        CHANNELS[:, None, :, None],
        CHANNELS[None],
        np.stack([CHANNELS.real, CHANNELS.imag], -1)[:, None],
        PAIRS.to_csv(sep=";", decimal=","),
    ],
    ids=["DeepMIMO", "one AP", "pairs", "columns"],
)
def test_usual_axes_need_no_option(content):
    assert_channels(channels=saved(content))


@pytest.mark.parametrize(
    ("content", "axis"),
    [
        (CHANNELS.T, 0),
        (pd.DataFrame(CHANNELS.T).to_csv(index=False), 0),
        (CHANNELS[:, None, None, :], -1),
        (CHANNELS.reshape(1, 60, 1, 1, 1, 6, 1), 5),
    ],
    ids=["users in columns", "in a table", "subcarriers perhaps", "paths perhaps"],
)
def test_doubtful_axes_of_channels_are_asked_for(content, axis):
    with pytest.raises(ValueError, match="set antenna_axis to"):
        load_setting("cell", channels=saved(content))
    assert_channels(channels=saved(content), antenna_axis=axis)


@pytest.mark.parametrize(
    "content",
    [
        np.stack([CHANNELS] * 4, -1)[:, None],
        CHANNELS.real,
        CHANNELS.real + 0j,
        pd.DataFrame({"h": list(map(str, CHANNELS)), "run": 1}).to_csv(),
    ],
    ids=["subcarriers", "a real part", "no imaginary part", "printed arrays"],
)
def test_other_layouts_are_left_to_python(content):
    with pytest.raises(ValueError, match=r"users × antennas.* in Python"):
        load_setting("cell", channels=saved(content))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"channels": CHANNELS, "antenna_axis": 2}, r"no axis of several antennas in the shape \(60, 6\)"),
        ({"channels": CHANNELS, "array": "h"}, "array is only for"),
        ({"channels": [CHANNELS, CHANNELS]}, "same values"),
        ({"channels": [CHANNELS, CHANNELS[:, :4]]}, "equally many antennas"),
    ],
)
def test_options_that_do_not_fit_the_channels_are_refused(options, message):
    with pytest.raises(ValueError, match=message):
        load_setting("cell", **options)


@pytest.mark.parametrize(
    ("name", "option", "options"),
    [
        ("cell", "codebook", {"antennas": 6}),
        ("cell", "probing_beams", {"antennas": 6}),
        ("dmimo", "codebook", {"panel": (1, 6)}),
    ],
)
@pytest.mark.parametrize("beams", [6, 4])
def test_a_codebook_whose_beams_may_be_columns_is_asked_about(name, option, options, beams):
    options = options | {option: saved(CODEBOOK[:beams].T)}
    with pytest.raises(ValueError, match="set antenna_axis to"):
        load_setting(name, **options)
    table = load_setting(name, antenna_axis=0, **options).table
    found = table.codebook if option == "codebook" else table.probing_codebook[:, 0]
    np.testing.assert_allclose(found, CODEBOOK[:beams], atol=1e-6)


def test_a_codebook_without_doubt_is_read():
    symmetric = np.fft.fft(np.eye(6), norm="ortho")
    for given, expected in ((saved(symmetric), symmetric), (CODEBOOK, CODEBOOK)):
        np.testing.assert_allclose(load_setting("cell", antennas=6, codebook=given).table.codebook, expected, atol=1e-6)


@pytest.mark.parametrize("scale", [1, 0.1])
def test_phases_are_refused_without_a_formula(scale):
    with pytest.raises(ValueError, match="complex weights") as caught:
        load_setting("cell", antennas=6, codebook=saved(scale * np.angle(CODEBOOK[:4])))
    assert "angle" not in str(caught.value)


def test_an_axis_is_of_the_users_own_arrays_alone():
    probes = ula.steering(np.array([0.1, 0.5]), 6)
    task = beamgym.Task("cell", channels=CHANNELS.T, antenna_axis=0).with_probes(probes)
    np.testing.assert_allclose(task.probing_codebook[:, 0], probes, atol=1e-6)
    for name in ("cell", "dmimo", "uma"):
        with pytest.raises(ValueError, match="antenna_axis is for"):
            load_setting(name, antenna_axis=0, probing_beams="wide")
