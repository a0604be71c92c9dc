"""Exported closures are compiled, and must give what the solver gives on the same flow."""

import re
import runpy
import shutil
import subprocess

import numpy as np
import pytest

import solver
from solver import InputError
from solver.physics.closures.point import GRADIENT
from surrogate_net import Network
from tests.random_graphs import integer_surrogate, random_graph

pytestmark = pytest.mark.slow

CHANNEL = {"boundaries__y": "wall", "grid__stretch__y": "tanh(1.5 * (2*s - 1))", "initial__noise": 1}
FLAGS = "-O3 -march=native -Wall -Wextra -Werror"
FORTRAN = f"gfortran -std=f2008 {FLAGS} -Wno-compare-reals -ffpe-trap=invalid,zero,overflow"
GRID_LOOP = """
program main
    use nut_module
    use nut_exact_module
    implicit none
    real(8) :: g(9, 12, 10, 14), dy(10), x(13, 12), found(12, 10, 14, 2)
    integer :: i, j, k
    open(1, file="in", access="stream"); open(2, file="out", access="stream")
    read(1) g, dy
    do k = 1, 14
        do j = 1, 10
            do i = 1, 12
                x(:, i) = [g(:, i, j, k), 3d0/12, dy(j), 4d0/14, 0.01d0]
                call nut_exact_point(x(:, i), found(i:i, j, k, 2))
            end do
            call nut(12, x, found(:, j, k, 1))
        end do
    end do
    write(2) found
end program
"""
EVERYTHING = """
    outputs = ["a", "b"]
    scales = { length = 0.5, velocity = 3 }
    backscatter = true
    viscosity = "a * delta**2 * strain * (1 - exp(-y_plus / 26))"
    inputs = { first = "strain1 / (1 + strain)", place = "y", speed = "w" }
    stress = { e13 = "b * dx**2 * omega1 * omega3", t2 = "a * delta**2" }
"""
needs_compilers = pytest.mark.skipif(not shutil.which("gfortran") or not shutil.which("gcc"), reason="no compilers")


def shell(command, folder):
    return subprocess.run(command, shell=True, cwd=folder, capture_output=True, text=True, check=False)


@needs_compilers
def test_a_fortran_grid_loop_gives_the_solvers_viscosity(command, case, gradient, tmp_path):
    fast, exact = (
        solver.Simulation(case(closure={"name": "network", "mode": m}, **CHANNEL)) for m in ("surrogate", "exact")
    )
    assert command("export", "network", "--to", "fortran", "--name", "nut", "-o", "nut.f90")[0] == 0
    (tmp_path / "main.f90").write_text(GRID_LOOP)
    np.append(gradient(exact).transpose(2, 1, 0, 3, 4), exact.grid.widths(1)).tofile(tmp_path / "in")
    done = shell(f"{FORTRAN} nut.f90 nut_exact.f90 main.f90 && ./a.out", tmp_path)
    assert done.returncode == 0, done.stderr
    expected = np.array([simulation.fields()["nu_t"].T for simulation in (fast, exact)])
    assert np.abs(expected[0] - expected[1]).max() > 1e-5 * expected.max()
    np.testing.assert_allclose(np.fromfile(tmp_path / "out"), expected.ravel(), rtol=0, atol=1e-13 * expected.max())


def test_a_stress_closure_with_scales_and_walls_gives_the_solvers_results(case, closure_file, tmp_path):
    file = closure_file(EVERYTHING, Network.random([3, 5, 2], "tanh", "identity"))
    result = solver.run(case(closure={"name": file, "mode": "exact"}, time__steps=0, **CHANNEL))
    source, table = solver.export(file, tmp_path / "own.py", "python", "own", exact=True)
    names = table.read_text().splitlines()[1].split(",")
    assert names[:-7] == [*GRADIENT.values(), "dx", "dy", "dz", "nu", "wall_distance", "u", "v", "w", "y"]
    columns = solver.dump(result, names[:-7])
    found = runpy.run_path(source)["own"](np.column_stack([columns[name] for name in names[:-7]]))
    np.testing.assert_allclose(found.T, [result.fields[name].to_numpy().ravel() for name in names[-7:]], atol=1e-12)
    assert found[:, 0].min() == -0.01


@needs_compilers
@pytest.mark.parametrize("to", ["c", "fortran"])
@pytest.mark.parametrize(("closure", "precision"), [("network", "float32"), ("sigma", "float64"), (None, "float64")])
def test_the_check_program_passes_its_vectors_and_fails_others(closure_file, tmp_path, to, closure, precision):
    name = closure or closure_file(EVERYTHING, Network.random([3, 5, 2], "tanh", "identity"))
    files = solver.export(name, tmp_path / ("a.c" if to == "c" else "a.f90"), to, "les", precision, exact=not closure)
    compiler = f"gcc -std=c99 -pedantic {FLAGS}" if to == "c" else FORTRAN
    sources = " ".join(path.name for path in files if path.suffix in (".c", ".f90"))
    done = shell(f"{compiler} {sources} -lm && ./a.out a_check.csv", tmp_path)
    assert (done.returncode, done.stdout.count(": 0 of ")) == (0, 1 + (closure == "network")), done.stderr + done.stdout
    (tmp_path / "wrong.csv").write_text(re.sub(r",[^,]*\n$", ",9\n", (tmp_path / "a_check.csv").read_text()))
    assert shell("./a.out wrong.csv", tmp_path).returncode == 1


@needs_compilers
@pytest.mark.parametrize("to", ["c", "fortran", "fortran+c"])
@pytest.mark.parametrize("make", [random_graph, integer_surrogate])
def test_graphs_and_integer_layers_pass_their_check_program(closure_file, tmp_path, to, make):
    file, is_exact = closure_file(EVERYTHING, make(1, 3, 2)), make is random_graph
    files = solver.export(file, tmp_path / ("a.c" if to == "c" else "a.f90"), to, "les", exact=is_exact)
    compiler = {"c": f"gcc -std=c99 -pedantic {FLAGS}", "fortran": FORTRAN, "fortran+c": f"gfortran {FLAGS}"}[to]
    sources = " ".join(path.name for path in files if path.suffix in (".c", ".f90"))
    done = shell(f"{compiler} {sources} -lm && ./a.out a_check.csv", tmp_path)
    assert (done.returncode, done.stdout.count(": 0 of ")) == (0, 2 - is_exact), done.stderr + done.stdout


def test_the_openfoam_library_transposes_the_gradient(command, tmp_path):
    assert command("export", "network", "--to", "openfoam", "--name", "learned", "-o", "library")[0] == 0
    assert "gradU[cell].yx();  // dudy" in (tmp_path / "library/model.C").read_text()
    listed = re.findall(r"(?m)^\w+\.C$", (tmp_path / "library/Make/files").read_text())
    assert sorted(listed) == sorted(path.name for path in tmp_path.glob("library/*.C"))


def test_the_openfoam_model_adds_its_stress_with_and_without_a_density(tmp_path):
    solver.export("mixed", tmp_path / "library", "openfoam", "mixed")
    overrides = re.findall(
        r"divDevRhoReff\(([^)]*)\) \+ .*linearInterpolate\(([^)]*)\)", (tmp_path / "library/model.C").read_text()
    )
    assert overrides == [("U", "tau_"), ("rho, U", "rho*tau_")]
    assert "mag(distance[cell]);  // wall_distance" in (tmp_path / "library/model.C").read_text()


def test_what_cannot_be_exported_is_refused_and_costs_no_file(closure_file, tmp_path):
    network = Network.random([3, 5, 2])
    (tmp_path / "a_check.csv").write_text("mine")
    for closure, to, cause in [
        ("wale", "c", "would replace another file"),
        ("none", "c", "is a constant"),
        ("dynamic", "openfoam", "cannot go to OpenFOAM"),
        (closure_file(EVERYTHING, network), "c", "add --case CASE"),
        (closure_file(f"smoothing = true{EVERYTHING}", network, "smooth.toml"), "c", "neighbouring cells"),
    ]:
        with pytest.raises(InputError, match=cause):
            solver.export(closure, tmp_path / "a.c", to, "les")
    assert ((tmp_path / "a_check.csv").read_text(), (tmp_path / "a.c").exists()) == ("mine", False)
