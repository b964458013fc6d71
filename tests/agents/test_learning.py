import numpy as np
import pytest
from scipy.spatial import KDTree

from beamgym.agents.learning.linear import nearest, smallest


def test_the_nearest_rows_are_those_of_a_kd_tree():
    points = np.random.default_rng(0).normal(size=(500, 4))
    expected = KDTree(points).query(points[200:], 6)[1]
    np.testing.assert_array_equal(nearest(points[200:], points, 6), expected)
    np.testing.assert_array_equal(nearest(points[200:], points, 5, own=np.arange(200, 500)), expected[:, 1:])


@pytest.mark.parametrize("count", [1, 7, 300])
def test_of_equal_values_the_first_are_the_smallest(count):
    values = np.random.default_rng(0).integers(5, size=(20, 300)).astype(np.float32)
    np.testing.assert_array_equal(smallest(values, count), values.argsort(axis=1, kind="stable")[:, :count])
