"""Exported graphs, tables and integer surrogates give what NumPy gives."""

import ctypes
import platform
import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest

import surrogate_net
from surrogate_net import GraphBuilder, Network
from surrogate_net.core.guard import Guard
from tests.exported import BUILDS, STRICT, exported
from tests.random_graphs import guarded_by_numpy, integer_surrogate, random_graph
from tests.random_pieces import LAYOUTS, piecewise_surrogate

pytestmark = pytest.mark.slow


@pytest.mark.parametrize("build", ["gcc", "gfortran"])
@pytest.mark.parametrize("seed", range(3))
def test_a_random_graph_agrees_with_numpy(tmp_path, build, seed):
    graph = random_graph(seed)
    x = np.random.default_rng(seed).normal(size=(150, graph.inputs))
    for y, _ in exported(graph, build, x, tmp_path):
        np.testing.assert_allclose(y, graph.predict(x), atol=1e-11)


@pytest.mark.parametrize("precision", ["float32", "float64"])
@pytest.mark.parametrize("build", [*BUILDS, "python"])
def test_integer_layers_fall_back_out_of_their_range(tmp_path, build, precision):
    surrogate = integer_surrogate(0)
    x = np.random.default_rng(0).normal(size=(709, 11)).astype(precision)
    x[5, 3], x[9, 10], x[11, 0], x[700, 1] = np.nan, np.inf, -1e30, -np.inf
    expected, count = guarded_by_numpy(surrogate, x)
    for y, fallen in exported(surrogate, build, x, tmp_path):
        assert fallen == count
        assert_same_levels(y, expected)


@pytest.mark.parametrize("build", ["gcc", "gcc, fast math", "gfortran, fast math"])
def test_integer_layers_alone_may_do_the_work_of_the_guard(tmp_path, build):
    surrogate, box = integer_surrogate(0), Guard(np.full(11, -9.0), np.full(11, 9.0), np.ones(1, bool))
    surrogate = replace(surrogate, approximation=replace(surrogate.approximation, guard=box))
    assert not surrogate.approximation.needs_guard
    x = np.random.default_rng(0).normal(size=(300, 11))
    x[5, 3], x[9, 10], x[11, 0] = np.nan, np.inf, -10
    expected, count = guarded_by_numpy(surrogate, x)
    for y, fallen in exported(surrogate, build, x, tmp_path):
        assert fallen == count
        assert_same_levels(y, expected)


def assert_same_levels(y, expected):
    """In float32, a value that lies nearly between two levels may be rounded to the other."""
    if y.dtype == np.float64:
        np.testing.assert_allclose(y, expected, atol=1e-9)
    else:
        np.testing.assert_allclose(y, expected, atol=0.1)
        assert np.isclose(y, expected, atol=1e-4, equal_nan=True).mean() > 0.97


@pytest.mark.parametrize("build", ["gcc", "gfortran", "gfortran with C"])
def test_512_inputs_and_hundreds_of_outputs_fit_a_small_stack(tmp_path, build):
    graph = random_graph(0, inputs=512, outputs=300)
    x = np.random.default_rng(0).normal(size=(70, 512))
    for y, _ in exported(graph, build, x, tmp_path, stack_kilobytes=128):
        np.testing.assert_allclose(y, graph.predict(x), atol=1e-11)


@pytest.mark.parametrize("build", ["gcc", "gfortran"])
def test_one_point_of_a_very_wide_layer_fits_a_small_stack(tmp_path, build):
    network = Network.random([2, 16_500, 1], "tanh", "identity")
    x = np.random.default_rng(0).normal(size=(20, 2))
    for y, _ in exported(network, build, x, tmp_path, stack_kilobytes=128):
        np.testing.assert_allclose(y, network.predict(x), atol=1e-10)


@pytest.mark.parametrize("build", ["gcc", "gcc, portable", "clang", "ARM", "gfortran"])
def test_wide_layers_after_a_relu_keep_their_values_and_nan(tmp_path, build):
    network = Network.random([3, 41, 75, 64, 2], "relu", "identity")
    x = np.random.default_rng(0).normal(size=(50, 3)).astype(np.float32)
    x[7, 1] = np.nan
    for y, _ in exported(network, build, x, tmp_path):
        np.testing.assert_allclose(y, network.predict(x.astype(float)), atol=1e-5)


def test_threads_share_no_work_array(tmp_path):
    if not shutil.which("gfortran"):
        pytest.skip("needs gfortran")
    surrogate = integer_surrogate(0)
    surrogate_net.export(surrogate, tmp_path / "a.c", "c", "in_c")
    surrogate_net.export(surrogate, tmp_path / "b.f90", "fortran", "net")
    subprocess.run(["gfortran", "-O1", "-shared", "-fPIC", "a.c", "b.f90", "-o", "both.so"], cwd=tmp_path, check=True)
    library, tables = ctypes.CDLL(tmp_path / "both.so"), np.random.default_rng(0).normal(size=(4, 50_000, 11))

    def both(x):
        y = np.zeros((2, len(x), 3))
        library.in_c(ctypes.c_size_t(len(x)), x.ctypes, y[0].ctypes)
        library["__net_module_MOD_net"](ctypes.byref(ctypes.c_int(len(x))), x.ctypes, y[1].ctypes, None)
        return y

    with ThreadPoolExecutor(4) as pool:
        for x, y in zip(tables, pool.map(both, tables), strict=True):
            np.testing.assert_allclose(y, [guarded_by_numpy(surrogate, x)[0]] * 2, atol=1e-9)


@pytest.mark.parametrize("build", ["gcc", "gfortran", "clang"])
def test_logarithms_powers_and_sines_raise_no_trap_in_the_lanes_past_a_layer(tmp_path, build):
    rng, builder = np.random.default_rng(0), GraphBuilder(5)
    tensor = builder.elementwise("log(x) + x**0.3/c", x=builder.inputs, c=rng.uniform(1, 2, 5))
    tensor = builder.dense(tensor, rng.normal(size=(13, 5)), rng.normal(size=13), "2 + sin(s)")
    tensor = builder.dense(tensor, rng.uniform(size=(11, 13)), rng.uniform(size=11), "log(s) + 1/s")
    graph = surrogate_net.load(builder.graph(builder.dense(tensor, rng.normal(size=(3, 11)))))
    x = rng.uniform(0.1, 9, (75, 5)).astype(np.float32)
    for y, _ in exported(graph, build, x, tmp_path, traps=True):
        np.testing.assert_allclose(y, graph.predict(x.astype(float)), atol=1e-4)


@pytest.mark.parametrize(
    ("layout", "build", "precision"),
    [
        *((layout, "gcc, sanitised", "float32") for layout in LAYOUTS),
        *(("blocks and slabs", build, "float32") for build in BUILDS if "math" in build or build in ("ARM", "g++")),
        *(("an even grid", build, "float64") for build in ("gcc", "gcc, portable", "clang", "gfortran")),
        ("many outputs", "gfortran", "float32"),
    ],
)
def test_a_table_falls_back_at_any_input_that_it_does_not_trust(tmp_path, layout, build, precision):
    surrogate = piecewise_surrogate(layout)
    x = np.random.default_rng(0).uniform(-1.1, 1.3, (700, surrogate.network.inputs)).astype(precision)
    x[5, 0], x[9, -1], x[11, 0], x[699, -1] = np.nan, np.inf, -1e30, np.nan
    expected, count = guarded_by_numpy(surrogate, x)
    for y, fallen in exported(surrogate, build, x, tmp_path):
        assert fallen == count
        np.testing.assert_allclose(y, expected, atol=1e-4)


@pytest.mark.parametrize("processor", ["icelake-server", "alderlake"])
@pytest.mark.parametrize(("compiler", "precision"), [("gcc", "float32"), ("g++", "float64"), ("clang", "float32")])
def test_the_code_for_avx512_and_vnni_compiles_without_warnings(tmp_path, processor, compiler, precision):
    if platform.machine() != "x86_64" or not shutil.which(compiler):
        pytest.skip(f"needs {compiler} for x86")
    for name, model in {"table": piecewise_surrogate("blocks and slabs"), "layers": integer_surrogate(0)}.items():
        surrogate_net.export(model, tmp_path / f"{name}.c", "c", name, precision)
    command = f"{compiler} -O3 -march={processor} {STRICT} -S table.c layers.c"
    done = subprocess.run(command.split(), cwd=tmp_path, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr[:2000]
    assert "vpdpwssd" in (tmp_path / "layers.s").read_text()
