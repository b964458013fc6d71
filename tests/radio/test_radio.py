import numpy as np
import pytest

from beamgym import keys
from beamgym.radio import blockage, panel, ula
from beamgym.tables.table import to_db


@pytest.mark.parametrize(
    ("azimuth_deg", "zenith_deg", "loss_db"),
    [(0, 90, 0), (32.5, 90, 3), (0, 122.5, 3), (-32.5, 57.5, 6), (180, 90, 30), (392.5, 90, 3)],
)
def test_element_pattern_is_tr_38_901(azimuth_deg, zenith_deg, loss_db):
    assert panel.element_loss_db(*np.radians([azimuth_deg, zenith_deg])) == pytest.approx(loss_db)


@pytest.mark.parametrize("elements", [1, 4, 8, 32])
def test_line_gain_is_the_array_factor(elements):
    cosines, beams = np.random.default_rng(0).uniform(-1, 1, 700), np.linspace(-0.9, 0.9, 5)
    expected = (
        abs(np.exp(1j * np.pi * (cosines[:, None] - beams)[..., None] * np.arange(elements)).sum(-1)) ** 2 / elements
    )
    np.testing.assert_allclose(panel.line_gain(cosines, beams, elements), expected, atol=1e-5 * elements)


def test_a_turned_and_tilted_panel_sees_its_boresight_straight_ahead():
    np.testing.assert_allclose(panel.to_panel_frame(*np.radians([40, 105, 40, 15])), [1, 0, 0], atol=1e-12)
    assert panel.to_panel_frame(*np.radians([70, 90, 40, 0]))[1] == pytest.approx(0.5)


def test_blockers_match_the_standards_formula():
    wavelength_m, rng = 0.0107, np.random.default_rng(0)
    edges = blockage.edge_table(wavelength_m)

    def term(angle_deg, sign):
        return (
            np.arctan(sign * np.pi / 2 * np.sqrt(np.pi / wavelength_m * 10 * (1 / np.cos(np.radians(angle_deg)) - 1)))
            / np.pi
        )

    for aside, above, width in rng.uniform([-20, -7, 5], [20, 7, 15], (300, 3)):
        across = term(aside - width / 2, -1 if aside > width / 2 else 1) + term(
            aside + width / 2, -1 if aside < -width / 2 else 1
        )
        upward = term(above - 2.5, -1 if above > 2.5 else 1) + term(above + 2.5, -1 if above < -2.5 else 1)
        expected_db = 20 * np.log10(1 - across * upward) if abs(aside) < width and abs(above) < 5 else 0
        gain = blockage.blocker_gain(*np.radians([aside + 360, 90 + above, width]), edges)
        assert 10 * np.log10(gain) == pytest.approx(expected_db, abs=1e-3)


@pytest.mark.parametrize(
    ("azimuth_deg", "zenith_deg", "gain"),
    [(260, 100, 1e-3), (-41, 61, 1e-3), (-39, 100, 1), (260, 59, 1), (80, 100, 1)],
)
def test_the_body_hides_its_region(azimuth_deg, zenith_deg, gain):
    assert blockage.body_gain(*np.radians([azimuth_deg, zenith_deg])) == pytest.approx(gain)


def test_the_dft_is_unitary_and_no_beam_beats_equal_gain():
    dft = ula.dft_codebook(64, 64)
    np.testing.assert_allclose(dft @ dft.conj().T, np.eye(64), atol=1e-5)
    channels = ula.cluster_channels(np.full(20_000, 1.0), 64, 5, 0.17, np.random.default_rng(0))
    assert ula.mean_power(channels) == pytest.approx(1, rel=0.03)
    matched = abs((ula.from_phases(np.angle(channels)).conj() * channels).sum(axis=1)) ** 2
    np.testing.assert_allclose(ula.equal_gain_bound(channels), matched, rtol=1e-4)
    assert (ula.gains(channels, dft).max(axis=1) <= matched * 1.0001).all()


def test_path_angles_have_the_stated_mean_and_spread():
    channels = ula.cluster_channels(np.full(20_000, np.pi / 2), 4, 1, np.radians(10), np.random.default_rng(0))
    angles_deg = np.degrees(np.arccos(-np.angle(channels[:, 1] / channels[:, 0]) / np.pi))
    assert (angles_deg.mean(), angles_deg.std()) == pytest.approx((90, 10), abs=0.3)


def test_decibels_match_numpy():
    power = (10 ** np.random.default_rng(0).uniform(-24, 12, (300, 7))).astype(np.float32)
    np.testing.assert_allclose(to_db(power.copy()), 10 * np.log10(power.astype(float)), atol=2e-5)
    assert to_db(np.zeros(1, np.float32))[0] == pytest.approx(-250)


def test_keyed_draws_are_normal_and_seeds_share_nothing():
    from scipy import stats

    assert stats.kstest([keys.normal(3, i) for i in range(20_000)], "norm").pvalue > 0.01
    assert not set(keys.key_sequence(0, keys.EPISODE, 50_000)) & set(keys.key_sequence(1, keys.EPISODE, 50_000))
