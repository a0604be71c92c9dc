"""Exported code as contenders: ours in C and Fortran, and that of emx-onnx-cgen. Each is a function of float32 rows."""

import ctypes
import subprocess
import tempfile
from pathlib import Path
from typing import NamedTuple

import numpy as np

import surrogate_net
from surrogate_net.formats.loading import network_of

FLAGS = "-O3 -march=native"

# The loop over points is in a file of its own, as a host code's would be.
_C_HOST = """
#include "model.h"
void rows(size_t n, const float *x, float *y) { model(n, x, y); }
void points(size_t n, const float *x, float *y) {
    for (size_t i = 0; i < n; i++) model_point(x + model_inputs*i, y + model_outputs*i);
}
"""
_FORTRAN_HOST = """
subroutine {name}(n, x, y) bind(c)
    use, intrinsic :: iso_c_binding
    use model_module
    integer(c_size_t), value :: n
    real(c_float) :: x({inputs}, n), y({outputs}, n)
    {body}
end subroutine
"""
_FORTRAN_BODIES = {
    "rows": "call model(int(n), x, y)",
    "points": "do i = 1, int(n); call model_point(x(:, i), y(:, i)); end do",
}


class Built(NamedTuple):
    rows: object  # one call for all the rows
    points: object  # a compiled loop of calls for one point


def _library(folder, sources, flags):
    compiler = "gfortran" if any(str(source).endswith(".f90") for source in sources) else "gcc"
    command = [compiler, *flags.split(), "-fPIC", "-fno-semantic-interposition", "-c", *sources]
    subprocess.run(command, cwd=folder, check=True)
    # Linked without the flags, since -ffast-math would change the arithmetic of this whole process.
    objects = [Path(source).with_suffix(".o").name for source in sources]
    subprocess.run([compiler, "-shared", *objects, "-o", "model.so", "-lm"], cwd=folder, check=True)
    return ctypes.CDLL(str(Path(folder, "model.so")))


def _of_rows(function, outputs):
    function.argtypes, function.restype = [ctypes.c_size_t, ctypes.c_void_p, ctypes.c_void_p], None

    def call(x):
        y = np.empty((len(x), outputs), np.float32)
        function(len(x), x.ctypes.data, y.ctypes.data)
        return y

    return call


def both_calls(model, language, flags=FLAGS):
    """`language` is "c", "fortran" or "fortran+c"."""
    network, suffix = network_of(model), "c" if language == "c" else "f90"
    sizes = {"inputs": network.inputs, "outputs": network.outputs}
    fortran = "".join(_FORTRAN_HOST.format(name=name, body=body, **sizes) for name, body in _FORTRAN_BODIES.items())
    with tempfile.TemporaryDirectory() as folder:
        files = surrogate_net.export(model, Path(folder, f"model.{suffix}"), language, "model", "float32")
        Path(folder, f"host.{suffix}").write_text(_C_HOST if language == "c" else fortran)
        library = _library(folder, [*(file for file in files if file.suffix != ".h"), f"host.{suffix}"], flags)
    return Built(*(_of_rows(library[name], network.outputs) for name in Built._fields))


def built(model, language, flags=FLAGS):
    return both_calls(model, language, flags).rows
