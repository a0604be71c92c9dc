"""A step of this solver beside one of jax-cfd, on the Taylor–Green vortex with all the cores.

jax-cfd runs Smagorinsky with central advection and a three-stage Runge–Kutta scheme, compiled as one function.
"""

import os
from itertools import product
from time import perf_counter

import jax
import jax.numpy as jnp
import numpy as np
from jax_cfd import base as cfd

import solver
from benchmarks.cales import OURS, STEPS
from benchmarks.common import Stepper, bars, gain, medians, report, save
from surrogate_net.timing import interleaved

jax.tree_map, jax.tree_unflatten = jax.tree.map, jax.tree.unflatten  # jax-cfd uses these old names
ROUNDS = 5
_WRAY = cfd.time_stepping.ButcherTableau(a=[[8 / 15], [1 / 4, 5 / 12]], b=[1 / 4, 0, 3 / 4])


def peer(cells, precision):
    jax.config.update("jax_enable_x64", precision == "float64")
    grid, dt = cfd.grids.Grid((cells,) * 3, domain=((0, 2 * np.pi),) * 3), 2 / cells
    formulas = (
        lambda x, y, z: jnp.sin(x) * jnp.cos(y) * jnp.cos(z),
        lambda x, y, z: -jnp.cos(x) * jnp.sin(y) * jnp.cos(z),
        lambda x, y, z: 0 * x,
    )
    start = cfd.initial_conditions.initial_velocity_field(formulas, grid)
    step = cfd.subgrid_models.explicit_smagorinsky_navier_stokes(
        dt=dt,
        cs=0.17,
        forcing=None,
        density=1,
        viscosity=1 / 1600,
        grid=grid,
        convect=lambda v: tuple(cfd.advection.advect_linear(u, v) for u in v),
        time_stepper=lambda equation, dt: cfd.time_stepping.navier_stokes_rk(_WRAY, equation, dt),
    )
    step = jax.jit(step).lower(start).compile()
    assert step(start)[0].data.dtype == precision

    def timed():
        velocity, began, steps = start, perf_counter(), 1 + 10**6 // cells**3
        for _ in range(steps):
            velocity = jax.block_until_ready(step(velocity))
        return 1e9 * (perf_counter() - began) / (steps * cells**3)

    return timed


def main():
    results = {}
    for precision, cells in product(("float64", "float32"), (64, 128)):
        case = solver.load_case(
            "taylor_green", {"precision": precision, "grid.cells": [cells] * 3, "time.steps": STEPS}
        )
        ours = {name: Stepper(case.with_settings(own), os.cpu_count()) for name, own in OURS.items()}
        times, name = interleaved({"jax-cfd": peer(cells, precision)} | ours, ROUNDS), f"{precision}, {cells}³"
        found = {"times": medians(times), "speed_over_peer": {own: gain(times, "jax-cfd", own) for own in OURS}}
        results[name] = report(name, found)
    figure = bars({name: found["times"] for name, found in results.items()}, "ns per cell and step", "Taylor–Green")
    save("jax_cfd", {"rounds": ROUNDS, "cores": os.cpu_count(), "jax": jax.__version__, "runs": results}, figure)


if __name__ == "__main__":
    main()
