import io

import numpy as np
import pytest

from surrogate_net import InputError, Network, explain, load, pick, simplify, survey
from surrogate_net.insight.importance import input_effects, term_effects
from surrogate_net.insight.latex import equations_of
from surrogate_net.symbolic.formula import Formula

X = np.random.default_rng(0).normal(size=(20_000, 3))


def test_inputs_and_terms_are_weighed_by_their_effect():
    network = Network.from_layers([([[3, 0, 4]], [1], "identity")])
    np.testing.assert_allclose(input_effects(network, X)[:, 0], [0.6, 0, 0.8], atol=0.02)
    formula = Formula.from_lines(["y0 = 2*max(100 + x0*(3 + 4*x1), 0)"], 3, 1)
    (first, large), (_, small) = term_effects(formula, 0, X)
    np.testing.assert_allclose([large, small], [0.8, 0.6], atol=0.02)
    np.testing.assert_allclose(Formula(3, (first,)).predict(X)[:, 0], 4 * X[:, 0] * X[:, 1])


def test_latex_keeps_users_names_as_text():
    formula = Formula.from_lines(["y0 = sqrt(x0) / (2e-7 + x1)"], 2, 1)
    expected = r"\nu_{t} &= \frac{\sqrt{q_{1}}}{2 \times 10^{-7} + \text{\textbackslash{}end\$}}"
    assert expected in equations_of(formula, ["q1", r"\end$"], ["nu_t"], 3)


@pytest.mark.slow
def test_a_saved_surrogate_explains_itself_in_the_users_names(trained, samples, tmp_path):
    named = trained.with_names(["shear", "$x_$", "spin"], ["c"])
    simplify(named, samples, 0.003, "polynomial").save(tmp_path / "s.json")
    found = explain(load(tmp_path / "s.json"), tolerance=0.08)
    assert found.short.formula.cost < found.formula.cost
    assert np.std(found.short.formula.predict(samples) - named(samples)) < 0.085 * named(samples).std()
    assert all(word in str(found) for word in ("shear", "[$x_$]", "  c = ", "Terms of c"))
    found.figure().savefig(io.BytesIO())
    with pytest.raises(InputError, match="needs samples"):
        explain(named)


def test_the_survey_lists_every_candidate_and_any_can_be_picked(trained, samples):
    surrogate = simplify(trained, samples, method="polynomial")
    entries = survey(surrogate, measured=1).entries
    assert len(entries) == len(surrogate.pool.candidates)
    (chosen,), (other,) = ([e for e in entries if e.measured_ns and e.chosen == flag] for flag in (True, False))
    assert chosen.error == surrogate.error
    picked = pick(surrogate, other.number)
    assert (picked.description, picked.error) == (other.description, other.error)
    assert np.abs(picked(samples) - trained(samples)).max() < 10 * picked.tolerance * trained(samples).std()
