import numpy as np
import pytest

import solver
from solver import Simulation
from solver.runs.march import March
from solver.statistics.averages import Averages
from solver.statistics.headline import frequency, time_mean


@pytest.mark.parametrize(("walls", "axes"), [("y", (0, 2)), ("xy", (2,)), ("xyz", ())])
def test_averages_equal_those_of_the_fields(case, walls, axes):
    keys = {"boundaries": dict.fromkeys(walls, "wall"), "statistics": {"start": 0, "every": 1}}
    simulation = Simulation(case(**keys, initial__noise=1, initial__u="y", closure__name="smagorinsky"))
    averages, grid, samples, weights = Averages(simulation), simulation.grid, [], []
    for row in March(simulation):
        averages.sample(row["dt"])
        w = [grid.view(simulation.velocity[2], grid.step(step)).copy() for step in (None, 2)]
        fields = simulation.fields()
        stress = -2 * fields["nu_t"] * (w[1] - w[0]) / grid.spacing(2)
        samples.append([*w, w[0] ** 2 + w[1] ** 2, fields["p"], stress])
        weights.append(row["dt"])
    lower, upper, squares, p, stress = (a.mean(axes) for a in np.average(samples, axis=0, weights=weights))
    found = averages.dataset()
    np.testing.assert_allclose(found.w.T, (lower + upper) / 2, atol=1e-13)
    np.testing.assert_allclose(found.ww.T, (squares - lower**2 - upper**2) / 2, atol=1e-13)
    np.testing.assert_allclose(found.p.T, p, atol=1e-12)
    np.testing.assert_allclose(found.ww_model.T, stress, atol=1e-13)


def test_a_line_spectrum_and_a_probe_see_a_known_wave(case):
    keys = {"statistics": {"start": 0, "every": 1, "probes": [[0.3, 0.73, 3.99]]}, "boundaries__y": "slip"}
    result = solver.run(case(**keys, grid__cells=[6, 8, 64], initial__u="y + 2*sin(pi*z)", time__dt=1e-9))
    line = result.statistics.spectrum_z.sel(component="u").isel(y=3)
    np.testing.assert_allclose(line * np.pi / 2, 2 * np.isclose(line.k_z, np.pi), atol=1e-6)
    assert result.series["probe_0_u"][0] == pytest.approx(0.73 + 2 * np.sin(3.99 * np.pi), abs=1e-3)


def test_the_sampling_error_matches_the_scatter_of_correlated_series():
    rng = np.random.default_rng(0)
    found = [time_mean(np.convolve(rng.normal(size=4000), np.ones(40), "valid"), np.ones(3961)) for _ in range(300)]
    means, errors = np.array(found).T
    assert np.sqrt(np.mean(errors**2)) == pytest.approx(means.std(), rel=0.12)


def test_the_frequency_of_a_noisy_signal_and_none_for_a_steady_one():
    rng = np.random.default_rng(0)
    time = np.cumsum(rng.uniform(0.01, 0.03, 5000))
    lift = 0.4 + np.sin(2 * np.pi * 0.137 * time) + 0.4 * np.sin(2 * np.pi * 0.411 * time) + rng.normal(0, 0.5, 5000)
    assert frequency(time, lift).value == pytest.approx(0.137, rel=0.003)
    assert frequency(time, 1e-6 * lift) is None


@pytest.mark.parametrize("samples", [8, 16, 100, 333])
def test_the_error_of_a_profile_is_that_of_independent_samples(case, samples):
    simulation = solver.Simulation(
        case(grid__cells=[2, 200, 2], boundaries__y="slip", statistics={"start": 0, "every": 1})
    )
    averages, rng = Averages(simulation), np.random.default_rng(0)
    for _ in range(samples):
        simulation.set_velocity([rng.normal(3, 2, (200, 1)), 0, 0])
        averages.sample(0.1)
    assert np.sqrt(np.mean(averages.dataset()["u_error"] ** 2)) == pytest.approx(2 / samples**0.5, rel=0.06)
