"""Closures that give the six components of a stress."""

import numpy as np
import pytest

import solver
from solver import Simulation
from solver.physics.closures.point import point_on
from solver.physics.closures.quantities import at_point, quantities
from solver.physics.equations import STRESS
from solver.runs.audit import audit
from solver.runs.march import March
from surrogate_net import Network, simplify
from surrogate_net.symbolic.evaluate import evaluate
from surrogate_net.symbolic.expr import variable

ROUGH = {"initial__noise": 1, "closure__mode": "exact"}
STRETCHED = {"grid__stretch": {"x": "s + 0.1*sin(2*pi*s)", "y": "tanh(2*s - 1)"}}
SMAGORINSKY = "(0.4 * (1 + 0.3 * sin(x)))**2 * sqrt(strain**2 + 0.5)"  # of a fixed length, and smooth
IN_THE_FRAME = """
    outputs = ["a", "b", "c", "d", "e", "f"]
    viscosity = "0.01 * delta**2 * strain"
    definitions = { size = "sqrt(ss + ww) + 1e-20", unit = "0.02 * delta**2 * size**2" }
    inputs = { first = "strain1 / size", spin = "omega2 / size" }
    stress = { e11 = "a*unit", e22 = "b*unit", e33 = "c*unit", e12 = "d*unit", e13 = "e*unit", e23 = "f*unit" }
"""


def frame(g):
    """Eigenvalues, axes as columns, and the vorticity along them."""
    values, axes = (a[..., ::-1].copy() for a in np.linalg.eigh((g + g.mT) / 2))
    vorticity = (g - g.mT)[..., [2, 0, 1], [1, 2, 0]]
    axes *= np.where(np.vecmat(vorticity, axes) < 0, -1, 1)[..., None, :]
    axes[..., 1] = np.cross(axes[..., 2], axes[..., 0])
    return values, axes, np.vecmat(vorticity, axes)


def stress_of(simulation):
    fields = simulation.fields()
    rows = [[fields[STRESS[min(i, j), max(i, j)]] for j in range(3)] for i in range(3)]
    return np.moveaxis(rows, (0, 1), (-2, -1))


def test_the_basis_is_popes(case, gradient):
    simulation = Simulation(case(**ROUGH))
    g, named, eye = gradient(simulation), quantities(simulation.stencils), np.eye(3)
    s, w = (g + g.mT) / 2, (g - g.mT) / 2

    def third(a):
        return np.linalg.trace(a)[..., None, None] * eye / 3

    s2, w2 = s @ s, w @ w
    basis = [s, s @ w - w @ s, s2 - third(s2), w2 - third(w2), w @ s2 - s2 @ w, w2 @ s + s @ w2 - 2 * third(s @ w2)]
    basis += [w @ s @ w2 - w2 @ s @ w, s @ w @ s2 - s2 @ w @ s, w2 @ s2 + s2 @ w2 - 2 * third(s2 @ w2)]
    for n, expected in enumerate([*basis, w @ s2 @ w2 - w2 @ s2 @ w], 1):
        for (i, j), name in STRESS.items():
            (found,) = simulation.stencils.evaluate([named[f"t{n}_{name[-2:]}"]], simulation.state)
            np.testing.assert_allclose(found, expected[..., i, j], atol=1e-13 * np.abs(expected).max())


@pytest.mark.parametrize(("precision", "limit"), [(np.float64, 1e-14), (np.float32, 3e-6)])
def test_the_frame_diagonalises_any_strain(case, precision, limit):
    rng, g = np.random.default_rng(0), {(i, j): variable((i, j)) for i in range(3) for j in range(3)}
    named = at_point(type(point := point_on(Simulation(case()).stencils))(**vars(point) | {"gradient": g}))
    turns = np.linalg.qr(rng.normal(size=(3000, 3, 3))).Q
    turns[:1000] = np.eye(3)[rng.permuted(np.tile(np.arange(3), (1000, 1)), axis=1)]
    values = rng.choice([0, 1, -1, 2], (3000, 3)) + rng.choice([0, 1e-9, 1e-4, 1], (3000, 1)) * rng.normal(
        size=(3000, 3)
    )
    sizes = 10 ** rng.uniform(-4, 8, (3000, 1, 1))
    s = (sizes * (turns * values[:, None]) @ turns.mT).astype(precision)
    names = [*(f"strain{n}" for n in "123"), *(f"e{n}_{x}" for x in "xyz" for n in "123")]
    found = np.array(evaluate([named[name] for name in names], lambda key: s[:, *key]), float).T
    strains, axes = found[:, :3], found[:, 3:].reshape(-1, 3, 3)
    assert np.abs(axes.mT @ axes - np.eye(3)).max() < limit
    assert np.linalg.det(axes).min() > 0.99
    assert np.abs(((axes * strains[:, None]) @ axes.mT - s) / sizes).max() < 10 * limit
    assert (np.diff(strains) / sizes[:, 0]).max() < 10 * limit


@pytest.mark.parametrize("cells", [[12, 10, 14], [20, 18, 1]])
def test_a_networks_stress_in_the_frame_equals_numpy(case, closure_file, gradient, cells):
    network = Network.random([2, 9, 6], "tanh", "identity")
    simulation = Simulation(case(closure__name=closure_file(IN_THE_FRAME, network), grid__cells=cells, **ROUGH))
    g, delta = gradient(simulation), np.prod([s / n for s, n in zip([3, 2, 4], cells, strict=True) if n > 1])
    assert audit(simulation) < 1e-12 or cells[2] == 1
    (values, axes, spin), size = frame(g), np.linalg.norm(g, axis=(-1, -2))[..., None]
    y = network.predict((np.stack([values[..., 0], spin[..., 1]], -1) / size).reshape(-1, 2)).reshape(*cells, 6)
    if cells[2] == 1:  # the vorticity then gives the axes no sign, but the trace needs none
        found = np.linalg.trace(stress_of(simulation)) / (0.02 * delta * size[..., 0] ** 2)
        assert np.isfinite(found).all()
        mirrored = network.predict((np.stack([values[..., 0], -spin[..., 1]], -1) / size).reshape(-1, 2))
        gaps = [np.abs(found.ravel() - z.reshape(-1, 6)[:, :3].sum(axis=1)) for z in (y, mirrored)]
        assert np.minimum(*gaps).max() < 1e-12
        return
    own = (0.02 * delta ** (2 / 3) * size**2 * y)[..., [[0, 3, 4], [3, 1, 5], [4, 5, 2]]]
    np.testing.assert_allclose(stress_of(simulation), axes @ own @ axes.mT, atol=1e-12)


def test_the_mixed_closure_is_the_gradient_model(case, gradient):
    simulation = Simulation(case(closure__name="mixed", **ROUGH))
    scaled = gradient(simulation) * [3 / 12, 2 / 10, 4 / 14]
    np.testing.assert_allclose(stress_of(simulation), scaled @ scaled.mT / 12, atol=1e-13)


def test_smagorinskys_stress_converges_to_its_viscosity_at_second_order(flow, closure_file):
    written_out = "".join(f'stress.{p} = "-2 * {SMAGORINSKY} * s{p}"\n' for p in ("xx", "xy", "xz", "yy", "yz", "zz"))
    files = closure_file(written_out), closure_file(f'viscosity = "{SMAGORINSKY}"', name="viscous.toml")
    errors = []
    for n in (4, 8, 16):
        keys = {"time__dt": 0.004, "time__steps": 10, "initial__w": "0.4 * sin(x + 0.5) * cos(y)"}
        runs = [flow((4 * n, 3 * n, 5 * n), file, **keys) for file in files]
        for simulation in runs:
            list(March(simulation))
        errors.append(np.sqrt(sum(np.mean((runs[0].fields()[u] - runs[1].fields()[u]) ** 2) for u in "uvw")))
    assert np.log2(errors[0] / errors[1]) > 1.7
    assert 1.9 < np.log2(errors[1] / errors[2]) < 2.1


@pytest.mark.parametrize("faces", [{}, {"y": "slip"}])
def test_a_stress_conserves_momentum_and_removes_the_energy_that_is_reported(case, closure_file, faces):
    file = closure_file('stress = { t1 = "-0.2 * delta**2 * strain", gg = "1/12", xy = "0.1 + 0.1 * sin(y)" }')
    keys = {"fluid__viscosity": 0, "initial__u": 0.5, "time__dt": 1e-4, "time__steps": 4, "boundaries": faces}
    simulation = Simulation(case(closure__name=file, **keys, **STRETCHED, **ROUGH))
    grid = simulation.grid

    def momentum():
        centred = [grid.view(u) + grid.view(u, grid.step(i)) for i, u in enumerate(simulation.velocity)]
        return [grid.mean(u).item() for u in centred]

    before, rows = momentum(), list(March(simulation))
    np.testing.assert_allclose(momentum(), before, atol=1e-14)
    loss = (rows[0]["kinetic_energy"] - rows[2]["kinetic_energy"]) / 2e-4
    assert loss == pytest.approx(rows[1]["model_dissipation"], rel=1e-4)


def test_the_step_counts_the_stress(case, closure_file):
    strong = case(closure__name=closure_file('stress.t1 = "-50 * delta**2 * strain"'), time__steps=60, **ROUGH)
    energy = [row["kinetic_energy"] for row in March(Simulation(strong))]
    assert np.all(np.diff(energy) < 0)


def test_the_audit_sees_an_error_in_the_stress_alone(case, closure_file):
    samples = np.random.default_rng(0).uniform([0, -1.5], [1, 1.5], (2000, 2))
    rough = simplify(Network.random([2, 30, 6], "tanh", "identity"), samples, 0.2, "polynomial")
    keys = {"closure__name": closure_file(IN_THE_FRAME, rough), "initial__noise": 1, "closure__tolerance": 1e-3}
    fast, exact = (solver.run(case(**keys), mode) for mode in ("surrogate", "exact"))
    assert (fast.summary["exact_from_step"], fast.summary["audit_error"] > 1e-3) == (0, True)
    assert set(STRESS.values()) < set(difference := solver.diff(fast, exact, 0).fields)
    assert not any(difference.values())


@pytest.mark.slow
def test_a_channel_counts_the_stress_in_its_statistics_and_resumes(case, tmp_path):
    keys = {"closure__name": "mixed", "boundaries__y": "wall", "statistics": {"start": 0, "every": 1}, **ROUGH}
    once = solver.run(case(**keys, time__steps=1, initial__u="y * (2 - y)"))
    fields, modelled = once.fields.mean(["x", "z"]), once.statistics["ww_model"]
    strain = (once.fields["w"].roll(z_face=-1) - once.fields["w"]).to_numpy() * 14 / 4
    np.testing.assert_allclose(
        modelled, fields["tau_zz"] - 2 * np.mean(once.fields["nu_t"].to_numpy() * strain, (0, 2))
    )
    solver.run(case(**keys, time__steps=2), out=tmp_path)
    resumed = solver.run(case(**keys, time__steps=4), out=tmp_path, resume=True)
    assert solver.diff(resumed, solver.run(case(**keys, time__steps=4)), 0).passed
