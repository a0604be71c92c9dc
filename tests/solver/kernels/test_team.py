import gc
import threading
import time

import numpy as np
import pytest

from solver.kernels.grid import Grid
from solver.kernels.halo import Halo
from solver.kernels.stencil import Stencils, argument, field
from solver.kernels.sweep import Sweep
from solver.kernels.team import Team


def smoothing(grid, team):
    s = Stencils(grid, 0)
    result = argument("scale") * (s.shift(field("a"), 2, -1) + 2 * s.shift(field("a"), 2, 1))
    return Sweep("smoothing", s, team, ["a", "b", "scale"], {"b": result}, ["b"])


@pytest.mark.parametrize(("threads", "batch"), [(1, 1), (2, 1), (2, 4), (3, 2), (7, 1)])
@pytest.mark.parametrize("planes", [3, 29])
def test_a_chain_gives_what_its_sweeps_give_in_turn(threads, batch, planes):
    """Each sweep overwrites what the one before it read, and one of them comes twice."""
    grid, team = Grid((4, 3, planes), (1, 1, 1)), Team(threads, 0, batch)
    sweeps, fields, halo = [smoothing(grid, team) for _ in range(5)], grid.zeros(2), Halo(grid)
    grid.put(fields[0], expected := np.random.default_rng(0).normal(size=grid.cells))
    halo.fill(fields[0])
    with team.chaining():
        for n, sweep in enumerate([*sweeps, sweeps[2]], 1):
            sweep(*fields, n, halos=[halo])
            fields.reverse()
            expected = n * (np.roll(expected, 1, 2) + 2 * np.roll(expected, -1, 2))
    np.testing.assert_array_equal(grid.view(fields[0]), expected)


def test_workers_that_have_gone_to_sleep_wake_for_more():
    grid = Grid((4, 3, 6), (1, 1, 1))
    sweep, (a, b), halo = smoothing(grid, Team(3, 0)), grid.zeros(2), Halo(grid)
    a[:] = 1
    for pause in np.linspace(0, 0.04, 20):
        time.sleep(pause)
        sweep(a, b, pause, halos=[halo])
        assert (grid.view(b) == 3 * pause).all()


def test_an_argument_of_another_type_is_refused():
    grid = Grid((4, 3, 6), (1, 1, 1))
    sweep, (a, b), halo = smoothing(grid, Team(1, 0)), grid.zeros(2), Halo(grid)
    sweep(a, b, 1, halos=[halo])
    for wrong in (a.astype(np.float32), a[::2], 1.0):
        with pytest.raises(TypeError):
            sweep(wrong, b, 1, halos=[halo])


def test_the_threads_end_with_their_team():
    before = set(threading.enumerate())
    team = Team(3, 0)
    threads = set(threading.enumerate()) - before
    assert len(threads) == 2
    del team
    gc.collect()
    for thread in threads:
        thread.join(30)
        assert not thread.is_alive()
