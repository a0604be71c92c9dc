"""Exported C and Fortran as contenders, built with -O3 -march=native."""

import ctypes
import subprocess
import tempfile
from pathlib import Path

import numpy as np

import surrogate_net
from surrogate_net.formats.loading import network_of

_WRAPPER = """
subroutine wrapper(n, x, y) bind(c, name="model")
    use, intrinsic :: iso_c_binding
    use model_module
    integer(c_size_t), value :: n
    real(c_float) :: x(*), y(*)
    call model(int(n), x, y)
end subroutine
"""


def built(model, language):
    """A function of float32 rows."""
    with tempfile.TemporaryDirectory() as folder:
        source = Path(folder, "model.c" if language == "c" else "model.f90")
        surrogate_net.export(model, source, language, "model", "float32")
        if language == "fortran":
            source.write_text(source.read_text() + _WRAPPER)
        compiler = "gcc" if language == "c" else "gfortran"
        flags = ["-O3", "-march=native", "-shared", "-fPIC"]
        subprocess.run([compiler, *flags, source, "-o", "model.so", "-lm"], cwd=folder, check=True)
        function = ctypes.CDLL(str(Path(folder, "model.so"))).model
    function.argtypes = [ctypes.c_size_t, ctypes.c_void_p, ctypes.c_void_p]

    def call(x):
        y = np.empty((len(x), network_of(model).outputs), np.float32)
        function(len(x), x.ctypes.data, y.ctypes.data)
        return y

    return call
