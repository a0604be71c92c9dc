import os
import subprocess
import sys

import numpy as np
import pytest

from surrogate_net import GraphBuilder, Network, load
from surrogate_net.codegen.runtime import has_feature
from surrogate_net.codegen.schedule import schedule
from tests.random_graphs import guarded_by_numpy, integer_surrogate, random_graph

pytestmark = pytest.mark.slow


@pytest.mark.parametrize(("seed", "precision"), [(0, "float32"), (1, "float64"), (2, "float32"), (3, "float64")])
def test_a_compiled_graph_equals_the_numpy_pass(seed, precision):
    network = random_graph(seed)
    x = np.random.default_rng(seed).normal(size=(333, network.inputs))
    np.testing.assert_allclose(network(x.astype(precision)), network.predict(x), atol=200 * np.finfo(precision).eps)


@pytest.mark.parametrize(("inputs", "outputs"), [(13, 3), (18, 7), (27, 9), (5, 37)])
def test_rows_of_any_width_keep_their_columns(inputs, outputs):
    network = Network.random([inputs, outputs], output="identity")
    x = np.random.default_rng(0).normal(size=(130, inputs)).astype(np.float32)
    np.testing.assert_allclose(network(x), network.predict(x), atol=1e-5)


@pytest.mark.parametrize("precision", ["float32", "float64"])
def test_integer_layers_equal_the_numpy_pass_and_fall_back_out_of_range(precision):
    surrogate = integer_surrogate(0)
    x = np.random.default_rng(0).normal(size=(2000, 11)).astype(precision)
    x[:5, 3] = np.nan, np.inf, -np.inf, 1e30, -1e9
    expected, fallen = guarded_by_numpy(surrogate, x)
    y, count = surrogate.compile().run(x)
    assert count == fallen > np.count_nonzero(~surrogate.approximation.guard.trusts(x)) > 5
    # A value half-way between two levels may be rounded either way.
    assert np.mean(np.abs(y - expected)[5:] > 1e-3) < 0.01
    np.testing.assert_allclose(y, expected, atol=0.05)


def test_a_deep_chain_uses_the_slots_of_two_layers():
    assert schedule(Network.random([10] * 30).graph).slots == 20


@pytest.mark.parametrize("precision", ["float32", "float64"])
def test_vector_logarithms_powers_and_sines_are_right_to_rounding(precision):
    info, builder = np.finfo(precision), GraphBuilder(1)
    formulas = ["log(x)", "x**0.1", "sin(x)", "cos(x)"]
    network = load(builder.graph([builder.elementwise(text, x=builder.inputs.repeat(16)) for text in formulas]))
    whole_line = np.geomspace(float(info.smallest_subnormal), float(info.max) / 1.01, 5001)
    x = np.concatenate([whole_line, np.linspace(0.5, 2, 999), np.linspace(-99, 99, 4001), [0, np.inf, np.nan]])
    x = x.astype(precision)[:, None]
    found, expected = network(x)[:, ::16], network.predict(x.astype(float))[:, ::16]
    np.testing.assert_allclose(found[:, 0], expected[:, 0], rtol=4 * info.eps)
    finite = ~np.isinf(x[:, 0])  # exp stays finite
    np.testing.assert_allclose(found[finite, 1], expected[finite, 1], rtol=120 * info.eps, atol=1e-34)
    angles = np.abs(x[:, 0]) < 1e5
    assert np.all(np.abs(found[angles, 2:] - expected[angles, 2:]) <= 3 * info.eps * (1 + np.abs(x[angles])))
    assert np.isnan(found[-1]).all()


@pytest.mark.parametrize("features", ["", "+avx,+avx2,+fma"])
def test_integer_layers_are_right_without_instructions_of_their_own(features):
    if features and not has_feature("avx2"):
        pytest.skip("needs AVX2")
    test = f"{__file__}::test_integer_layers_equal_the_numpy_pass_and_fall_back_out_of_range[float32]"
    environment = os.environ | {"NUMBA_CPU_NAME": "generic", "NUMBA_CPU_FEATURES": features}
    subprocess.run([sys.executable, "-m", "pytest", "-q", test], env=environment, check=True)
