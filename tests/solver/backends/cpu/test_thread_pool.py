import gc
import multiprocessing
import sys
import threading
import time

import numpy as np
import pytest

from solver.backends.cpu.kernels import Sweep
from solver.backends.cpu.thread_pool import ThreadPool
from solver.backends.cpu.workers import Spinning
from solver.grid.grid import Grid
from solver.grid.halo import Halo
from solver.grid.stencil import Stencils, argument, field


def smoothing(grid, pool):
    s = Stencils(grid, 0)
    result = argument("scale") * (s.shift(field("a"), 2, -1) + 2 * s.shift(field("a"), 2, 1))
    return Sweep("smoothing", s, pool, ["a", "b", "scale"], {"b": result}, ["b"])


@pytest.mark.parametrize(("threads", "batch"), [(1, 1), (2, 1), (2, 4), (3, 2), (7, 1)])
@pytest.mark.parametrize("planes", [3, 29])
def test_a_chain_gives_what_its_sweeps_give_in_turn(threads, batch, planes):
    """Each sweep overwrites what the one before it read, and one of them comes twice."""
    grid, pool = Grid((4, 3, planes), (1, 1, 1)), ThreadPool(threads, 0, batch)
    sweeps, fields, halo = [smoothing(grid, pool) for _ in range(5)], grid.zeros(2), Halo(grid)
    grid.put(fields[0], expected := np.random.default_rng(0).normal(size=grid.cells))
    halo.fill(fields[0])
    with pool.chaining():
        for n, sweep in enumerate([*sweeps, sweeps[2]], 1):
            sweep(*fields, n, halos=[halo])
            fields.reverse()
            expected = n * (np.roll(expected, 1, 2) + 2 * np.roll(expected, -1, 2))
    np.testing.assert_array_equal(grid.view(fields[0]), expected)


def test_workers_that_have_gone_to_sleep_wake_for_more():
    grid = Grid((4, 3, 6), (1, 1, 1))
    sweep, (a, b), halo = smoothing(grid, ThreadPool(3, 0)), grid.zeros(2), Halo(grid)
    a[:] = 1
    for pause in np.linspace(0, 0.04, 20):
        time.sleep(pause)
        sweep(a, b, pause, halos=[halo])
        assert (grid.view(b) == 3 * pause).all()


def test_an_argument_of_another_type_is_refused():
    grid = Grid((4, 3, 6), (1, 1, 1))
    sweep, (a, b), halo = smoothing(grid, ThreadPool(1, 0)), grid.zeros(2), Halo(grid)
    sweep(a, b, 1, halos=[halo])
    for wrong in (a.astype(np.float32), a[::2], 1.0):
        with pytest.raises(TypeError):
            sweep(wrong, b, 1, halos=[halo])


def test_the_threads_end_with_their_team():
    before = set(threading.enumerate())
    pool = ThreadPool(3, 0)
    threads = set(threading.enumerate()) - before
    assert len(threads) == 2
    del pool
    gc.collect()
    for thread in threads:
        thread.join(30)
        assert not thread.is_alive()


@pytest.mark.parametrize("yields", [0, 3])
def test_threads_that_sleep_at_each_wait_miss_no_wake_up(monkeypatch, yields):
    monkeypatch.setattr(Spinning, "yields", yields)
    grid, pool = Grid((4, 3, 20), (1, 1, 1)), ThreadPool(5, 0)
    sweeps, (a, b), halo = [smoothing(grid, pool) for _ in range(2)], grid.zeros(2), Halo(grid)
    a[:] = 1
    with pool.chaining():
        for _ in range(200):
            sweeps[0](a, b, 1, halos=[halo])
            sweeps[1](b, a, 1 / 8, halos=[halo])
    np.testing.assert_allclose(grid.view(a), (9 / 8) ** 200)


def test_threads_spin_long_on_free_cores_and_briefly_on_shared_ones():
    def long_spins(share):
        """Among programs of 10 ms, in which the leading thread gets this share of a core."""
        found = []
        for _ in range(1000):
            found.append(spinning.yields > 1000)
            spinning.record(0.01, 0.01 * share)
        return np.mean(found)

    spinning = Spinning()
    assert long_spins(0.97) == 1
    assert long_spins(0.5) < 0.05
    assert long_spins(0.97) > 0.9
    assert long_spins(0.97) == 1


@pytest.mark.skipif(sys.platform != "linux", reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_threaded_simulation_goes_on_in_both_processes_after_a_fork(flow):
    simulation, context = flow(threads=3), multiprocessing.get_context("fork")
    simulation.advance(0.01)
    results = context.Queue()

    def stepped():
        simulation.advance(0.01)
        return simulation.fields()["u"]

    context.Process(target=lambda: results.put(stepped()), daemon=True).start()
    np.testing.assert_array_equal(results.get(timeout=120), stepped())
