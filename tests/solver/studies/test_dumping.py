import numpy as np
import pytest

import solver
import surrogate_net
from solver import InputError, Simulation
from solver.runs.march import March
from solver.runs.output import dataset

STREAM = {
    "boundaries": {"x_low": {"kind": "inflow", "u": "1 + 0.3 * t"}, "x_high": "outflow", "y": "wall"},
    "bodies": [{"shape": "cylinder", "diameter": 0.8, "centre": [1, 1]}],
    "initial__noise": 0.3,
    "closure": {"name": "network", "mode": "exact"},
}


def test_a_stored_flow_gives_what_the_solver_computed(case, gradient):
    simulation = Simulation(case(**STREAM))
    list(March(simulation))
    fields, g = dataset(simulation), gradient(simulation)
    found = solver.dump(fields, ["dudx", "x", "shear = dudy + dvdx", "depth", "wall_distance", "dynamic_coefficient"])
    assert list(found)[6:] == ["rotation", "production", "reynolds", "c", "nu_t"]
    np.testing.assert_allclose(found["dudx"], g[..., 0, 0].T.ravel(), atol=1e-13)
    np.testing.assert_allclose(found["shear"], (g[..., 0, 1] + g[..., 1, 0]).T.ravel(), atol=1e-13)
    np.testing.assert_allclose(found["nu_t"], fields["nu_t"].to_numpy().ravel(), atol=1e-15)
    np.testing.assert_array_equal(found["x"][:12], fields["x"])
    assert (found["wall_distance"].min(), found["dynamic_coefficient"].max() > 0) == (0, True)


@pytest.mark.parametrize("file", ["rows.csv", "rows.NPZ"])
def test_the_file_serves_as_samples_for_the_network(command, case, tmp_path, file):
    solver.run(case(closure__name="smagorinsky", initial__noise=1, output__report=False), out=tmp_path / "a")
    assert command("dump", "a", "strain", "c", "--closure", "network", "--nodes", 300, "-o", file)[0] == 0
    network = solver.physics.closures.definition.load_closure("network").network
    rows, _ = surrogate_net.load_samples(tmp_path / file, network)
    np.testing.assert_array_equal(network.predict(rows)[:, 0], solver.dump("a", closure="network", nodes=300)["c"])


def test_bad_requests_are_refused(case, closure_file, tmp_path):
    file = closure_file('viscosity = "0.01 * strain"')
    result = solver.run(case(closure__name=file))
    for quantity, cause in {"strian": "Did you mean 'strain'", "nu_t=u": "no other has", "2*u": "NAME=FORMULA"}.items():
        with pytest.raises(InputError, match=cause):
            solver.dump(result, [quantity])
    with pytest.raises(InputError, match=r"Known: \.npz, \.csv"):
        solver.dump(result, out=tmp_path / "final.nc")
    closure_file('viscosity = "0.02 * strain"')
    with pytest.raises(InputError, match="has changed since the run"):
        solver.dump(result)
