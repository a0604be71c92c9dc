from dataclasses import replace

import numpy as np
import pytest

import solver
from solver.physics.closures.definition import load_closure
from solver.runs.audit import random_nodes, sample
from solver.studies.training.kalman import Ensemble
from solver.studies.training.logit_correction import CorrectedClosureFile, correction_formula, whitening


def test_the_ensemble_finds_the_least_squares_minimum_through_noise_and_keeps_its_spread():
    rng, best = np.random.default_rng(0), np.array([0.6, -0.4, 0.2])
    mixing = 10 * rng.normal(size=(8, 3))
    ensemble = Ensemble.prior(3, 0.5)
    np.testing.assert_allclose(np.cov(ensemble.members(6, rng).T, ddof=0), 0.25 * np.eye(3), atol=1e-12)
    for _ in range(10):
        members = ensemble.members(12, rng)
        residuals = np.expm1(members - best) @ mixing.T + 0.3 * rng.normal(size=(12, 8))
        ensemble = ensemble.updated(members, residuals, 0.5)
    np.testing.assert_allclose(ensemble.mean, best, atol=0.02)
    posterior = np.linalg.inv(mixing.T @ mixing + 4 * np.eye(3))
    assert np.abs(np.log(np.diag(ensemble.covariance) / np.diag(posterior))).max() < 1


def test_members_run_the_tilted_closure_without_compiling_again(flow, monkeypatch):
    closure, terms = load_closure("network"), ["1", "reynolds**2", "c * production"]
    names, case = [*closure.formulas.inputs, "c"], flow(initial__noise=0.3, closure__mode="exact").case
    plain = solver.Simulation(case, 1, closure)
    seen = sample(plain, nodes := random_nodes(plain, 500, stream=0))
    rows = np.hstack([seen.inputs, closure.network.predict(seen.inputs)])
    for weights in ([0.3, -1.0, 2.0], [0.0, 1.0, 0.5]):
        tilt = CorrectedClosureFile(**closure.formulas.model_dump(), terms=terms, weights=weights, constants={})
        found = solver.Simulation(case, 1, replace(closure, formulas=tilt)).fields()["nu_t"][nodes]
        outputs = correction_formula(terms, names, weights).predict(rows)
        np.testing.assert_allclose(found, seen.results(outputs)[0], rtol=1e-10)
        odds = [c / (1 - c) for c in (outputs[:, 0], rows[:, -1])]
        np.testing.assert_allclose(
            np.log(odds[0] / odds[1]), correction_formula(terms, names, None).predict(rows) @ weights
        )
        monkeypatch.setattr("surrogate_net.codegen.cache.ModuleType", None)  # so that no new module can load


def test_terms_are_made_independent_and_one_that_cannot_be_is_refused():
    rows = np.random.default_rng(0).uniform(1, 2, (1000, 2))
    terms = np.column_stack([rows[:, 0] ** 0, rows[:, 0], rows[:, 0] ** 2]) @ whitening(["1", "a", "a**2"], "ac", rows)
    np.testing.assert_allclose(terms.T @ terms / 1000, np.eye(3), atol=1e-10)
    with pytest.raises(solver.InputError, match="'1 - a' adds nothing"):
        whitening(["1", "a", "1 - a"], "ac", rows)
