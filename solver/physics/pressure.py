"""The direct pressure solve: transforms within each plane, and a tridiagonal solve across them."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence

from solver.backends.cpu.kernels import Sweep
from solver.backends.cpu.modes import NONE, modes_along
from solver.backends.cpu.routine import Routine
from solver.backends.cpu.thread_pool import ThreadPool
from solver.backends.cpu.transforms import Transforms
from solver.backends.cpu.tridiagonal import SharedRing, across_planes
from solver.backends.mpi.exchange import Exchange, Lines
from solver.grid.grid import AXES, VELOCITY, Grid
from solver.grid.halo import Halo, fill_planes
from solver.grid.stencil import Stencils, argument, field
from solver.physics.equations import U, divergence
from surrogate_net.arrays import Array


class NotFiniteError(ArithmeticError):
    """The velocity holds NaN or infinity, which the pressure has not yet spread to other cells."""


class Poisson:
    """Solves for `potential`, from the source that the sweep `source` writes there."""

    def __init__(self, grid: Grid, pool: ThreadPool, source: Sweep, potential: Array, halo: Halo) -> None:
        self._pool, self._source, self._potential, self._halo = pool, source, potential, halo
        self._rows = Lines(grid, pool, grid.order[1])
        self._planes = Lines(self._rows.grid, pool, None if SharedRing.suits(self._rows.grid) else grid.order[0])
        self._exchange = Exchange(grid)
        middle, fast = (modes_along(grid.whole, axis) for axis in grid.order[1:])
        # Where the rows are shared out, their axis is transformed once they have been brought together.
        self._transforms = Transforms(grid, pool, NONE if self._rows.moves else middle, fast)
        self._later = Transforms(self._rows.grid, pool, middle, NONE) if self._rows.moves else None
        self._across = across_planes(self._planes.grid, pool, middle, fast)
        self._fill = Routine.of(fill_planes, grid.shape[0], layout=grid.layout)

    def solve(self, vector: list[Array]) -> bool:
        """Whether the source was finite."""
        self._source(*vector, self._potential)
        self._transforms.forward(self._potential)
        rows = self._rows.there(self._potential)
        if self._later:
            self._later.forward(rows)
        self._across.solve(modes := self._planes.there(rows))
        self._pool.finish()
        grid = self._planes.grid
        finite = not grid.ranks.any(not math.isfinite(modes[grid.layout[5]]))  # the mean mode depends on every cell
        self._planes.back(rows)
        if self._later:
            self._later.backward(rows)
        self._rows.back(self._potential)
        self._transforms.backward(self._potential)
        self._pool.run(self._fill, self._potential, *self._halo.arguments, reach=0)
        self._exchange.after(self._pool, [self._potential])
        return finite


class Pressure:
    """If `total` is a field, each projection adds its pressure to it. The `held` components can be given a nudge."""

    def __init__(
        self,
        s: Stencils,
        pool: ThreadPool,
        halos: list[Halo],
        potential: Array,
        total: Array | None,
        held: Sequence[int],
    ) -> None:
        build = s.grid.device.build
        self._potential, self.total, self.halo = potential, total, build(Halo, s.grid)
        names, nudges = [*VELOCITY, "phi"], [f"nudge_{VELOCITY[i]}" for i in held]
        self._divergence = build(Sweep, "divergence", s, pool, names, {"phi": divergence(s)})
        results = {VELOCITY[i]: U[i] - s.slope_at_face(field("phi"), i) for i in AXES}
        for i, nudge in zip(held, nudges, strict=True):
            results[VELOCITY[i]] += argument(nudge)
        if total is not None:
            results["p"] = field("p") + argument("rate") * field("phi")
        self._correct = build(Sweep, "correction", s, pool, [*names, "p", "rate", *nudges], results, list(results))
        self._halos = [*halos, self.halo][: len(results)]
        self._poisson = build(Poisson, s.grid, pool, self._divergence, potential, self.halo)

    def divergence(self, vector: list[Array]) -> Array:
        """∇·vector, in a field that the next solve overwrites."""
        self._divergence(*vector, self._potential)
        return self._potential

    def solve(self, vector: list[Array]) -> Array:
        """The field φ with ∇²φ = ∇·vector. The next solve overwrites it."""
        self._poisson.solve(vector)
        return self._potential

    def project(self, velocity: list[Array], span: float, nudges: Callable[[], Sequence[float]]) -> None:
        """Remove the gradient that leaves `velocity` divergence-free, as a pressure would over a time `span`.

        `nudges` is called after the solve, so that its sums can share a pass with the divergence.
        """
        potential = self._potential
        if not self._poisson.solve(velocity):
            raise NotFiniteError
        total = potential if self.total is None else self.total
        self._correct(*velocity, potential, total, 1 / span if span else 0.0, *nudges(), halos=self._halos)
