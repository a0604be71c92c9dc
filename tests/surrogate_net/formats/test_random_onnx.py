"""Random graphs agree with onnx's reference evaluator in every back end."""

import numpy as np
import onnx
import pytest
from onnx.reference import ReferenceEvaluator

from surrogate_net import load
from tests.exported import exported
from tests.random_onnx import RandomModel


def example(seed, folder):
    """A network that was saved and opened again, rows of inputs, and a check of its outputs on them."""
    precision = (np.float64, np.float32)[seed % 2]
    maker = RandomModel(seed, precision)
    onnx.save(model := maker.model(), folder / "random.onnx")
    load(folder / "random.onnx").save(folder / "random.json")
    feeds = {name: maker.normal(37, width).astype(precision) for name, width in maker.inputs}
    with np.errstate(all="ignore"):
        expected = np.hstack(ReferenceEvaluator(model).run(None, feeds))
    # The evaluator's erf and constants such as SELU's are float32, whatever the model's precision.
    tolerance = 1e-5 if precision == np.float64 else 5e-4

    def check(y):
        np.testing.assert_allclose(y, expected, tolerance, tolerance, equal_nan=False)

    return load(folder / "random.json"), np.hstack(list(feeds.values())), check


@pytest.mark.parametrize("seed", range(60))
def test_the_numpy_pass(seed, tmp_path):
    network, x, check = example(seed, tmp_path)
    check(network.predict(x))


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(12))
@pytest.mark.parametrize("back_end", ["numba", "gcc", "gfortran"])
def test_compiled_and_exported_code(back_end, seed, tmp_path):
    network, x, check = example(seed, tmp_path)
    for y, _ in [(network(x), 0)] if back_end == "numba" else exported(network, back_end, x, tmp_path):
        check(y)
