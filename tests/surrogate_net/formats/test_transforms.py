import numpy as np
import pytest

from surrogate_net import InputError, Network, load

NETWORK = Network.random([3, 5, 2], "tanh", "identity").with_names(["T", "Y-H2", "x"], ["rate", "heat"])
X = np.random.default_rng(0).uniform(0.1, 2, (20, 3))
POWERS, LOW, HIGH = np.array([0.5, 0, 0.1]), np.array([0, -1, 0.5]), np.array([2, 3, 4])


@pytest.fixture
def arrays(tmp_path):
    np.savez(tmp_path / "more.npz", **{"box.power": POWERS, "min": LOW, "max": HIGH})
    return tmp_path / "more.npz"


def test_transforms_lie_outside_the_scaling():
    scaling = {"input_mean": [1, 2, 3], "input_std": 2, "output_mean": 1, "output_std": "0.5, 3"}
    network = load(NETWORK, input_transform="log(x)", output_transform="10**y", **scaling)
    expected = 10 ** (NETWORK.predict((np.log(X) - [1, 2, 3]) / 2) * [0.5, 3] + 1)
    np.testing.assert_allclose(network(X), expected)
    assert (network.input_names, network.output_names) == (NETWORK.input_names, NETWORK.output_names)


@pytest.mark.parametrize("columns", ["1:", "-2:", "1, 2", "Y-H2,x", "x, 1"])
def test_box_cox_on_some_columns_with_a_power_for_each(arrays, columns):
    formula = "p = box.power; select(p == 0, log(x), (x**p - 1) / p)"
    found = load(NETWORK, arrays=arrays, input_transform={columns: formula}).predict(X)
    inner = np.column_stack([X[:, 0], np.log(X[:, 1]), (X[:, 2] ** 0.1 - 1) / 0.1])
    np.testing.assert_allclose(found, NETWORK.predict(inner))


def test_formulas_see_the_inputs_as_they_were_given():
    network = load(
        NETWORK, input_transform={"T": "1/x", "x": "x*T"}, output_transform={"0": "y + x[2]", "heat": "y*Y-H2"}
    )
    y = NETWORK.predict(np.column_stack([1 / X[:, 0], X[:, 1], X[:, 2] * X[:, 0]]))
    np.testing.assert_allclose(network.predict(X), np.column_stack([y[:, 0] + X[:, 2], y[:, 1] * X[:, 1]]))


@pytest.mark.parametrize(
    "options", [{"input_transform": "(x - min) / (max - min)"}, {"input_mean": "min", "input_std": "max(max - min, 0)"}]
)
def test_min_max_scaling_leaves_a_chain(arrays, options):
    network = load(NETWORK, arrays=arrays, **options)
    assert (type(network), len(network.layers)) == (Network, 2)
    np.testing.assert_allclose(network.predict(X), NETWORK.predict((X - LOW) / (HIGH - LOW)))


def test_a_graph_is_scaled_too():
    graph = load(NETWORK, output_transform="y * x[:2]")
    network = load(graph, input_mean=LOW, input_std=HIGH, output_mean=[1, 2], output_std=3)
    np.testing.assert_allclose(network.predict(X), 3 * graph.predict((X - LOW) / HIGH) + [1, 2])


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"input_transform": {"P": "log(x)"}}, "input_transform: unknown column 'P'"),
        ({"input_transform": {"1:7": "log(x)"}}, "within the 3 columns"),
        ({"input_transform": {"3": "log(x)"}}, "outside"),
        ({"input_transform": {":2": "log(x)", "T": "x"}}, "T has two formulas"),
        ({"output_transform": "y * max"}, "max has 3 values, which do not fit 2"),
        ({"output_transform": "y * mux"}, "Did you mean 'max'"),
        ({"output_transform": "__import__('os')"}, "unknown"),
        ({"input_std": "min"}, "divides by zero"),
        ({"input_std": "1 / min"}, "input_std: its values must be finite"),
        ({"output_mean": [1, 2, 3]}, "output_mean: it has 3 values"),
    ],
)
def test_a_mistake_is_named(arrays, options, cause):
    with pytest.raises(InputError, match=cause):
        load(NETWORK, arrays=arrays, **options)


def test_an_array_is_used_although_the_next_formula_starts_with_a_bracket(tmp_path):
    np.savez(tmp_path / "m.npz", W1=np.ones((1, 3)), b1=[0], spread=[2])
    network = load(tmp_path / "m.npz", activations="identity", output_std="spread", input_transform="(x - 1) / 4")
    np.testing.assert_allclose(network.predict(X)[:, 0], (X - 1).sum(axis=1) / 2)
