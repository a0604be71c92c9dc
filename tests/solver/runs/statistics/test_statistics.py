import numpy as np
import pytest
from scipy.signal import lfilter
from scipy.stats import t as student

import solver
from solver import Simulation
from solver.runs.march import March
from solver.runs.statistics.averages import Averages
from solver.runs.statistics.drift import bulk_drift
from solver.runs.statistics.headline import frequency
from solver.runs.statistics.sampling import sampling_error, series_error, time_mean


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


def relaxing(rng, shape, memory, order=1):
    """Noise through `order` first-order lags, whose times add up to `memory` steps."""
    values = rng.normal(size=(shape[0], shape[1] + 10 * memory))
    for _ in range(order):
        values = lfilter([1], [1, -np.exp(-order / memory)], values)
    return values[:, -shape[1] :]


def rms(values):
    return np.sqrt(np.mean(np.square(values)))


@pytest.mark.parametrize("order", [1, 2])
@pytest.mark.parametrize("correlation_times", [5, 15, 100])
def test_short_windows_give_the_scatter_and_honest_confidence_intervals(correlation_times, order):
    rng = np.random.default_rng(0)
    series, steps = relaxing(rng, (400, 1500), 1500 // correlation_times, order), rng.uniform(0.5, 1, 1500)
    means, (errors, freedom) = series @ steps / steps.sum(), np.array([series_error(one, steps) for one in series]).T
    assert rms(errors) == pytest.approx(rms(means), rel=0.25)
    assert 0.88 < np.mean(np.abs(means) < errors * student.ppf(0.975, freedom)) < 0.99


@pytest.mark.parametrize("periods", [5, 12, 50])
def test_an_oscillation_is_not_taken_for_slow_noise(periods):
    rng = np.random.default_rng(0)
    phases = 2 * np.pi * (periods + rng.uniform(size=(100, 1))) * np.linspace(0, 1, 2000) + rng.uniform(0, 7, (100, 1))
    means, errors = np.array([time_mean(one, np.ones(2000)) for one in np.sin(phases)]).T
    assert 0.7 < rms(errors) / rms(means) < 2


@pytest.mark.parametrize("memory", [20, 150])
def test_the_dissipation_at_a_fixed_power_is_uncertain_only_by_the_change_of_energy(memory):
    energies, steps = relaxing(np.random.default_rng(0), (200, 1000), memory, 2), np.full(1000, 0.3)
    means, errors = np.array([time_mean(5 - np.gradient(e, 0.3), steps, e) for e in energies]).T
    assert rms(errors) == pytest.approx(means.std(), rel=0.2)


def test_a_steady_value_has_no_error_and_a_single_one_has_none():
    assert time_mean(np.full(50, 0.3), np.linspace(1, 2, 50), np.ones(50)) == pytest.approx((0.3, 0))
    assert time_mean(np.array([0.3]), np.array([2.0])) == (0.3, None)
    assert time_mean(np.array([1.0, 3.0]), np.ones(2)).error == pytest.approx(1, rel=0.3)


def test_copies_of_a_point_add_no_knowledge():
    batches = relaxing(np.random.default_rng(0), (1, 30), 5).T
    one, copies = sampling_error(batches), sampling_error(batches * np.linspace(-2, 2, 9))
    np.testing.assert_allclose(copies.error, one.error * np.abs(np.linspace(-2, 2, 9)))
    assert copies.degrees_of_freedom == pytest.approx(one.degrees_of_freedom)


def slip_profiles(case, cells):
    keys = {"boundaries__y": "slip", "statistics": {"start": 0, "every": 1}}
    simulation = Simulation(case(grid__cells=cells, **keys))
    return simulation, Averages(simulation)


def test_slow_fluctuations_count_in_the_errors_of_means_and_stresses(case):
    simulation, averages = slip_profiles(case, [2, 200, 2])
    for u in relaxing(np.random.default_rng(0), (200, 300), 15, 2).T:
        simulation.set_velocity([u[:, None], 0, 0])
        averages.sample(0.1)
    found = averages.dataset()
    for name in ("u", "uu"):
        assert rms(found[f"{name}_error"].values) == pytest.approx(found[name].values.std(), rel=0.25)


def test_a_run_that_resumes_with_few_long_batches_keeps_their_length(case):
    simulation, averages = slip_profiles(case, [2, 200, 2])
    for _ in range(90):
        averages.sample(1.0)
    saved = {name: part.values for name, part in averages.parts().items()}
    assert saved["batch_weights"].tolist() == list(range(2, 91, 2))
    resumed = Averages(simulation)
    resumed.resume(saved | {name: saved[name][3::4] for name in ("batch_weights", "batch_totals")})
    for _ in range(30):
        resumed.sample(1.0)
    assert resumed.parts()["batch_weights"].values.tolist() == list(range(8, 121, 8))


@pytest.mark.parametrize(
    ("keys", "expected"),
    [
        ({"boundaries__y": "wall"}, 0.02),
        ({"boundaries__y": "wall", "initial__w": "1"}, 0),
        ({"boundaries__y": {"kind": "wall", "w": "1"}}, 0),
        ({"boundaries__y": "wall", "forcing__bulk_velocity": [1, 0, 1]}, 0),
        ({"boundaries__z": "wall"}, 0),
    ],
)
def test_a_bulk_velocity_is_chance_only_if_nothing_drives_it(case, keys, expected):
    assert bulk_drift(Simulation(case(**keys)), 2, -0.02) == expected
