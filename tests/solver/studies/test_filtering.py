import numpy as np
import pytest

import solver
from solver.physics.equations import advective_flux
from solver.studies.filtering import coarse_flux, coarse_velocity, subgrid_dissipation

CHANNEL = {"boundaries__y": "wall", "grid__stretch__y": "tanh(1.5 * (2*s - 1))"}


@pytest.mark.parametrize("cells", [(6, 12, 18), (4, 8, 12), (5, 7, 10)])
def test_filtered_fluxes_give_exactly_the_change_of_the_filtered_velocity(flow, cells):
    fine, coarse = flow((12, 24, 36), fluid__viscosity=0, initial__noise=1), flow(cells).grid
    rates = fine.acceleration()
    for i in range(3):
        expected = 0
        for j in range(3):
            (flux,) = fine.stencils.evaluate([advective_flux(fine.stencils, i, j)], fine.state)
            flux = coarse_flux(flux, i, j, fine.grid, coarse)
            change = flux - np.roll(flux, 1, j) if i == j else np.roll(flux, -1, j) - flux
            expected -= change / coarse.spacing(j)
        found = coarse_velocity(fine.grid.view(rates[i]), i, fine.grid, coarse)
        np.testing.assert_allclose(found, expected, atol=1e-12)


@pytest.mark.parametrize("walls", [{}, CHANNEL])
def test_the_subgrid_dissipation_is_the_energy_that_the_filtered_flow_loses(case, walls):
    settings = {"fluid__viscosity": 0, "initial__noise": 1, "initial__noise_scale": 0.5, **walls}
    fine, coarse = (solver.Simulation(case(grid__cells=cells, **settings)) for cells in ([36, 40, 42], [12, 10, 14]))
    for _ in range(30):  # so that energy cascades
        fine.advance(0.01)
    energies, rates = [], []
    for _ in range(2):
        ((dissipation, _per_viscosity),) = subgrid_dissipation(fine, [coarse])
        energies.append(coarse.measure().kinetic_energy)
        rates.append(coarse.grid.mean(dissipation).item())
        fine.advance(0.001)
    assert np.mean(rates) == pytest.approx((energies[0] - energies[1]) / 0.001, rel=0.1)
