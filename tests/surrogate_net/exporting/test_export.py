"""Exported code is compiled with floating-point traps on, and must give what the Python API gives."""

from dataclasses import replace

import numpy as np
import pytest

from surrogate_net import InputError, Network, export, simplify
from surrogate_net.core.approximation import Approximation
from tests.exported import exported

pytestmark = pytest.mark.slow

ROWS = 709


@pytest.fixture(scope="module")
def models(trained, samples):
    rng = np.random.default_rng(0)
    kinds = [
        "sigmoid",
        "tanh",
        "relu",
        "leaky_relu(0.2)",
        "elu",
        "softplus",
        "silu",
        "gelu",
        "gelu_tanh",
        "clip(-1,2)",
        "identity",
    ]
    widths = [3, *range(4, 14), 2]
    layers = zip(widths, widths[1:], kinds, strict=False)
    every = Network.from_layers((rng.normal(0, 0.6, (b, a)), rng.normal(size=b), kind) for a, b, kind in layers)
    found = {"exact": (every.with_names(["*/ x /*", '"""\n!$acc \\', "é??/"]), samples)}
    found |= {method: (simplify(trained, samples, method=method), samples) for method in ("table", "rational")}
    found["roots"] = simplify(trained, samples, 0.05, "neuron", families=["inverse_root"]), samples

    cloud = rng.laplace(size=(4000, 5)) * [1, 1, 1, 1, 0.01]
    cloud[:, 4] += cloud[:, 0]
    found["cells"] = (
        simplify(Network.random([5, 6, 2], "tanh").with_input_scaling(0.2, 0), cloud, 0.05, "polynomial"),
        cloud,
    )
    guard = found["cells"][0].approximation.guard
    assert (guard.has_cells, guard.shear is None, guard.cores is None) == (True, False, False)

    wide, cloud = Network.random([9, 8, 1]), 0.5 * rng.normal(size=(4000, 9))
    surrogate = simplify(wide, cloud, 0.1, "polynomial")
    student = Approximation(wide.with_parameters(wide.parameters * 1.01), surrogate.approximation.guard)
    far = trained.with_input_scaling([1e3, 1, 1e3], [-3e5, 0, 4e4]), samples / [1e3, 1, 1e3] + [300, 0, -40]
    found["offsets"] = simplify(*far, 0.02, "polynomial"), far[1]
    return found | {"layers in an ellipsoid": (replace(surrogate, approximation=student), cloud)}


@pytest.fixture(params=["exact", "table", "rational", "roots", "cells", "layers in an ellipsoid", "offsets"])
def model(request, models):
    return models[request.param]


def expected(model, samples, precision):
    x = samples[:ROWS].astype(precision)
    x[1::2] *= 3
    x[0], x[2] = 0, 1e6
    y, fallen = model.compile().run(x)
    assert fallen > 0 or isinstance(model, Network)
    return x, y, fallen


def check(results, y, fallen):
    for values, count in results:
        np.testing.assert_allclose(values, y, atol=400 * np.finfo(y.dtype).eps, rtol=400 * np.finfo(y.dtype).eps)
        assert count == fallen


@pytest.mark.parametrize("precision", ["float64", "float32"])
@pytest.mark.parametrize("build", ["gcc", "gcc, fast math", "g++", "gfortran", "OpenACC"])
def test_compiled_code_gives_the_same_values_and_fall_backs(tmp_path, model, build, precision):
    x, y, fallen = expected(*model, precision)
    check(exported(model[0], build, x, tmp_path, traps=True), y, fallen)


def test_the_python_module_stands_alone(tmp_path, model):
    precision = "float32" if len(model[1]) == 4000 or isinstance(model[0], Network) else "float64"
    x, y, fallen = expected(*model, precision)
    check(exported(model[0], "python", x, tmp_path), y, fallen)
    assert "surrogate_net" not in (tmp_path / "model.py").read_text()


@pytest.mark.parametrize(
    ("to", "name"), [("c", "exp"), ("c", "a;b"), ("fortran", "X"), ("python", "lambda"), ("c", "1")]
)
def test_a_name_that_would_break_the_code_is_refused(tmp_path, trained, to, name):
    with pytest.raises(InputError, match="the name"):
        export(trained, tmp_path / "model.src", to, name)
    assert not list(tmp_path.iterdir())


def test_the_header_replaces_only_an_earlier_export(tmp_path, trained):
    for _ in range(2):
        export(trained, tmp_path / "model.c", "c", "net")
    (tmp_path / "model.h").write_text("mine")
    with pytest.raises(InputError, match="would replace another file"):
        export(trained, tmp_path / "model.c", "c", "net")
    assert (tmp_path / "model.h").read_text() == "mine"
