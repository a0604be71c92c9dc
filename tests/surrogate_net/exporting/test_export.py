"""Exported code is compiled with floating-point traps on, and must give what the Python API gives."""

import runpy
import shutil
import subprocess
from dataclasses import replace

import numpy as np
import pytest

from surrogate_net import InputError, Network, export, simplify
from surrogate_net.core.approximation import Approximation
from surrogate_net.formats.loading import network_of

pytestmark = pytest.mark.slow

ROWS = 709
C_MAIN = """
#define _GNU_SOURCE 1
#include <fenv.h>
#include <stdio.h>
#include "model.h"
static REAL x[ROWS * net_inputs], y[3][ROWS * net_outputs];
int main(void) {
    size_t fallen = 0, row;
    if (!fread(x, sizeof x, 1, fopen("x", "rb"))) return 1;
#ifdef __GLIBC__
    feenableexcept(FE_INVALID | FE_DIVBYZERO | FE_OVERFLOW);
#endif
    net(0, x, y[0]);
    net(ROWS, x, y[0]);
    for (row = 0; row < ROWS; row++) fallen += net_point(x + row * net_inputs, y[1] + row * net_outputs);
    printf("%zu %zu", fallen, net_count(ROWS, x, y[2]));
    return !fwrite(y, sizeof y, 1, fopen("y", "wb"));
}
"""
FORTRAN_MAIN = """
program main
    use net_module
    implicit none
    real(BYTES) :: x(INPUTS, ROWS), y(OUTPUTS, ROWS, 2)
    logical :: fell(ROWS)
    integer :: row, fallen
    open(1, file="x", access="stream"); open(2, file="y", access="stream")
    read(1) x
    call net(ROWS, x, y(:, :, 1), fallen)
    !$acc parallel loop
    do row = 1, ROWS
        call net_point(x(:, row), y(:, row, 2), fell(row))
    end do
    print *, fallen, count(fell)
    write(2) y
end program
"""
TUNED = "-O3 -march=native -Wall -Wextra -Werror"
BUILDS = {
    "gcc": f"gcc -std=c99 -pedantic {TUNED} model.c main.c -lm",
    "gcc, fast math": "gcc -Ofast -march=native model.c main.c -lm",
    "g++": "g++ -O1 -Wall -Werror -x c++ model.c main.c",
    "gfortran": f"gfortran -std=f2008 {TUNED} -Wno-compare-reals -ffpe-trap=invalid,zero,overflow model.f90 main.f90",
    "OpenACC": "gfortran -fopenacc -foffload=disable -fcheck=bounds model.f90 main.f90",
}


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


def check(found, y, counts, fallen):
    for values in found.reshape(-1, *y.shape):
        np.testing.assert_allclose(values, y, atol=400 * np.finfo(y.dtype).eps, rtol=400 * np.finfo(y.dtype).eps)
    assert [int(count) for count in counts] == [fallen, fallen]


@pytest.mark.parametrize("precision", ["float64", "float32"])
@pytest.mark.parametrize("build", BUILDS)
def test_compiled_code_gives_the_same_values_and_fall_backs(tmp_path, model, build, precision):
    (model, samples), command = model, BUILDS[build].split()
    if not shutil.which(command[0]):
        pytest.skip(f"needs {command[0]}")
    x, y, fallen = expected(model, samples, precision)
    x.tofile(tmp_path / "x")
    language, suffix, main = ("fortran", "f90", FORTRAN_MAIN) if command[0] == "gfortran" else ("c", "c", C_MAIN)
    sizes = {"ROWS": ROWS, "INPUTS": x.shape[1], "OUTPUTS": network_of(model).outputs, "BYTES": x.itemsize}
    for word, value in (sizes | {"REAL": {4: "float", 8: "double"}[x.itemsize]}).items():
        main = main.replace(word, str(value))
    (tmp_path / f"main.{suffix}").write_text(main)
    export(model, tmp_path / f"model.{suffix}", language, "net", precision)
    for step in (command, ["./a.out"]):
        done = subprocess.run(step, cwd=tmp_path, capture_output=True, text=True, check=False)
        assert done.returncode == 0, done.stderr[:2000]
    check(np.fromfile(tmp_path / "y", precision), y, done.stdout.split(), fallen)


def test_the_python_module_stands_alone(tmp_path, model):
    precision = "float32" if len(model[1]) == 4000 or isinstance(model[0], Network) else "float64"
    x, y, fallen = expected(*model, precision)
    (path,) = export(model[0], tmp_path / "model.py", "python", "net", precision)
    assert "surrogate_net" not in path.read_text()
    names, rows = runpy.run_path(str(path)), np.empty_like(y)
    counts = [names["net_count"](x, rows), sum(map(names["net_point"], x, rows, strict=True))]
    check(np.array([rows, names["net"](x)]), y, counts, fallen)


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
