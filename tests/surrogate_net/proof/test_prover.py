"""The prover on surrogates whose largest error is known, and the proof in a surrogate's file."""

import json
from dataclasses import replace

import numpy as np
import pytest

from solver.case.files import SHIPPED
from surrogate_net import InputError, Network, Surrogate, export, load, pick, prove, simplify
from surrogate_net.core.approximation import Approximation
from surrogate_net.core.guard import Guard
from surrogate_net.core.table import Table
from surrogate_net.network.measure import Measure
from surrogate_net.proof.patches import Boxes, patches_of
from surrogate_net.proof.taylor import TaylorModel
from surrogate_net.symbolic.formula import Formula, input_variables
from tests.random_pieces import LAYOUTS, piecewise_surrogate


def claiming(bound, network, body, guard=None):
    guard = guard or Guard(-np.ones(network.inputs), np.ones(network.inputs), np.ones((1,) * network.inputs, bool))
    about = "test", "a test", 0.01
    return Surrogate(network, Approximation(body, guard), *about, proved_bound=bound, units=np.ones(network.outputs))


def largest_error(network, body, x):
    return np.abs(network.predict(x) - body.predict(x)).max()


@pytest.fixture(scope="module")
def grid():
    return np.stack(np.meshgrid(*[np.linspace(-1, 1, 601)] * 2), -1).reshape(-1, 2)


@pytest.mark.parametrize("activation", ["tanh", "relu"])
@pytest.mark.parametrize("form", ["formula", "table", "network"])
def test_a_bound_just_over_the_largest_error_is_proved_and_one_just_under_is_refuted(grid, activation, form):
    network, (a, b) = Network.random([2, 10, 10, 1], activation, "identity", 1), input_variables(2)
    nodes = network.predict(grid.reshape(601, 601, 2).swapaxes(0, 1)[::50, ::75].reshape(-1, 2)).reshape(13, 9, 1)
    body = {
        "formula": Formula(2, (0.3 * a - a * b + 0.1,)),
        "table": Table.of(-np.ones(2), np.ones(2), nodes),
        "network": network.with_parameters(network.parameters.round(1)),
    }[form]
    largest = largest_error(network, body, grid)
    assert prove(claiming(1.05 * largest, network, body))
    refuted = prove(claiming(0.99 * largest, network, body))
    assert not refuted
    assert largest_error(network, body, refuted.counterexample[None]) > 0.99 * largest


@pytest.mark.parametrize("layout", LAYOUTS)
def test_each_trusted_point_lies_in_a_patch_whose_polynomial_gives_the_table(layout):
    approximation = piecewise_surrogate(layout).approximation
    patches, guard = patches_of(approximation), approximation.guard
    x = np.random.default_rng(0).uniform(guard.low, guard.high, (300, len(guard.low)))
    for point in x[approximation.trusts(x)]:
        u = np.linalg.solve(patches.axes, (point - patches.origin)[:, :, None])[:, :, 0]
        boxes = Boxes(np.arange(len(u)), u, 0 * u).rows(np.abs(u).max(axis=1) <= 1)
        boxes = boxes.rows(patches.touch_trusted(boxes))
        y = patches.body(boxes, TaylorModel.affine(point[:, None], np.zeros((len(point), len(point), 1)))).outputs
        assert len(boxes.patch) <= 2
        assert np.any(np.all(np.abs(y.centre - approximation.body.predict(point[None]).T) <= y.radius, axis=0))


def test_only_what_the_guard_trusts_counts():
    network, (a, b) = Network.from_layers([([[1.0, 1.0]], [-1.0], "relu")]), input_variables(2)
    box, flags = (-np.ones(2), np.ones(2)), np.ones((4, 4), bool)
    flags[2:, 2:] = False
    guards = [Guard(*box, flags), Guard(*box, np.ones((1, 1), bool), ellipsoid=np.eye(2, 3) / 0.7)]
    guards.append(Guard(*box, np.ones((1, 1), bool), shear=np.array([[1.0, 0], [1, 1]])))
    assert all(prove(claiming(0.02, network, Formula(2, (0 * a * b,)), guard)) for guard in guards)
    assert not prove(claiming(0.9, network, Formula(2, (0 * a * b,))))


def test_rounding_in_float32_counts():
    network, (x,) = Network.from_layers([([[1.0]], [0.0], "identity")]), input_variables(1)
    assert prove(claiming(1e-3, network, Formula(1, ((x + 10) - 10,))))
    assert not prove(claiming(1e-3, network, Formula(1, ((x + 1e6) - 1e6,))), budget=0.05)


def test_a_relative_error_is_measured_against_the_output():
    network = Network.from_layers([([[5.0]], [0.0], "exp")])
    body = Formula(1, (1.05 * network.formula.expressions[0],))
    relative = {"measure": Measure(np.ones(1), np.full(1, 1e-9)), "units": np.full(1, 1e-9)}
    assert prove(replace(claiming(0.051, network, body), **relative))
    assert not prove(replace(claiming(0.049, network, body), **relative))


@pytest.fixture(scope="module")
def proved(trained, samples):
    return simplify(trained, samples, method="piecewise")


def test_the_file_and_the_exported_header_say_what_is_proved(proved, tmp_path):
    assert proved.proven
    assert proved.max_error <= proved.bound <= 0.1
    proved.save(tmp_path / "s.json")
    again = load(tmp_path / "s.json")
    assert (again.proven, again.bound) == (True, proved.bound)
    (path,) = export(again, tmp_path / "s.f90", "fortran", "s")
    assert proved.promise in " ".join(path.read_text().replace("!", "").split())


def test_a_surrogate_without_a_proof_says_so_and_may_be_proved_later(trained, samples):
    probed = simplify(trained, samples, method="polynomial", prove=False)
    assert (probed.proven, probed.bound) == (False, 0.1)
    assert "not proved" in str(probed)
    assert prove(probed)


def test_a_picked_candidate_is_proved(proved):
    assert pick(proved, 1).proven


def test_with_too_little_time_for_a_proof_the_network_stays_exact(trained, samples):
    kept = simplify(trained, samples, method="polynomial", proof_budget=1e-4)
    assert kept.approximation is None
    assert "could be proved" in kept.description


def test_the_command_accepts_a_true_file_and_refutes_an_altered_one(proved, command, tmp_path):
    proved.save(tmp_path / "s.json")
    code, text = command("prove", "s.json")
    assert (code, text[:6]) == (0, "Proved")
    record = json.loads(proved.to_json())
    record["surrogate"]["bound"] = 0.9 * proved.max_error
    (tmp_path / "s.json").write_text(json.dumps(record))
    code, text = command("prove", "s.json")
    assert (code, text[:5]) == (1, "False")


def test_a_plain_network_or_one_of_many_inputs_is_refused(trained):
    with pytest.raises(InputError, match="no surrogate to prove"):
        prove(trained)
    with pytest.raises(InputError, match="at most 24 inputs"):
        simplify(Network.random([30, 2, 1]), np.zeros((200, 30)), prove=True)


def test_the_shipped_surrogate_is_proved():
    shipped = load(SHIPPED / "closures" / "network.json")
    assert shipped.proven
    assert prove(shipped)
