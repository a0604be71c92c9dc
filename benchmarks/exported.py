"""Exported code as contenders: ours in C and Fortran, and that of emx-onnx-cgen. Each is a function of float32 rows."""

import ctypes
import subprocess
import tempfile
from pathlib import Path
from typing import NamedTuple

import numpy as np
from onnx import helper, numpy_helper

import surrogate_net
from benchmarks.onnx_models import onnx_model
from surrogate_net.formats.loading import network_of
from surrogate_net.timing import interleaved, per_row

FLAGS = "-O3 -march=native"
_EMX_BATCH = 64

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
_EMX_HOST = """
#include <stddef.h>
#include <string.h>
void model(const float *x, float *y);
void rows(size_t n, const float *x, float *y) {{
    static float last_x[{batch}*{inputs}], last_y[{batch}*{outputs}];
    for (; n >= {batch}; n -= {batch}, x += {batch}*{inputs}, y += {batch}*{outputs}) model(x, y);
    if (!n) return;
    memcpy(last_x, x, n*{inputs}*sizeof *x);
    model(last_x, last_y);
    memcpy(y, last_y, n*{outputs}*sizeof *y);
}}
"""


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


def _by_columns(model):
    """The same function, with a column for each point in each tensor within it. Its loops then run along the points."""
    graph = model.graph
    constants = {tensor.name: tensor for tensor in graph.initializer}
    for node in graph.node:
        for names in (node.input, node.output):
            names[:] = [{"x": "x_columns", "y": "y_columns"}.get(name, name) for name in names]
        if node.op_type == "Gemm":
            node.input[:2] = node.input[1::-1]
        if node.op_type == "Slice":
            constants[node.input[3]].CopyFrom(numpy_helper.from_array(np.zeros(1, np.int64), node.input[3]))
        for attribute in node.attribute:
            if attribute.name in ("transB", "axis"):
                attribute.i = 0
    for tensor in graph.initializer:
        if tensor.data_type == tensor.FLOAT and len(tensor.dims) == 1:
            tensor.dims.append(1)
    graph.node.insert(0, helper.make_node("Transpose", ["x"], ["x_columns"]))
    graph.node.append(helper.make_node("Transpose", ["y_columns"], ["y"]))
    return model


def _emx(network, batch, by_columns, flags):
    """Its weights are constants, and its temporaries are on the stack."""
    from emx_onnx_cgen.compiler import Compiler, CompilerOptions

    model = onnx_model(network, batch)
    compiler = Compiler(CompilerOptions(large_temp_threshold_bytes=0, large_weight_threshold=0))
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "model.c").write_text(compiler.compile(_by_columns(model) if by_columns else model))
        Path(folder, "host.c").write_text(_EMX_HOST.format(batch=batch, inputs=network.inputs, outputs=network.outputs))
        return _of_rows(_library(folder, ["model.c", "host.c"], flags).rows, network.outputs)


def rival_calls(network, rows, flags=FLAGS):
    """The code of emx-onnx-cgen, in the layout that is faster on these rows.

    It gets -ffast-math too, without which its sums and its calls of the maths library are not vectorised.
    """
    flags += " -ffast-math -mno-recip"  # an approximate reciprocal would make NaN of a sigmoid's tail
    layouts = {by_columns: _emx(network, _EMX_BATCH, by_columns, flags) for by_columns in (False, True)}
    times = interleaved({key: per_row(call, rows[:1024], 0.001) for key, call in layouts.items()}, 15)
    calls = Built(layouts[min(times, key=lambda key: times[key].min())], _emx(network, 1, False, flags))
    exact = network.predict(rows[:1000].astype(float))
    assert all(np.abs(call(rows[:1000]) - exact).max() < 1e-3 * exact.std() for call in calls)
    return calls
