import gc
import multiprocessing
import sys
import threading
import time
from dataclasses import replace

import numpy as np
import pytest

from solver.backends.cpu.thread_pool import ThreadPool
from solver.backends.cpu.workers import Spinning
from solver.grid.backend import Assignments
from solver.grid.fields import FieldSpec
from solver.grid.grid import Grid
from solver.grid.stencil import argument, field

SPECS = dict.fromkeys("ab", FieldSpec())


def smoothing(backend, reach=1):
    s, a = backend.stencils, field("a")
    return backend.kernel(
        Assignments("smoothing", {"b": argument("scale") * (s.shift(a, 2, -reach) + 2 * s.shift(a, 2, reach))})
    )


def of_ones(backend, planes, threads):
    made = backend(Grid((4, 3, planes), (1, 1, 1)), threads=threads, specs=SPECS)
    a, b = made.fields.each("ab")
    a.put(1)
    a.fill_halo()
    return made, a, b


@pytest.mark.parametrize(("threads", "batch"), [(1, 1), (2, 1), (2, 4), (3, 2), (7, 1)])
@pytest.mark.parametrize("planes", [3, 29])
@pytest.mark.parametrize("reaches", [(1, 1, 1, 1, 1), (3, 0, 2, 1, 3)])
def test_a_chain_gives_what_its_kernels_give_in_turn(backend, monkeypatch, threads, batch, planes, reaches):
    """Each kernel overwrites what the one before it read, and one of them comes twice."""
    monkeypatch.setattr(Grid, "batch", batch)
    made = backend(grid := Grid((4, 3, planes), (1, 1, 1), halo_depth=max(reaches)), threads=threads, specs=SPECS)
    kernels, (a, b) = [(smoothing(made, reach), reach) for reach in reaches], made.fields.each("ab")
    a.put(expected := np.random.default_rng(0).normal(size=grid.cells))
    a.fill_halo()
    for n, (kernel, reach) in enumerate([*kernels, kernels[2]], 1):
        kernel(scale=n)
        a.swap(b)
        expected = n * (np.roll(expected, reach, 2) + 2 * np.roll(expected, -reach, 2))
    np.testing.assert_array_equal(grid.view(a), expected)


def test_workers_that_have_gone_to_sleep_wake_for_more(backend):
    made, _, b = of_ones(backend, 6, 3)
    kernel = smoothing(made)
    for pause in np.linspace(0, 0.04, 20):
        time.sleep(pause)
        kernel(scale=pause)
        assert (made.grid.view(b) == 3 * pause).all()


def test_an_argument_of_another_type_is_refused(backend):
    made, a, _ = of_ones(backend, 6, 1)
    (kernel := smoothing(made))(scale=1)
    for wrong in (a.memory.astype(np.float32), a.memory[::2], 1.0):
        with pytest.raises(TypeError):
            kernel(a=replace(a, memory=wrong), scale=1)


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
def test_threads_that_sleep_at_each_wait_miss_no_wake_up(backend, monkeypatch, yields):
    monkeypatch.setattr(Spinning, "yields", yields)
    made, a, b = of_ones(backend, 20, 5)
    there, back = smoothing(made), smoothing(made)
    for _ in range(200):
        there(scale=1)
        back(a=b, b=a, scale=1 / 8)
    np.testing.assert_allclose(made.grid.view(a), (9 / 8) ** 200)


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
