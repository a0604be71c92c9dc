"""The dynamic Smagorinsky coefficient (Germano et al. 1991, with Lilly's least squares), worked out once a step.

With ^ a test filter of weights ¼, ½, ¼, and α its width over the grid's (√6 along each filtered axis,
as for the box filter of the same second moment),

    L_ij = (u_i u_j)^ − û_i û_j,    M_ij = 2 [(Δ² |S| S_ij)^ − α² Δ² |Ŝ| Ŝ_ij],
    C = max(⟨L_ij M_ij⟩ / ⟨M_ij M_ij⟩, 0),

where ⟨⟩ is the mean along the homogeneous axes, or a local mean if there are none: the test filter, applied
several times.
"""

from collections.abc import Callable
from functools import partial

from solver.grid.backend import Assignments, Backend
from solver.grid.grid import VELOCITY
from solver.grid.stencil import Cell, field
from solver.physics.closures.quantities import quantities
from solver.physics.equations import UPPER
from solver.physics.fields import CENTRED, GERMANO, MODEL_STRESS, TEST_FILTERED
from surrogate_net.symbolic.expr import Expr, call, rewrite, substitute, total, variable

_LOCAL_PASSES = 4


def _coefficient(lm: Expr, mm: Expr) -> Expr:
    return call("select", call("less", 0, mm), call("max", lm, 0) / mm, 0)


class _LocalCoefficient:
    """From means over the neighbours along `axes`. Two fields that have served their turn hold every other pass."""

    def __init__(self, backend: Backend, axes: list[int]) -> None:
        means = [backend.stencils.filtered(field(name), axes) for name in GERMANO]
        self._names = (*GERMANO, *CENTRED[:2])
        self._fields = backend.fields.each(self._names)
        self._filter = backend.kernel(Assignments("local_mean", dict(zip(CENTRED, means, strict=False))))
        self._ratio = backend.kernel(Assignments("coefficient", {"dynamic_coefficient": _coefficient(*means)}))

    def __call__(self) -> None:
        fields = self._fields
        for _ in range(_LOCAL_PASSES - 1):
            self._filter(**dict(zip(self._names, fields, strict=True)))
            fields = fields[2:] + fields[:2]
        self._ratio(**dict(zip(self._names, fields, strict=True)))


class DynamicCoefficient:
    def __init__(self, backend: Backend, homogeneous: tuple[int, ...]) -> None:
        s, active = backend.stencils, backend.grid.active_axes
        # It does not filter across walls, unless that would leave fewer than two axes.
        filtered = [axis for axis in active if axis not in s.grid.walled]
        filtered = filtered if len(filtered) > 1 else active

        smooth = partial(s.filtered, axes=filtered)
        named = quantities(s)
        stresses = [named["delta"] ** 2 * named["strain"] * named[f"s{pair}"] for pair in UPPER.values()]
        first = dict(zip(CENTRED + MODEL_STRESS, [*(named[u] for u in VELOCITY), *stresses], strict=True))
        first |= {hat: smooth(field(u)) for hat, u in zip(TEST_FILTERED, VELOCITY, strict=True)}

        def on_hats(node: Expr) -> Expr | None:
            return (
                variable(Cell(f"{node.value.field}_hat", node.value.offset)) if isinstance(node.value, Cell) else None
            )

        ratio = 6 ** (len(filtered) / len(active))
        # L is taken in the frame of the cell's own velocity. In a fast, smooth stream it would else be rounding error.
        own = {variable(name): field(name) for name in CENTRED}  # a plain variable stays put when the filter shifts
        u = [velocity - frame for frame, velocity in own.items()]
        u_hat = list(map(smooth, u))
        coarse = rewrite(stresses, on_hats)
        m = [2 * (smooth(field(model)) - ratio * stress) for model, stress in zip(MODEL_STRESS, coarse, strict=True)]
        weights = [1 + (i != j) for i, j in UPPER]
        resolved = substitute([smooth(u[i] * u[j]) - u_hat[i] * u_hat[j] for i, j in UPPER], own)
        second = {
            "lm": total(w * a * b for w, a, b in zip(weights, resolved, m, strict=True)),
            "mm": total(w * a * a for w, a in zip(weights, m, strict=True)),
        }
        is_local = not set(homogeneous) & set(active)
        self._steps: list[Callable[[], None]] = [
            backend.kernel(Assignments("test_filter", first)),
            backend.kernel(Assignments("germano", second, fills_halos=is_local)),
            _LocalCoefficient(backend, filtered)
            if is_local
            else backend.kernel_of_means(homogeneous, "dynamic_coefficient", _coefficient(*map(field, GERMANO))),
        ]

    def update(self) -> None:
        for step in self._steps:
            step()
