"""Every compiled form of a formula gives NaN where NumPy does, whatever the order of the arguments."""

import runpy
import shutil
import subprocess
from itertools import product

import numpy as np
import pytest
import scipy.special

import surrogate_net
from surrogate_net import Network
from surrogate_net.codegen.cache import load_module
from surrogate_net.codegen.cuda import CudaPrinter
from surrogate_net.codegen.python import NumbaPrinter, define
from surrogate_net.exporting.export import sources
from surrogate_net.exporting.routines import Wrapping
from surrogate_net.symbolic.formula import Formula, input_variables

TEXTS = [f"{limit}({a}, {b})" for limit in ("min", "max") for a, b in product(("1", "x0", "sqrt(x1)"), ("x1", "0.5"))]
TEXTS += ["max(0, sqrt(x0))", "sqrt(x0)", "tanh(x0)", "exp(min(x0, 1))", "softplus(x1)", "erf(x0)"]
TEXTS += ["min(max(x0, x1), 1)", "min(max(x0, 0), x1)", "max(min(max(x0, 0), 1), 0.5)"]
FORMULA = Formula.from_lines([f"y{n} = {text}" for n, text in enumerate(TEXTS)], 2, len(TEXTS))
ROWS = np.array(list(product([-2, 0.25, 3, np.nan], repeat=2)))
C_MAIN = """
#include <stdio.h>
#include "model.h"
REAL x[32], y[16 * net_outputs];
int main(void) {
    if (!fread(x, sizeof x, 1, fopen("x", "rb"))) return 1;
    net(16, x, y);
    return !fwrite(y, sizeof y, 1, fopen("y", "wb"));
}
"""
FORTRAN_MAIN = f"""
use net_module
real(BYTES) :: x(2, 16), y({len(TEXTS)}, 16)
open(1, file="x", access="stream"); open(2, file="y", access="stream")
read(1) x
call net(16, x, y)
write(2) y
end
"""


def check(found):
    expected = FORMULA.predict(ROWS)
    assert 0.2 < np.isnan(expected).mean() < 0.6
    np.testing.assert_allclose(np.reshape(found, expected.shape), expected, rtol=1e-5, equal_nan=True)


def export(path, language, precision):
    unchanged = Formula(len(TEXTS), tuple(input_variables(len(TEXTS))))
    for file, text in sources(None, path, language, "net", precision, [], Wrapping(FORMULA, unchanged)).items():
        file.write_text(text)


def run(folder, command, suffix, main, precision):
    real, size = ("float", "4") if precision == "float32" else ("double", "8")
    (folder / f"main.{suffix}").write_text(main.replace("REAL", real).replace("BYTES", size))
    ROWS.astype(precision).tofile(folder / "x")
    subprocess.run(f"{command} model.{suffix} main.{suffix} -lm && ./a.out", shell=True, cwd=folder, check=True)
    return np.fromfile(folder / "y", precision)


def test_the_processors_kernels():
    printer = NumbaPrinter("float64")
    lines, values = printer.vectors(FORMULA.expressions, lambda column: f"load(x, {16 * column}, 16)", 16)
    lines += [f"store(y, {16 * n}, {value})" for n, value in enumerate(values)]
    module = load_module("test", printer.module("Limits.", [define("kernel", "run", ["x", "y"], lines)]))
    module.run(ROWS.T.ravel(), found := np.zeros(16 * len(TEXTS)))
    check(found.reshape(-1, 16).T)


def test_the_source_for_a_gpu():

    class Cuda:
        selp = staticmethod(np.where)

    lines, values = CudaPrinter("float64").values(FORMULA.expressions, "x{}".format)
    names = {**vars(np), "erf": scipy.special.erf, "cuda": Cuda, "x0": ROWS[:, 0], "x1": ROWS[:, 1]}
    with np.errstate(invalid="ignore"):
        exec("\n".join([*lines, f"y = [{', '.join(values)}]"]), names)
    check(np.transpose(np.broadcast_arrays(*names["y"])))


@pytest.mark.slow
def test_exported_python(tmp_path):
    export(tmp_path / "model.py", "python", "float64")
    check(runpy.run_path(str(tmp_path / "model.py"))["net"](ROWS))


@pytest.mark.parametrize(("precision", "flags"), [("float32", "-O3 -march=native"), ("float64", "-O0")])
@pytest.mark.parametrize(
    ("compiler", "language", "suffix", "main"),
    [("gcc", "c", "c", C_MAIN), ("gfortran", "fortran", "f90", FORTRAN_MAIN)],
    ids=["c", "fortran"],
)
def test_exported_c_and_fortran(tmp_path, compiler, language, suffix, main, precision, flags):
    if not shutil.which(compiler):
        pytest.skip(f"needs {compiler}")
    export(tmp_path / f"model.{suffix}", language, precision)
    check(run(tmp_path, f"{compiler} {flags}", suffix, main, precision))


@pytest.mark.parametrize(
    ("command", "language", "suffix", "main"),
    [("gcc -O3", "c", "c", C_MAIN), ("gcc -Ofast", "c", "c", C_MAIN), ("gfortran -O3", "fortran", "f90", FORTRAN_MAIN)],
    ids=["c", "c with fast math", "fortran"],
)
@pytest.mark.parametrize("activation", ["relu", "tanh"])
def test_an_exported_network(tmp_path, command, language, suffix, main, activation):
    if not shutil.which(command.split()[0]):
        pytest.skip(f"needs {command}")
    network = Network.random([2, 5, len(TEXTS)], activation, "identity")
    surrogate_net.export(network, tmp_path / f"model.{suffix}", language, "net", "float32")
    found = run(tmp_path, f"{command} -march=native", suffix, main, "float32")
    np.testing.assert_allclose(found.reshape(len(ROWS), -1), network.predict(ROWS), atol=1e-5, equal_nan=True)
