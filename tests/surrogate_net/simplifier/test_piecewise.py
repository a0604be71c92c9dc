"""The search for piecewise polynomials, on networks that no plain table could follow."""

from dataclasses import replace

import numpy as np
import pytest

from surrogate_net import Network, load, simplify
from surrogate_net.simplifier.methods.block_tree import BlockTree

RNG = np.random.default_rng(0)


def errors(surrogate, x, samples):
    """In tolerances, and the share of rows that fall back."""
    network, (y, fallen) = surrogate.network, surrogate.compile().run(x.astype(np.float32))
    exact = network.predict(x.astype(np.float32).astype(float))
    return np.abs(y - exact) / network.predict(samples).std(axis=0) / surrogate.tolerance, fallen / len(x)


def test_masses_sum_to_one_and_foretell_fresh_samples():
    samples, fresh = (RNG.beta(2, 12, (rows, 2)) for rows in (2000, 200_000))
    tree, grid = BlockTree(np.zeros(2), np.ones(2), samples, 0), np.array([[4, 3]])
    tree.deepen(grid, tree.blocks(grid))
    blocks = tree.blocks(RNG.integers(2, 5, (12, 2)))
    inside = np.all((fresh >= blocks.corners[:, None]) & (fresh < (blocks.corners + blocks.sizes)[:, None]), axis=2)
    assert blocks.masses.sum() == pytest.approx(1)
    assert blocks.masses.min() > 0
    np.testing.assert_allclose(blocks.masses, inside.mean(axis=1), atol=0.03)


@pytest.mark.slow
def test_slabs_follow_a_slanting_front_and_a_seed_gives_one_result():
    network = Network.from_layers([([[70, -45], [1, 2]], [3, 0], "tanh"), ([[1, 0.5], [0.3, -1]], [0, 0], "identity")])
    samples, fresh = (RNG.uniform(-1, 1, (rows, 2)) for rows in (4000, 200_000))
    surrogate, again = (simplify(network, samples, method="piecewise", budget=2) for _ in range(2))
    assert surrogate.to_json() == again.to_json()
    assert surrogate.pool.candidates[0].body.contents.slabs.max() >= 5
    found, fallen = errors(surrogate, fresh, samples)
    assert np.sqrt(np.mean(found**2, axis=0)).max() < 1
    assert found.max() < 10
    assert fallen < 1e-3


@pytest.mark.slow
@pytest.mark.parametrize("sharpness", [1, 3])
def test_a_thin_cloud_with_a_long_tail_keeps_the_promises(tmp_path, sharpness):
    def draw(rows):
        a, b = RNG.standard_t(3, rows), RNG.uniform(-1, 1, rows)
        return np.column_stack([a, b, np.sin(2 * b) * np.tanh(a), RNG.choice([-0.5, 0, 0.5], rows)])

    network, samples, fresh = Network.random([4, 40, 40, 1], "tanh", "identity"), draw(20_000), draw(50_000)
    network = network.with_input_scaling(sharpness, 0)
    simplify(network, samples, method="piecewise", budget=3).save(tmp_path / "fast.json")
    surrogate = load(tmp_path / "fast.json")
    box = RNG.uniform(np.quantile(samples, 0.001, axis=0), np.quantile(samples, 0.999, axis=0), (200_000, 4))
    if sharpness > 1:  # too sharp to be followed all over the box
        assert 0 < surrogate.approximation.body.in_range(box).mean() < 0.9
    found, fallen = errors(surrogate, fresh, samples)
    assert np.sqrt(np.mean(found**2)) < 1
    assert fallen == pytest.approx(surrogate.fallback_fraction, abs=0.01)
    assert fallen < 0.05
    assert max(errors(surrogate, x, samples)[0].max() for x in (box, fresh + 0.05 * RNG.normal(size=fresh.shape))) < 10


def test_mending_refines_the_blocks_that_fail_and_leaves_the_first_candidate_whole():
    smooth = Network.random([2, 12, 12, 1], "tanh", "identity", 3).with_input_scaling(3, 0)
    samples = np.random.default_rng(0).uniform(-1, 1, (20_000, 2))
    first = simplify(smooth, samples, 0.002, "piecewise", prove=False)
    pool, before, tried = first.pool, first.to_json(), len(first.pool.candidates)
    pool.problem.tolerance /= 3  # so that many points are counterexamples
    mend = pool.candidates[0].mend
    pool.candidates[:] = [replace(candidate, passed=False) for candidate in pool.candidates]
    records = [candidate.body.record() for candidate in pool.candidates]
    mend(samples)
    assert len(pool.candidates[tried].body.contents.coefficients) > len(pool.candidates[0].body.contents.coefficients)
    assert [candidate.body.record() for candidate in pool.candidates[:tried]] == records
    assert first.to_json() == before
