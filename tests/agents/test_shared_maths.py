import copy

import numpy as np
import pytest
import torch
from scipy.spatial import KDTree

from beamgym.agents.adam import Adam
from beamgym.agents.linear import nearest, smallest
from beamgym.agents.networks import layers


@pytest.mark.parametrize("weight_decay", [0, 0.1])
def test_adam_moves_as_torchs_class_does(weight_decay):
    ours, inputs = layers([3, 5, 2]), torch.randn(7, 3)
    theirs = copy.deepcopy(ours)
    adam = Adam(ours.parameters(), weight_decay, beta2=0.9)
    reference = torch.optim.AdamW(theirs.parameters(), 0.1, (0.9, 0.9), weight_decay=weight_decay, fused=True)
    for step in range(5):
        for network in (ours, theirs):
            network[0].requires_grad_(step != 2)
            network(inputs).square().sum().backward()
        adam.step(0.1)
        reference.step()
        reference.zero_grad()
    torch.testing.assert_close(ours.state_dict(), theirs.state_dict())


@pytest.mark.parametrize("leak", [0, 0.2])
def test_the_layers_have_the_outputs_and_gradients_of_torchs_own(leak):
    ours = layers([5, 20, 9, 3], leak)
    found = []
    for network in (ours, torch.nn.Sequential(*ours)):
        inputs = torch.linspace(-2, 2, 35).reshape(5, 7).T.requires_grad_()
        outputs = network(inputs)
        found.append((outputs, torch.autograd.grad(outputs.square().sum(), [inputs, *network.parameters()])))
    torch.testing.assert_close(*found)


def test_the_nearest_rows_are_those_of_a_kd_tree():
    points = np.random.default_rng(0).normal(size=(500, 4))
    expected = KDTree(points).query(points[200:], 6)[1]
    np.testing.assert_array_equal(nearest(points[200:], points, 6), expected)
    np.testing.assert_array_equal(nearest(points[200:], points, 5, own=np.arange(200, 500)), expected[:, 1:])


@pytest.mark.parametrize("count", [1, 7, 300])
def test_of_equal_values_the_first_are_the_smallest(count):
    values = np.random.default_rng(0).integers(5, size=(20, 300)).astype(np.float32)
    np.testing.assert_array_equal(smallest(values, count), values.argsort(axis=1, kind="stable")[:, :count])
