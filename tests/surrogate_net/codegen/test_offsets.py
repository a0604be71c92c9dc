"""Inputs such as 300 ± 0.001 cost float32 no more than their own rounding."""

from dataclasses import replace

import numpy as np
import pytest

from surrogate_net import Network, load
from surrogate_net.codegen.compiled import Compiled
from surrogate_net.core.approximation import Approximation
from surrogate_net.core.guard import Guard
from surrogate_net.core.table import Table
from surrogate_net.symbolic.expr import call, variable
from surrogate_net.symbolic.formula import Formula
from surrogate_net.symbolic.shifting import minus

RNG = np.random.default_rng(0)


def far_network(widths):
    """With rows of inputs, and its outputs by a float64 pass that meets no offset."""
    mean, deviation = (np.resize(values, widths[0]) for values in ([300, 0.5, -1e5], [1e-3, 1, 0.5]))
    x = (mean + deviation * RNG.uniform(-1, 1, (700, widths[0]))).astype(np.float32)
    plain = Network.random(widths, "tanh", "identity")
    return load(plain, input_mean=mean, input_std=deviation), x, plain.predict((x - mean) / deviation)


@pytest.mark.parametrize("widths", [[3, 5, 1], [4, 16, 16, 2], [14, 3, 1], [14, 6, 1]])
def test_a_scaled_network_keeps_its_digits_and_its_hash(widths, tmp_path):
    network, x, expected = far_network(widths)
    network.save(tmp_path / "model.json")
    assert load(tmp_path / "model.json").hash == Network.from_layers(network.layers).hash
    for function in (network.predict, load(tmp_path / "model.json")):
        np.testing.assert_allclose(function(x), expected, atol=5e-6)


def test_bare_weights_show_their_offsets():
    network, x, expected = far_network([3, 5, 1])
    np.testing.assert_allclose(Network.from_layers(network.layers).predict(x), expected, atol=5e-6)


def test_an_ordinary_network_has_no_offsets():
    for seed in range(200):
        network = Network.random([4, 4, 1], seed=seed)
        assert not network.with_parameters(10 * RNG.uniform(-1, 1, 25)).input_offsets.any()


def test_a_guarded_formula_keeps_its_digits_and_its_region():
    network, x, _ = far_network([3, 5, 1])
    body = Formula.from_lines(["y0 = tanh(x1 - 300000 + 1000*x0)*(2*x2 + 200000)"], 3, 1)
    guard = Guard(np.quantile(x, 0.1, axis=0).astype(float), x.max(axis=0).astype(float), np.ones((1, 1, 1), bool))
    y, fallen = Compiled(Network.from_layers(network.layers), Approximation(body, guard)).run(x)
    x = x.astype(float)
    assert 0 < fallen == np.count_nonzero(~guard.trusts(x))
    np.testing.assert_allclose(y, np.where(guard.trusts(x)[:, None], body.predict(x), network.predict(x)), atol=5e-6)


def test_a_shifted_guard_and_table_are_the_same_functions():
    x, offsets = RNG.uniform(-1, 4, (2000, 2)), np.array([3.0, -0.5])
    box = Guard(np.zeros(2), np.full(2, 3.0), RNG.uniform(size=(4, 5)) < 0.8)
    shaped = replace(box, shear=np.array([[1, 0], [0.3, 1]]), cores=np.array([[0, 1, 0.5], [0.5, 1, 1]]))
    for guard in (box, shaped, replace(box, ellipsoid=np.array([[1, 0, -1], [0.2, 0.7, -1]]))):
        assert guard.trusts(x).any()
        np.testing.assert_array_equal(guard.shifted(offsets).cell_of(x - offsets), guard.cell_of(x))
    table = Table.of(box.low, box.high, RNG.normal(size=(4, 3, 1)))
    np.testing.assert_allclose(Approximation(table, box).shifted(offsets).body.predict(x - offsets), table.predict(x))


def test_an_offset_cancels_before_its_formula_is_rounded():
    x = variable(0)
    assert minus(300 + 0.001 * x, 300) is 0.001 * x
    assert minus(-(2 * call("convert", x) - 100), -500) is -(2 * call("convert", x - 300))
