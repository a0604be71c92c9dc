"""What a closure file offers to an imported network: scales, limits, smoothing, ranges and a fitted surrogate."""

import numpy as np
import pytest
from scipy.ndimage import convolve1d

import solver
import surrogate_net
from solver import RunError, Simulation
from solver.runs import surrogates
from solver.runs.audit import audit
from surrogate_net import Network

ROUGH = {"initial__noise": 0.3, "initial__u": 1, "closure__mode": "exact"}
NETWORK = Network.random([2, 16, 16, 1], "tanh", "sigmoid", seed=1)
BODY = """
    outputs = ["c"]
    viscosity = "0.05 * c * delta**2 * strain"
    inputs = { speed = "u", rate = "strain / (1 + strain)" }
"""


@pytest.fixture
def dimensional(tmp_path, closure_file):
    """Bare weights, trained on speeds of 20 ± 8."""
    arrays = {f"{k}{n}": a for n, layer in enumerate(NETWORK.layers) for k, a in zip("Wb", layer, strict=False)}
    np.savez(tmp_path / "net.npz", mean=[20, 0.5], **arrays)
    load = 'load = { activations = "tanh,sigmoid", input_mean = "mean", input_std = [8, 0.5] }'
    return lambda more="": closure_file(f'network = "net.npz"\n{load}\n{more}\n{BODY}')


def test_scales_give_the_flow_of_the_same_case_in_the_closures_units(case, closure_file):
    text = """
        viscosity = "1e-3 * strain * (1 + wall_distance + y + dx + delta + u**2 + 100 * nu + 0.1 * y_plus)"
        stress = { xy = "1e-3 * v * w", gg = 0.05, t2 = 1e-4 }
    """
    walls = {"boundaries__y_low": "wall", "time__steps": 2}
    unit = {"boundaries__y_high": {"kind": "wall", "u": 1}, "initial__noise": 0.3, "time__dt": 1e-3}
    small = solver.run(
        case(closure__name=closure_file(f"scales = {{ length = 2, velocity = 8 }}{text}"), **walls, **unit)
    )
    same = {"boundaries__y_high": {"kind": "wall", "u": 8}, "initial__noise": 2.4, "time__dt": 1e-3 / 4}
    large = solver.run(
        case(closure__name=closure_file(text), grid__size=[6, 4, 8], fluid__viscosity=0.16, **walls, **same)
    )
    for name, factor in {"u": 8, "nu_t": 16, "tau_xy": 64, "tau_zz": 64}.items():
        np.testing.assert_allclose(factor * small.fields[name], large.fields[name], rtol=1e-9, atol=1e-12)


@pytest.mark.parametrize(("asks", "floor"), [("false", 0), ("true", -0.01)])
def test_a_negative_viscosity_is_held_at_zero_or_if_asked_at_minus_nu(case, closure_file, gradient, asks, floor):
    simulation = Simulation(
        case(closure__name=closure_file(f'viscosity = "0.02 * dudy"\nbackscatter = {asks}'), **ROUGH)
    )
    wanted = 0.02 * gradient(simulation)[..., 0, 1]
    assert wanted.min() < -0.01
    np.testing.assert_allclose(simulation.fields()["nu_t"], np.maximum(wanted, floor), atol=1e-15)


def test_smoothing_filters_the_networks_output(case, closure_file):
    keys = {"boundaries__y": "wall", **ROUGH}
    plain = solver.dump(solver.run(case(closure__name=closure_file(BODY, NETWORK), time__steps=0, **keys)))
    smooth = Simulation(case(closure__name=closure_file(f"smoothing = true{BODY}", NETWORK), **keys))
    c = plain["c"].reshape(14, 10, 12)
    for axis, mode in enumerate(("wrap", "nearest", "wrap")):
        c = convolve1d(c, [0.25, 0.5, 0.25], axis, mode=mode)
    np.testing.assert_allclose(smooth.fields()["nu_t"].T.ravel(), plain["nu_t"] / plain["c"] * c.ravel(), rtol=1e-12)
    assert audit(smooth) < 1e-13


@pytest.mark.slow
def test_wrong_units_stop_the_run_with_the_cause_unless_the_case_allows_them(case, dimensional, caplog):
    keys = ROUGH | {"initial__u": 100}
    with pytest.raises(RunError, match=r"100% of the cells .* 'speed', which is typically 100 .* -4 to 44.*scales"):
        solver.run(case(closure__name=dimensional(), **keys), "surrogate")
    allowed = solver.run(case(closure__name=dimensional(), closure__allow_extrapolation=True, **keys))
    assert allowed.summary["extrapolation"]["median_reach"]["speed"] == pytest.approx(80 / 24, rel=0.01)
    assert caplog.text.count("far outside") == 1
    scaled = solver.run(case(closure__name=dimensional("scales.velocity = 0.2"), **keys))
    assert scaled.summary["extrapolation"]["outside"] == 0


def test_ranges_in_the_file_replace_those_of_the_scaling(case, dimensional):
    found = solver.run(case(closure__name=dimensional("ranges.speed = [-5, 1]"), **ROUGH)).summary["extrapolation"]
    assert (0.4 < found["outside"] < 0.6, found["far_outside"]) == (True, 0)


def test_the_ranges_of_a_scaling_survive_naming_more_scaling_and_saving(tmp_path):
    scaled = surrogate_net.load(NETWORK, input_mean=[20, 1], input_std=[8, -2], inputs=["a", "b"])
    surrogate_net.load(scaled, input_mean=[1, 0], output_std=3).save(tmp_path / "net.json")
    np.testing.assert_allclose(surrogate_net.load(tmp_path / "net.json").input_ranges, [[-3, 45], [-5, 7]])
    assert surrogate_net.load(NETWORK, output_std=3).input_ranges is None


@pytest.mark.slow
def test_a_surrogate_is_fitted_on_first_use_and_then_comes_from_the_cache(case, closure_file, tmp_path, monkeypatch):
    fits, fit = [], surrogates.fit_surrogate
    monkeypatch.setattr(surrogates, "cache_folder", lambda: tmp_path)
    monkeypatch.setattr(
        surrogates, "fit_surrogate", lambda *given, **keys: fits.append(1) or fit(*given, method="table", **keys)
    )
    own = case(closure__name=closure_file(BODY, NETWORK), initial__noise=0.3, initial__u=1)
    first, second = solver.run(own), solver.run(own, settings={"name": "other", "output.report": False})
    assert 1e-6 < first.summary["audit_error"] < 0.01
    assert (len(fits), solver.diff(first, second, 0).passed) == (1, True)
    next(tmp_path.glob("surrogates/*.json")).write_text("{")
    assert solver.diff(first, solver.run(own), 0).passed
    solver.run(own, settings={"initial.u": 2})
    assert len(fits) == 3
