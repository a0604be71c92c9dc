"""Exported graphs and integer surrogates give what NumPy gives."""

import numpy as np
import pytest

from tests.exported import BUILDS, exported
from tests.random_graphs import guarded_by_numpy, integer_surrogate, random_graph

pytestmark = pytest.mark.slow


@pytest.mark.parametrize("build", ["gcc", "gfortran"])
@pytest.mark.parametrize("seed", range(3))
def test_a_random_graph_agrees_with_numpy(tmp_path, build, seed):
    graph = random_graph(seed)
    x = np.random.default_rng(seed).normal(size=(150, graph.inputs))
    for y, _ in exported(graph, build, x, tmp_path):
        np.testing.assert_allclose(y, graph.predict(x), atol=1e-11)


@pytest.mark.parametrize("precision", ["float32", "float64"])
@pytest.mark.parametrize("build", [*BUILDS, "python"])
def test_integer_layers_fall_back_out_of_their_range(tmp_path, build, precision):
    surrogate = integer_surrogate(0)
    x = np.random.default_rng(0).normal(size=(709, 11)).astype(precision)
    x[5, 3], x[9, 10], x[11, 0], x[700, 1] = np.nan, np.inf, -1e30, -np.inf
    expected, count = guarded_by_numpy(surrogate, x)
    for y, fallen in exported(surrogate, build, x, tmp_path):
        assert fallen == count
        assert_same_levels(y, expected)


def assert_same_levels(y, expected):
    """In float32, a value that lies nearly between two levels may be rounded to the other."""
    if y.dtype == np.float64:
        np.testing.assert_allclose(y, expected, atol=1e-9)
    else:
        np.testing.assert_allclose(y, expected, atol=0.1)
        assert np.isclose(y, expected, atol=1e-4, equal_nan=True).mean() > 0.97
