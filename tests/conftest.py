import gc
import runpy
import textwrap
from pathlib import Path

import numpy as np
import pytest

import solver
import surrogate_net
from solver.case.case import Case, overridden
from solver.cli import main
from solver.grid.stencil import Stencils
from solver.physics.closures.quantities import quantities
from solver.physics.fields import FIELDS
from solver.runs.devices import open_device

pytest_plugins = ["pytester", "solver.testing"]
gc.set_threshold(100_000)  # hundreds of compiled kernels make each collection slow


def pytest_sessionfinish():
    gc.freeze()  # pytest and Python would each collect several times on their way out


def pytest_collection_modifyitems(items):
    """The longest files first, so that the workers end together."""
    long = {"test_runs", "test_promises", "test_tutorials", "test_export", "test_simplify", "test_training"}
    items.sort(key=lambda item: item.path.stem not in long)


@pytest.fixture(scope="session", autouse=True)
def _own_surrogates(tmp_path_factory):
    """No test finds a surrogate that an earlier run fitted. Compiled kernels are still shared."""
    folder = tmp_path_factory.mktemp("surrogates")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("solver.runs.surrogates.cache_folder", lambda: folder)
        yield


@pytest.fixture
def command(capsys, tmp_path, monkeypatch):
    """Run the command line in an empty folder, and give its exit status and all that it printed."""
    monkeypatch.chdir(tmp_path)

    def run(*arguments):
        with pytest.raises(SystemExit) as ending:
            main([str(argument) for argument in arguments])
        printed = capsys.readouterr()
        return ending.value.code, printed.out + printed.err

    return run


@pytest.fixture(scope="session")
def flow():
    """Make a simulation: by default Taylor–Green with no closure, on a grid that is no cube."""

    def make(cells=(12, 10, 14), closure="none", threads=None, **settings):
        settings = {key.replace("__", "."): value for key, value in settings.items()}
        defaults = {"grid.cells": list(cells), "closure.precision": None}
        return solver.Simulation(solver.load_case("taylor_green", defaults | settings, closure=closure), threads)

    return make


@pytest.fixture(scope="session")
def samples():
    return np.random.default_rng(0).uniform([-1, 0, -2], [1, 3, 0], (8000, 3))


@pytest.fixture(scope="session")
def trained(samples):
    """A 3-5-2-1 sigmoid network on a smooth target."""
    a, b, c = samples.T
    target = 0.5 + 0.2 * np.sin(a + 0.3 * b) + 0.1 * c * a
    return surrogate_net.train(surrogate_net.Network.random([3, 5, 2, 1]), samples, target[:, None], steps=3000)


@pytest.fixture(scope="session")
def case():
    """Make a case from a few settings: by default fluid at rest in a periodic box that is no cube."""

    def make(**settings):
        base = {"grid.cells": [12, 10, 14], "grid.size": [3, 2, 4], "fluid.viscosity": 0.01, "time.steps": 3}
        return Case.parse(overridden({"name": "test"}, base | {k.replace("__", "."): v for k, v in settings.items()}))

    return make


@pytest.fixture(scope="session")
def backend():
    """Make a back end with a flow's fields, or with others, and no flow."""

    def make(grid, device="cpu", threads=1, specs=FIELDS, faces=()):
        return open_device(device).backend(Stencils(grid, 0), specs, dict(faces), threads)

    return make


@pytest.fixture(scope="session")
def wide_advection():
    return runpy.run_path(str(Path(__file__).with_name("wide_stencil.py")))["advection_with_hyperviscosity"]


@pytest.fixture
def closure_file(tmp_path):
    """Write a closure file from its text, with any network beside it as model.json."""

    def write(text, network=None, name="own.toml"):
        if network:
            network.save(tmp_path / "model.json")
        (tmp_path / name).write_text('network = "model.json"\n' * bool(network) + textwrap.dedent(text))
        return str(tmp_path / name)

    return write


@pytest.fixture(scope="session")
def gradient():
    """g[x, y, z, i, j] = ∂u_i/∂x_j, as closures see it."""

    def of(simulation):
        named = quantities(simulation.stencils)
        values = simulation.stencils.evaluate([named[f"d{u}d{x}"] for u in "uvw" for x in "xyz"], simulation.state)
        return np.stack(values, axis=-1).reshape(*simulation.grid.cells, 3, 3)

    return of
