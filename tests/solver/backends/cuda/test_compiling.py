import re

import pytest

import solver
from solver.backends.cuda import compiling, totals
from solver.case.files import shipped_names
from solver.runs.audit import random_nodes
from solver.runs.statistics.averages import Averages

pytestmark = pytest.mark.slow

ALWAYS = {"fill", "divergence", "correction", "momentum", "measures", "fold"}


@pytest.mark.parametrize("name", shipped_names("case"))
def test_every_kernel_of_a_shipped_case_compiles_for_an_h100(idle_gpu, name):
    simulation = solver.Simulation(solver.load_case(name, {"statistics.every": 1}), device=idle_gpu)
    simulation.time = simulation.case.time.end
    Averages(simulation).sample(1.0)
    simulation.stencils.evaluate([simulation.nu_t], simulation.state, random_nodes(simulation, 4, 0))
    case = simulation.case
    has_closure = case.closure.name != "none"
    others = {"closure": has_closure, "gather": has_closure, "scalar": case.scalars, "averages": case.statistics.start}
    assert idle_gpu.compiled > ALWAYS | {kernel for kernel, is_needed in others.items() if is_needed}


def test_float32_kernels_do_no_arithmetic_in_float64(idle_gpu, case, monkeypatch):
    """One constant left in float64 would take all that follows with it."""
    found = {}
    monkeypatch.setattr(idle_gpu, "compile", lambda *kernel: found.setdefault(kernel[0].__name__, kernel))
    solver.Simulation(case(precision="float32", closure__name="wale"), device=idle_gpu)
    ptx = compiling.to_ptx(*found["closure"], (9, 0))
    assert ".target sm_90" in ptx
    assert re.search(r"fma\.rn\.f32", ptx)
    assert ".f64" not in ptx


def test_a_kernel_compiles_once_for_each_signature(monkeypatch, tmp_path):
    monkeypatch.setenv("EDDYFOLD_CACHE", str(tmp_path))
    single, double = ((f"{kind}*", "float64*", *["int64"] * 4) for kind in ("float32", "float64"))
    paths = [compiling.compiled(totals.fold, signature, (9, 0)) for signature in (single, double)]
    monkeypatch.delattr(compiling, "to_ptx")
    assert compiling.compiled(totals.fold, single, (9, 0)) == paths[0] != paths[1]
