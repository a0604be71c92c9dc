"""The dynamic Smagorinsky coefficient (Germano et al. 1991, with Lilly's least squares), worked out once a step.

With ^ a test filter of weights ¼, ½, ¼, and α its width over the grid's (√6 along each filtered axis,
as for the box filter of the same second moment),

    L_ij = (u_i u_j)^ − û_i û_j,    M_ij = 2 [(Δ² |S| S_ij)^ − α² Δ² |Ŝ| Ŝ_ij],
    C = max(⟨L_ij M_ij⟩ / ⟨M_ij M_ij⟩, 0),

where ⟨⟩ is the mean along the homogeneous axes, or a local mean if there are none: the test filter, applied
several times.
"""

from __future__ import annotations

from functools import partial

import numpy as np

from solver.backends.cpu.kernels import Sweep
from solver.backends.cpu.thread_pool import ThreadPool
from solver.grid.grid import VELOCITY
from solver.grid.halo import Halo
from solver.grid.stencil import Cell, Stencils, field
from solver.physics.closures.quantities import quantities
from solver.physics.equations import UPPER
from surrogate_net.arrays import Array
from surrogate_net.symbolic.evaluate import evaluate
from surrogate_net.symbolic.expr import Expr, call, rewrite, substitute, total, variable
from surrogate_net.symbolic.formula import input_variables

_LOCAL_PASSES = 4
_TERMS = ("above", "below")


def coefficient(above: Expr, below: Expr) -> Expr:
    return call("select", call("less", 0, below), call("max", above, 0) / below, 0)


class MeanRatio:
    """Sets a field to the coefficient, from the means of two others along `axes`. It may overwrite those two."""

    def __init__(self, s: Stencils, axes: tuple[int, ...]) -> None:
        self._grid, self._axes, self._formula = s.grid, axes, coefficient(*input_variables(2))

    def __call__(self, above: Array, below: Array, out: Array) -> None:
        means = [self._grid.mean(self._grid.view(values), self._axes) for values in (above, below)]
        with np.errstate(all="ignore"):
            self._grid.put(out, *evaluate([self._formula], means.__getitem__))


class LocalRatio:
    """Does the same from means over the neighbours along `axes`. It overwrites two `spare` fields too."""

    def __init__(self, s: Stencils, pool: ThreadPool, axes: list[int], spare: list[Array]) -> None:
        build, self._spare, self._halos = s.grid.device.build, spare, [s.grid.device.build(Halo, s.grid)] * 2
        means = {f"mean_{name}": s.filtered(field(name), axes) for name in _TERMS}
        self._filter = build(Sweep, "local_mean", s, pool, [*_TERMS, *means], means, list(means))
        self._ratio = build(Sweep, "coefficient", s, pool, [*_TERMS, "out"], {"out": coefficient(*means.values())})

    def __call__(self, above: Array, below: Array, out: Array) -> None:
        terms, means = [above, below], self._spare
        for values, halo in zip(terms, self._halos, strict=True):
            halo.fill(values)
        for _ in range(_LOCAL_PASSES - 1):
            self._filter(*terms, *means, halos=self._halos)
            terms, means = means, terms
        self._ratio(*terms, out)


class DynamicCoefficient:
    def __init__(self, s: Stencils, pool: ThreadPool, homogeneous: tuple[int, ...], out: Array) -> None:
        build, moving, self._out, self._pool = s.grid.device.build, s.grid.active_axes, out, team
        # It does not filter across walls, unless that would leave fewer than two axes.
        filtered = [axis for axis in moving if axis not in s.grid.walled]
        filtered = filtered if len(filtered) > 1 else moving

        smooth = partial(s.filtered, axes=filtered)
        named = quantities(s)
        stresses = [named["delta"] ** 2 * named["strain"] * named[f"s{pair}"] for pair in UPPER.values()]
        centred, hats = ([f"{u}_{role}" for u in VELOCITY] for role in ("centre", "hat"))
        models = [f"model_{i}{j}" for i, j in UPPER]
        first = dict(zip(centred + models, [*(named[u] for u in VELOCITY), *stresses], strict=True))
        first |= {hat: smooth(field(u)) for hat, u in zip(hats, VELOCITY, strict=True)}

        def on_hats(node: Expr) -> Expr | None:
            return (
                variable(Cell(f"{node.value.field}_hat", node.value.offset)) if isinstance(node.value, Cell) else None
            )

        ratio = 6 ** (len(filtered) / len(moving))
        # L is taken in the frame of the cell's own velocity. In a fast, smooth stream it would else be rounding error.
        own = {variable(name): field(name) for name in centred}  # a plain variable stays put when the filter shifts
        u = [velocity - frame for frame, velocity in own.items()]
        u_hat = list(map(smooth, u))
        coarse = rewrite(stresses, on_hats)
        m = [2 * (smooth(field(model)) - ratio * stress) for model, stress in zip(models, coarse, strict=True)]
        weights = [1 + (i != j) for i, j in UPPER]
        resolved = substitute([smooth(u[i] * u[j]) - u_hat[i] * u_hat[j] for i, j in UPPER], own)
        second = {
            "above": total(w * a * b for w, a, b in zip(weights, resolved, m, strict=True)),
            "below": total(w * a * a for w, a in zip(weights, m, strict=True)),
        }
        self._fields = s.grid.zeros(len(first) + 2)
        self._first = build(Sweep, "test_filter", s, pool, [*VELOCITY, *first], first, list(first))
        self._second = build(Sweep, "germano", s, pool, [*first, *second], second)
        self._scalar = build(Halo, s.grid)
        self._ratio: MeanRatio | LocalRatio
        if set(homogeneous) & set(moving):
            self._ratio = build(MeanRatio, s, homogeneous)
        else:
            self._ratio = LocalRatio(s, pool, filtered, self._fields[:2])

    def update(self, velocity: list[Array], halos: list[Halo]) -> None:
        self._first(*velocity, *self._fields[:-2], halos=[self._scalar] * 9 + halos)
        self._second(*self._fields)
        self._pool.finish()
        self._ratio(self._fields[-2], self._fields[-1], self._out)
        self._pool.finish()
