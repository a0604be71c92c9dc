import tracemalloc

import numpy as np
import pytest

from solver.runs.march import March
from solver.runs.series import columns


def divergence(simulation):
    fields = simulation.fields()
    return sum((np.roll(fields[u], -1, i) - fields[u]) / simulation.grid.spacing(i) for i, u in enumerate("uvw"))


@pytest.mark.parametrize("precision", ["float64", "float32"])
@pytest.mark.parametrize(
    "cells", [(12, 10, 14), (17, 7, 5), (2, 2, 2), (33, 40, 1), (1, 9, 16), (600, 3, 4), (48, 50, 11)]
)
def test_divergence_stays_at_rounding_level(flow, cells, precision):
    simulation = flow(cells, "smagorinsky", precision=precision, initial__noise=1, time__steps=3, grid__size=[3, 5, 4])
    list(March(simulation))
    limit = 60 * np.finfo(precision).eps / min(map(simulation.grid.spacing, range(3)))
    assert np.abs(divergence(simulation)).max() < limit
    assert 0 < simulation.max_divergence() < limit


def test_inviscid_energy_changes_only_by_the_time_stepping_error(flow):
    losses = []
    for dt in (0.02, 0.01, 0.005):
        simulation = flow(fluid__viscosity=0, initial__noise=0.5, time__end=1, time__dt=dt, grid__size=[3, 5, 4])
        energy = columns(list(March(simulation)))["kinetic_energy"]
        losses.append(1 - energy[-1] / energy[0])
    assert 0 < losses[-1] < 1e-6
    np.testing.assert_allclose(np.divide(losses[:-1], losses[1:]), 8, rtol=0.02)


def test_the_reported_dissipation_is_the_loss_of_energy_and_momentum_is_kept(flow):
    simulation = flow(closure="smagorinsky", initial__noise=0.5, initial__w=1, time__end=0.2, time__dt=0.002)
    momentum = simulation.fields()["w"].mean()
    series = columns(list(March(simulation)))
    loss = series["kinetic_energy"][0] - series["kinetic_energy"][-1]
    assert np.trapezoid(series["dissipation"], series["time"]) == pytest.approx(loss, rel=1e-5)
    assert simulation.fields()["w"].mean() == pytest.approx(momentum, abs=1e-14)


def test_the_adaptive_step_counts_the_eddy_viscosity(flow, tmp_path):
    (closure := tmp_path / "thick.toml").write_text("viscosity = 50")
    simulation = flow(closure=closure, initial__noise=0.5, time__steps=200, time__safety=1)
    series = columns(list(March(simulation)))
    limit = 2.51 / (4 * 50 * sum(simulation.grid.spacing(axis) ** -2 for axis in range(3)))
    assert 0.95 * limit < series["dt"][-1] < limit
    assert np.all(np.diff(series["kinetic_energy"]) <= 1e-18)


@pytest.mark.parametrize("closure", ["smagorinsky", "network"])
def test_no_bit_depends_on_the_number_of_threads(flow, closure):
    runs = []
    for threads in (1, 2, 5):
        simulation = flow((70, 60, 13), closure, threads, initial__noise=0.1, time__steps=3)
        runs.append((list(March(simulation)), simulation.fields()))
    np.testing.assert_equal(runs[1], runs[0])
    np.testing.assert_equal(runs[2], runs[0])


def test_a_step_allocates_no_field(flow):
    simulation = flow((40, 40, 40), "network")
    tracemalloc.start()
    simulation.advance(0.01)
    simulation.measure()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < simulation.grid.field_bytes / 20
