"""A Taylor model holds its function's value at every point of its box, and is tight on a small box."""

import numpy as np
import pytest

from surrogate_net import GraphBuilder, Network, load
from surrogate_net.core.activations import _KINDS
from surrogate_net.proof.chebyshev import degrees
from surrogate_net.proof.graphs import enclosure
from surrogate_net.proof.operations import _FOURTH_DERIVATIVES, RULES
from surrogate_net.proof.taylor import SINGLE, TaylorModel
from surrogate_net.symbolic.evaluate import derivative, evaluate
from surrogate_net.symbolic.expr import call, variable
from surrogate_net.symbolic.formula import Formula, input_variables
from surrogate_net.symbolic.operations import OPERATIONS
from tests.random_graphs import integer_surrogate, random_graph

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


def boxes(inputs, sizes, rng):
    sizes = np.resize(sizes, 300)
    return 1.5 * rng.normal(size=(inputs, 300)), sizes * rng.normal(size=(inputs, inputs, 300)) / inputs


def assert_encloses(model, function, centre, axes, rng, rounding=None):
    x = TaylorModel.affine(centre, axes)
    y = enclosure(
        model, x if rounding is None else TaylorModel(x.centre, x.terms, x.remainder, x.variables, rounding)
    ).outputs
    is_known = np.isfinite(y.radius)
    for _ in range(40):
        u = np.clip(rng.uniform(-1.5, 1.5, centre.shape), -1, 1)
        basis = np.cos(degrees(len(u))[:, :, None] * np.arccos(u)).prod(axis=1)
        values = function((centre + np.einsum("ijn,jn->in", axes, u)).T).T
        own_rounding = 1e-15 * y.magnitude  # which counts where an output is an input itself
        assert np.all(
            (np.abs(values - y.centre - np.sum(y.terms * basis, axis=1)) <= y.remainder + own_rounding)[is_known]
        )
    assert is_known.mean() > 0.25
    return y


def test_every_operation_but_a_lookup_has_a_rule():
    assert set(OPERATIONS) - set(RULES) == {"lookup"}


@pytest.mark.parametrize("name", sorted(set(OPERATIONS) - {"lookup"}))
def test_each_operation(name):
    rng, (a, b) = np.random.default_rng(1), input_variables(2)
    operands = [call("less", a, b) if name == "select" else a + 0.3 * a * b, b - 0.2 * a * a, a]
    formula = Formula(2, (call(name, *operands[: OPERATIONS[name].arity]),))
    assert_encloses(formula, formula.predict, *boxes(2, [1e-4, 0.03, 0.3, 1, 4], rng), rng)


@pytest.mark.parametrize("activation", _KINDS)
def test_each_activation_in_a_deep_network(activation):
    rng, network = np.random.default_rng(2), Network.random([3, 9, 7, 5, 2], activation, "identity")
    network = network.with_parameters(network.parameters * (0.3 if activation == "exp" else 1))
    y = assert_encloses(network, network.predict, *boxes(3, [1e-3, 0.05, 0.5, 3, 30], rng), rng)
    assert np.median(y.remainder[:, ::5]) < 1e-3 * np.median(y.radius[:, ::5]) + 1e-9


@pytest.mark.parametrize("seed", range(7))
def test_graphs(seed):
    rng, graph = np.random.default_rng(seed), random_graph(seed, inputs=2 + seed)
    assert_encloses(graph, graph.predict, *boxes(graph.inputs, [1e-3, 0.02, 0.2, 1], rng), rng)


@pytest.mark.parametrize("name", _FOURTH_DERIVATIVES)
def test_the_bounds_on_fourth_derivatives(name):
    x = np.linspace(0.01, 12, 5000)
    function = s = 1 / variable(0) if name == "reciprocal" else call(name, variable(0))
    for _ in range(4):
        s = derivative(s, variable(0))
    for side in (x, -x) if name not in ("log", "sqrt") else (x,):
        values, fourth = evaluate([function, s], lambda _, side=side: side)
        largest = np.abs(fourth) if name == "exp" else np.maximum.accumulate(np.abs(fourth)[::-1])[::-1]
        assert np.all(largest <= _FOURTH_DERIVATIVES[name](x, values) * (1 + 1e-9) + 1e-14)


def test_the_remainder_of_a_smooth_network_goes_as_the_fourth_power_of_the_size():
    network, (centre, axes) = Network.random([3, 20, 20, 1], "tanh"), boxes(3, 0.02, np.random.default_rng(0))
    large, small = (enclosure(network, TaylorModel.affine(centre, axes * size)).outputs for size in (1, 0.5))
    assert np.median(large.remainder / small.remainder) == pytest.approx(16, rel=0.1)


def test_intervals_are_models_with_no_variables():
    rng, network = np.random.default_rng(0), Network.random([4, 8, 8, 2], "gelu")
    centre = rng.normal(size=(4, 500))
    y = enclosure(network, TaylorModel.affine(centre, np.zeros((4, 0, 500))).widened(0.05)).outputs
    values = network.predict((centre + rng.choice([-0.05, 0.05], centre.shape)).T).T
    assert np.all(np.abs(values - y.centre) <= y.remainder)
    assert np.median(y.remainder) < 0.5


def test_integer_layers_with_their_rounding():
    rng, body = np.random.default_rng(3), integer_surrogate(0, inputs=3).approximation.body
    assert_encloses(body, body.predict, *boxes(3, [1e-5, 0.01, 0.2], rng), rng, SINGLE)


def test_the_allowance_for_rounding_covers_the_compiled_functions_in_float32():
    builder, rng = GraphBuilder(1), np.random.default_rng(4)
    functions = ["exp", "log", "sqrt", "tanh", "sigmoid", "softplus", "erf", "sin", "cos"]
    texts = [*(f"{name}(x)" for name in functions), "1/x", "x**0.3", "x**-1.7", "(x + 1000)*(x - 1000) + 1e6"]
    graph = load(builder.graph(np.concatenate([builder.elementwise(text, x=builder.inputs) for text in texts])))
    x = (rng.choice([-1, 1], 200_000) * np.exp(rng.uniform(-12, 4.3, 200_000))).astype(np.float32)
    point = TaylorModel(x[None].astype(float), np.zeros((1, 0, len(x))), np.zeros((1, len(x))), 0, SINGLE)
    y = enclosure(graph, point).outputs
    shares = np.abs(graph(x[:, None]).T - y.centre) / y.remainder
    assert np.nanmax(shares) < 1
    assert np.nanmax(shares, axis=1).min() > 0.01
