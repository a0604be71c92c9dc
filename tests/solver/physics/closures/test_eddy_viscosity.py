import numpy as np
import pytest

from solver import InputError, RunError
from solver.physics.closures.definition import load_closure
from solver.physics.closures.quantities import quantities
from solver.runs.audit import audit, viscosity_error
from solver.runs.march import March
from surrogate_net import Network

ROUGH = {"initial__noise": 0.3, "grid__size": [3, 5, 4]}


def gradient(simulation):
    """g[..., i, j] = ∂u_i/∂x_j at the centres, written apart from the solver's stencils."""
    fields, h = simulation.fields(), simulation.grid.spacing
    g = np.empty((*simulation.grid.cells, 3, 3))
    for i, u in enumerate(fields[name].astype(float) for name in "uvw"):
        centred = (u + np.roll(u, -1, i)) / 2
        for j in range(3):
            g[..., i, j] = (np.roll(centred, -1, j) - np.roll(centred, 1, j)) / (2 * h(j))
        g[..., i, i] = (np.roll(u, -1, i) - u) / h(i)
    return g


def test_each_quantity_follows_its_definition(flow):
    simulation = flow(**ROUGH)
    g = gradient(simulation)
    s, r = (g + g.swapaxes(-1, -2)) / 2, (g - g.swapaxes(-1, -2)) / 2
    w = -2 * np.stack([r[..., 1, 2], r[..., 2, 0], r[..., 0, 1]], axis=-1)
    v = simulation.fields()["v"]
    expected = {
        "dudy": g[..., 0, 1],
        "dwdx": g[..., 2, 0],
        "syz": s[..., 1, 2],
        "omega_z": g[..., 1, 0] - g[..., 0, 1],
        "strain": np.sqrt(2 * np.sum(s * s, axis=(-1, -2))),
        "vorticity": np.linalg.norm(w, axis=-1),
        "ss": np.sum(s * s, axis=(-1, -2)),
        "ww": np.sum(r * r, axis=(-1, -2)),
        "sss": np.einsum("...ij,...jk,...ki", s, s, s),
        "wsw": np.einsum("...i,...ij,...j", w, s, w),
        "wssw": np.einsum("...i,...ij,...jk,...k", w, s, s, w),
        "det": np.linalg.det(g),
        "delta": (3 / 12 * 5 / 10 * 4 / 14) ** (1 / 3),
        "dy": 0.5,
        "y": 0.25 + 0.5 * np.arange(10)[:, None],
        "v": (v + np.roll(v, -1, 1)) / 2,
        "nu": 1 / 1600,
    }
    named = quantities(simulation.stencils)
    for name, values in expected.items():
        (found,) = simulation.stencils.evaluate([named[name]], simulation.state)
        np.testing.assert_allclose(found, np.broadcast_to(values, found.shape), atol=1e-11, err_msg=name)


@pytest.mark.parametrize("cells", [(12, 10, 14), (21, 1, 9)])
def test_smagorinsky_follows_its_definition(flow, cells):
    simulation = flow(cells, "smagorinsky", **ROUGH)
    g, sizes = gradient(simulation), [simulation.grid.spacing(a) for a in range(3) if cells[a] > 1]
    strain = np.sqrt(np.sum((g + g.swapaxes(-1, -2)) ** 2, axis=(-1, -2)) / 2)
    expected = (0.17 * np.prod(sizes) ** (1 / len(sizes))) ** 2 * strain
    np.testing.assert_allclose(simulation.fields()["nu_t"], expected, rtol=1e-12)


@pytest.mark.parametrize(
    ("mode", "precision", "network_precision", "limit"),
    [
        ("exact", "float64", "float64", 1e-13),
        ("libm", "float64", "float64", 1e-13),
        ("exact", "float64", "float32", 1e-5),
        ("exact", "float32", "float32", 1e-5),
        ("exact", "float32", "float64", 1e-6),
    ],
)
def test_the_inlined_network_equals_the_numpy_pass(flow, mode, precision, network_precision, limit):
    for cells in [(12, 10, 14), (37, 29, 3), (530, 2, 3)]:  # a block holds a plane, some rows, or part of a row
        settings = {"closure__mode": mode, "precision": precision, "closure__precision": network_precision}
        size = np.multiply(cells, [0.25, 0.5, 0.3]).tolist()  # in very flat cells, the closure all but vanishes
        simulation = flow(cells, "network", **settings, **ROUGH | {"grid__size": size})
        assert simulation.fields()["nu_t"].max() > 1e-4
        assert audit(simulation) < limit


@pytest.mark.parametrize("mode", ["exact", "surrogate"])
@pytest.mark.parametrize("viscosity", [0, 1e-3])
@pytest.mark.parametrize("u", ["0", "3", "sin(y)"])
def test_the_network_gives_zero_at_rest_and_in_laminar_shear(flow, mode, viscosity, u):
    settings = {"closure__mode": mode, "closure__precision": "float32", "fluid__viscosity": viscosity}
    simulation = flow(closure="network", initial__u=u, initial__v=0, time__end=0.1, **settings)
    list(March(simulation))
    assert np.abs(simulation.fields()["nu_t"]).max() < 1e-15


def test_a_surrogate_runs_in_two_dimensions_and_falls_back_where_it_was_not_fitted(flow, strain_closure):
    closure = strain_closure(reach=0.8)
    fast, exact = (flow((40, 30, 1), closure, closure__mode=m, time__steps=5, **ROUGH) for m in ("surrogate", "exact"))
    fast.closure.update()
    found, expected = fast.fields()["nu_t"], exact.fields()["nu_t"]
    assert 0 < viscosity_error(found, expected, 0) < 0.005
    assert 0.05 < fast.closure.fallback_fraction == np.mean(found == expected) < 0.95


def test_past_the_tolerance_the_run_goes_on_exact_and_says_so(flow, strain_closure, caplog):
    settings = {"closure": strain_closure(tolerance=0.2), "closure__tolerance": 1e-5, "time__steps": 3, **ROUGH}
    fast, exact = flow(**settings), flow(**settings, closure__mode="exact")
    assert list(march := March(fast)) == list(March(exact))
    assert march.exact_from_step == 0
    assert "goes on with the exact network" in caplog.text
    with pytest.raises(RunError, match="past the tolerance"):
        list(March(flow(**settings, closure__on_audit_failure="fail")))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("* strain", "* strian", "viscosity: unknown name 'strian'. Did you mean 'strain'"),
        ('b = "strain / (1 + strain)"', "", "has 2 inputs, but `inputs` lists 1"),
        ('["c"]', '["nu"]', "'nu' is taken"),
        ("model.json", "absent.json", "absent.json: No such file"),
        ('network = "model.json"', 'network = "other.json"\nsurrogate = "model.json"', "another network"),
        ('network = "model.json"', "", "`inputs` needs a `network`"),
        ("0.05 * c *", "0.05 *", "uses the network's `outputs`"),
        ('viscosity = "0.05 * c * delta**2 * strain"', "", "give a `viscosity`, a `stress`"),
        ("viscosity =", "stress.t11 =", "unknown tensor in `stress` 't11'"),
        ("[inputs]", "ranges.c = [0, 1]\n[inputs]", "unknown input in `ranges` 'c'"),
        ("[inputs]", "ranges.a = [1, 0]\n[inputs]", "ranges.a: write the low end first"),
        ("[inputs]", "load.input_men = 1\n[inputs]", "Did you mean 'input_mean'"),
        ("[inputs]", "scales.length = 0\n[inputs]", "scales.length: should be greater than 0"),
    ],
)
def test_a_bad_closure_file_is_named_with_the_cause(strain_closure, old, new, cause):
    path = strain_closure()
    Network.random([2, 3, 1]).save(path.with_name("other.json"))
    path.write_text(path.read_text().replace(old, new))
    with pytest.raises(InputError, match=f"strain.toml: .*{cause}"):
        load_closure(path)
