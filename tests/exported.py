"""Builds exported code into a program, and runs it on rows."""

import runpy
import shutil
import subprocess

import numpy as np
import pytest

from surrogate_net import export
from surrogate_net.codegen.runtime import has_feature
from surrogate_net.formats.loading import network_of

C_MAIN = """
#define _GNU_SOURCE 1
#include <fenv.h>
#include <stdio.h>
#include "model.h"
static REAL x[ROWS * net_inputs], y[2][ROWS * net_outputs];
int main(void) {
    size_t fallen = 0, row;
    if (!fread(x, sizeof x, 1, fopen("x", "rb"))) return 1;
#ifdef __GLIBC__
    if (TRAPS) feenableexcept(FE_INVALID | FE_DIVBYZERO | FE_OVERFLOW);
#endif
    net(0, x, y[0]);
    for (row = 0; row < ROWS; row++) fallen += net_point(x + row * net_inputs, y[1] + row * net_outputs);
    printf("%zu %zu", net_count(ROWS, x, y[0]), fallen);
    return !fwrite(y, sizeof y, 1, fopen("y", "wb"));
}
"""
FORTRAN_MAIN = """
program main
    use net_module
    implicit none
    real(BYTES), save :: x(INPUTS, ROWS), y(OUTPUTS, ROWS, 2)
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
STRICT = "-Wall -Wextra -Werror"
TUNED = f"-O3 -march=native {STRICT}"
FORTRAN = f"gfortran -std=f2008 {TUNED} -Wno-compare-reals"
C = "model.c main.c -lm"
BUILDS = {
    "gcc": f"gcc -std=c99 -pedantic {TUNED} {C}",
    "gcc, AVX2": f"gcc -O2 -march=haswell {STRICT} {C}",
    "gcc, portable": f"gcc -std=c99 -pedantic -O1 -DEDDYFOLD_PORTABLE {STRICT} {C}",
    "gcc, fast math": f"gcc -Ofast -march=native {C}",
    "gcc, sanitised": f"gcc -march=native -fsanitize=address,undefined -fno-sanitize-recover=all {C}",
    "g++": f"g++ -O1 {STRICT} -x c++ model.c main.c",
    "clang": f"clang -std=c99 -pedantic {TUNED} {C}",
    "clang, fast math": f"clang -Ofast {STRICT} {C}",
    "ARM": f"aarch64-linux-gnu-gcc -O2 -static {STRICT} {C}",
    "gfortran": f"{FORTRAN} model.f90 main.f90",
    "gfortran, fast math": "gfortran -Ofast -march=native model.f90 main.f90",
    "gfortran with C": f"gfortran {TUNED} model_c.c model.f90 main.f90",
    "OpenACC": "gfortran -fopenacc -foffload=disable -fcheck=bounds model.f90 main.f90",
}


def exported(model, build, x, folder, traps=False, stack_kilobytes=None):
    """(outputs, number of fall-backs) from the many-row call and from the one-point call, in the precision of x.

    `build` is "python" or in BUILDS. With `traps`, an invalid operation, overflow or division by zero is a failure.
    """
    shape = len(x), network_of(model).outputs
    if build == "python":
        names = runpy.run_path(str(export(model, folder / "model.py", "python", "net", x.dtype.name)[0]))
        y = np.empty((2, *shape), x.dtype)
        counts = [names["net_count"](x, y[0]), sum(map(names["net_point"], x, y[1], strict=True))]
        np.testing.assert_array_equal(names["net"](x), y[0])
        return list(zip(y, counts, strict=True))
    command, emulator = BUILDS[build].split(), ["qemu-aarch64"] if build == "ARM" else []
    for program in (command[0], *emulator):
        if not shutil.which(program):
            pytest.skip(f"needs {program}")
    if "AVX2" in build and not has_feature("avx2"):
        pytest.skip("needs AVX2")
    x.tofile(folder / "x")
    language, suffix, main = ("fortran", "f90", FORTRAN_MAIN) if command[0] == "gfortran" else ("c", "c", C_MAIN)
    if traps and language == "fortran":
        command.append("-ffpe-trap=invalid,zero,overflow")
    sizes = {"ROWS": len(x), "INPUTS": x.shape[1], "OUTPUTS": shape[1], "BYTES": x.itemsize, "TRAPS": int(traps)}
    for word, value in (sizes | {"REAL": {4: "float", 8: "double"}[x.itemsize]}).items():
        main = main.replace(word, str(value))
    (folder / f"main.{suffix}").write_text(main)
    export(model, folder / f"model.{suffix}", "fortran+c" if "model_c.c" in command else language, "net", x.dtype.name)
    limit = ["sh", "-c", f'ulimit -s {stack_kilobytes} && exec "$@"', "sh"] if stack_kilobytes else []
    for step in (command, [*limit, *emulator, "./a.out"]):
        done = subprocess.run(step, cwd=folder, capture_output=True, text=True, check=False)
        assert done.returncode == 0, done.stderr[:2000]
    return list(zip(np.fromfile(folder / "y", x.dtype).reshape(2, *shape), map(int, done.stdout.split()), strict=True))
