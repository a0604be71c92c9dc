import numpy as np
import pytest
from scipy.special import erf, expit

from surrogate_net import InputError, load

RNG = np.random.default_rng(0)
X, W1, B1, W2, B2 = (RNG.normal(size=shape) for shape in ((20, 2), (2, 4), 4, (4, 3), 3))
INPUTS, OUTPUTS = np.array([[0.5, 2], [-3, 4]]), np.array([[1, 3], [-2, 0.5], [0, 7]])
FUNCTIONS = {
    "none": lambda s: s,
    "linear": lambda s: s,
    "relu": lambda s: np.maximum(s, 0),
    "elu": lambda s: np.where(s > 0, s, np.expm1(s)),
    "selu": lambda s: 1.05070098 * np.where(s > 0, s, 1.67326324 * np.expm1(s)),
    "gelu": lambda s: s * (1 + erf(s / 2**0.5)) / 2,
    "sigmoid": expit,
    "swish": lambda s: s * expit(s),
    "tanh": np.tanh,
    "exponential": np.exp,
}


def rows(table):
    return "\n".join("\t".join(f"{value:+.16e}" for value in row) for row in table)


def text(activation="tanh", method=None):
    """Some writers put more zeros in the inputs' line of biases than there are inputs."""
    stated = [f"[{side} regularization method]\n{method}\n" if method else "" for side in ("input", "output")]
    return (
        f"<header>\n\n[number of layers]\n3\n\n[neurons per layer]\n2\n4\n3\n\n"
        f"[activation function]\nlinear\n{activation}\nlinear\n\n"
        f"[input names]\nDensity\nEnergy\n\n{stated[0]}[input normalization]\n{rows(INPUTS)}\n\n"
        f"[output names]\nT\nY-H2\np\n\n{stated[1]}[output normalization]\n{rows(OUTPUTS)}\n\n</header>\n\n"
        f"[weights per layer]\n<layer>\n{rows(W1)}\n</layer>\n<layer>\n{rows(W2)}\n</layer>\n\n"
        f"[biases per layer]\n{rows([[0, 0, 0], B1, B2])}\n"
    )


@pytest.mark.parametrize("activation", FUNCTIONS)
@pytest.mark.parametrize("method", [None, "minmax", "standard", "robust"])
def test_each_activation_and_scaling(tmp_path, activation, method):
    (tmp_path / "m.mlp").write_text(text(activation, method), newline="\r\n")
    network, is_range = load(tmp_path / "m.mlp"), method in (None, "minmax")
    before, after = (np.diff(table).ravel() if is_range else table[:, 1] for table in (INPUTS, OUTPUTS))
    expected = (FUNCTIONS[activation]((X - INPUTS[:, 0]) / before @ W1 + B1) @ W2 + B2) * after + OUTPUTS[:, 0]
    np.testing.assert_allclose(network.predict(X), expected, atol=1e-6)
    assert (network.input_names, network.output_names) == (("Density", "Energy"), ("T", "Y-H2", "p"))
    if is_range:
        np.testing.assert_allclose(network.input_ranges, INPUTS)


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("tanh", "step", "unknown activation 'step'"),
        ("2\n4\n3", "2\n5\n3", r"\[weights per layer\] should have 7"),
        ("2\n4\n3", "2\n4000000\n3", "past the limit"),
        ("[input normalization]", "[input normalisation]", "Did you mean 'input normalization'"),
        ("+2.0000000000000000e+00", "0.5", "line 21: this minmax scaling has a range of 0"),
        (rows([B2]), "1 2", "should have 3 number"),
        (rows([B2]), "1 nan 2", "must be finite"),
        (text()[text().index("[biases") :], "", r"lacks \[biases per layer\]"),
    ],
)
def test_a_damaged_file_is_refused_with_the_cause(tmp_path, old, new, cause):
    (tmp_path / "m.mlp").write_text(text().replace(old, new))
    with pytest.raises(InputError, match=cause):
        load(tmp_path / "m.mlp")
