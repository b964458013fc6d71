import numpy as np
import pytest
import torch
from scipy.io import loadmat

import beamgym
from beamgym import agents
from beamgym.agents.codebooks.imbalanced import pre_cluster
from beamgym.agents.codebooks.softmax import Trainer, loss_and_gradient, split_parts
from beamgym.radio import ula

RNG = np.random.default_rng(0)
ANGLES_RAD = np.repeat(np.pi * np.array([0.3, 0.7]), [300, 100])  # the middles of two sectors; three stay empty
CHANNELS = ula.cluster_channels(ANGLES_RAD, 16, 1, 0.02, RNG)


def autograd_loss(phases, channels, focus):
    log_s = (abs(torch.from_numpy(channels).cdouble() @ torch.exp(-1j * phases).T / 4) ** 2).log_softmax(1).amax(1)
    return (-((1 - log_s.exp()) ** focus) * log_s).sum()


@pytest.mark.parametrize("focus", [0.0, 2.0])
def test_the_gradient_is_autograds(focus):
    phases_rad = np.random.default_rng(1).uniform(-3, 3, (5, 16)).astype(np.float32)
    phases = torch.tensor(phases_rad, dtype=torch.float64, requires_grad=True)
    expected = autograd_loss(phases, CHANNELS, focus)
    expected.backward()
    loss, gradient = loss_and_gradient(phases_rad, split_parts(CHANNELS), np.arange(400), focus)
    assert loss == pytest.approx(expected.item(), rel=1e-4)
    np.testing.assert_allclose(gradient, phases.grad, atol=1e-4 * abs(gradient).max())


@pytest.mark.parametrize("optimiser", [torch.optim.SGD, torch.optim.Adam])
def test_training_follows_torchs_optimisers(optimiser):
    trainer = Trainer.of(
        np.random.default_rng(1).uniform(-3, 3, (5, 16)).astype(np.float32), 1e-3, optimiser is torch.optim.Adam
    )
    phases = torch.tensor(trainer.phases_rad, dtype=torch.float64, requires_grad=True)
    reference = optimiser([phases], 1e-3)
    for rows in np.split(np.random.default_rng(2).permutation(400), 10):
        reference.zero_grad()
        autograd_loss(phases, CHANNELS[rows], 2).backward()
        reference.step()
    trainer.train(split_parts(CHANNELS), 1, 40, 2, np.random.default_rng(2))
    np.testing.assert_allclose(trainer.phases_rad, phases.detach(), atol=1e-4)


@pytest.mark.parametrize("name", ["nn", "il", "direct"])
def test_a_learner_finds_two_known_directions_at_any_scale(name):
    codebook = agents.make(name, beams=7).fit_channels(CHANNELS).codebook
    assert ula.checked_codebook(codebook, 16).shape == (7, 16)
    assert (ula.gains(ula.steering(np.cos(ANGLES_RAD[[0, -1]]), 16), codebook).max(axis=1) > 0.8).all()
    scaled = agents.make(name, beams=7).fit_channels(CHANNELS.astype(complex) * 3e-30).codebook
    np.testing.assert_allclose(scaled, codebook, atol=0.02)  # Adam magnifies rounding in a beam that few use


@pytest.mark.parametrize("start", ["random", "steering", "channels"])
def test_il_copes_with_empty_subsets_and_its_loss_falls(start):
    learner = agents.ImbalancedLearning(5, start=start, subsets=5).fit_channels(
        ula.cluster_channels(ANGLES_RAD, 16, 1, 0.005, RNG)
    )
    assert learner.subset_sizes == [0, 300, 0, 100, 0]
    assert len(learner.validation_loss) == 8
    assert learner.validation_loss[-1] < learner.validation_loss[0]


def five_sectors():
    angles_rad = np.repeat(np.pi * np.array([0.1, 0.3, 0.5, 0.7, 0.9]), [60, 50, 20, 40, 200])
    return ula.cluster_channels(angles_rad, 16, 1, 0.02, np.random.default_rng(0))


@pytest.mark.parametrize("beams", [2, 3, 5, 8, 9, 10])
def test_every_beam_of_il_moves_in_its_sub_model(beams):
    start, trained = (
        agents.ImbalancedLearning(beams, rounds=1, global_epochs=0, learning_rate=rate).fit_channels(five_sectors())
        for rate in (0, 1e-3)
    )
    assert (abs(np.angle(trained.codebook / start.codebook)).max(axis=1) > 0.01).all()


def test_only_the_users_of_the_smallest_subsets_change_subset():
    channels = five_sectors()
    before = pre_cluster(channels, 5)
    after = pre_cluster(channels, 5, most=4)
    assert (np.unique(before).tolist(), np.unique(after).tolist()) == ([0, 1, 2, 3, 4], [0, 1, 3, 4])
    np.testing.assert_array_equal(after != before, before == 2)
    assert agents.ImbalancedLearning(1).fit_channels(channels).codebook.shape == (1, 16)


def test_phase_shifter_bits_and_matlab_files(tmp_path):
    learner = agents.Direct(4, bits=2).fit_channels(CHANNELS)
    np.testing.assert_allclose((learner.codebook * 4) ** 4, 1, atol=1e-4)
    beamgym.save_agent(learner, tmp_path / "c.mat")
    np.testing.assert_array_equal(loadmat(tmp_path / "c.mat")["codebook"], learner.codebook)
    result = beamgym.evaluate(
        "bayes", "cell", antennas=16, codebook=str(tmp_path / "c.mat"), probes=2, episodes=50, survey_size=200
    )
    assert result.references[0].probes == 4


@pytest.mark.parametrize(("beams", "everyone", "minority"), [(8, 4.9, 2.7), (16, 5.0, 3.4)])
def test_direct_serves_the_papers_cell(beams, everyone, minority):
    result = beamgym.evaluate("direct", "cell", probes=beams, noise_db=0, step_db=0, split="val", episodes=8000)
    assert result.rate_bps_hz > everyone
    assert result.minority_rate_bps_hz > minority


@pytest.mark.parametrize(
    ("fit", "message"),
    [
        (lambda: agents.Direct(4).fit_channels(CHANNELS * np.nan), "NaN"),
        (lambda: agents.Direct(4).fit_channels(CHANNELS * 0), "all zero"),
        (lambda: agents.Direct().fit_channels(CHANNELS), "beams must be"),
        (lambda: beamgym.fit("direct", "dmimo"), "needs channels"),
    ],
)
def test_bad_input_is_named(fit, message):
    with pytest.raises(ValueError, match=message):
        fit()
