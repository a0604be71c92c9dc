"""What a back end implements: memory for fields, loops over the grid from expressions, and the linear solves.

A back end may put work off, to fuse it with what follows. Nothing outside it can tell, since each access to a `Field`
waits for that work.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from solver.grid.fields import Faces, Field, Fields, FieldSpec
from solver.grid.grid import Grid
from solver.grid.halo import Halo
from solver.grid.point_function import PointFunction
from solver.grid.row_function import RowFunction
from solver.grid.stencil import Argument, Cell, Stencils
from surrogate_net.arrays import Array, aligned_zeros
from surrogate_net.codegen.compiled import Compiled
from surrogate_net.symbolic.evaluate import evaluate
from surrogate_net.symbolic.expr import Expr, variable, variables

Given = Mapping[str, Any]  # numbers, and fields that stand in for those of their names


class HaloTooThinError(Exception):
    """A kernel reads further than the grid's halo goes. A `Simulation` then sets itself up with a deeper one."""

    def __init__(self, reach: int) -> None:
        super().__init__(f"a stencil reaches {reach} cells, which is past the grid's halo")
        self.reach = reach


class Loop:
    """A pass over the grid. Its expressions decide the fields and numbers that it takes, and how far it reads."""

    def __init__(self, backend: Backend, expressions: Iterable[Expr], written: Iterable[str] = ()) -> None:
        self._fields, keys = backend.fields, variables(expressions)
        cells = [key for key in keys if isinstance(key, Cell)]
        self.field_names = sorted({*(cell.field for cell in cells), *written})
        self.number_names = sorted(key.name for key in keys if isinstance(key, Argument))
        self.parameters = self.field_names + self.number_names
        self.reach = max((abs(step) for cell in cells for step in cell.offset), default=0)
        if self.reach > backend.grid.halo_depth:
            raise HaloTooThinError(self.reach)

    def _named(self, names: Iterable[str], given: Given) -> list[Field]:
        fields = self._fields
        return [given[name] if name in given else fields[name] for name in names]

    def _arguments(self, given: Given) -> list[Any]:
        """The memory of each field, and then the numbers."""
        fields = self._fields
        memories = [(given[name] if name in given else fields[name]).memory for name in self.field_names]
        return memories + [given[name] for name in self.number_names]


class Assignments(NamedTuple):
    """Each field in `results` is set to its expression. All are worked out before any is written."""

    name: str
    results: Mapping[str, Expr]
    only_if: Mapping[str, str] = {}  # a field is left alone in a call where this number is 0
    shared: Sequence[Expr] = ()  # that neighbouring cells both use, such as the flux between them
    fills_halos: bool = True  # of the fields that have one


class Kernel(Loop, ABC):
    def __init__(self, backend: Backend, assignments: Assignments) -> None:
        conditions = [variable(Argument(name)) for name in assignments.only_if.values()]
        super().__init__(backend, [*assignments.results.values(), *conditions], assignments.results)
        specs = backend.fields.specs
        self.filled = [name for name in assignments.results if assignments.fills_halos and specs[name].has_halo]

    @abstractmethod
    def __call__(self, **given: Field | float) -> None: ...


class NetworkKernel(Loop, ABC):
    """A kernel with a network inlined at every cell. It fills the halos of the results that have one."""

    def __init__(self, backend: Backend, function: PointFunction) -> None:
        super().__init__(backend, [*function.inputs, *function.results.values()], function.results)
        self.filled = [name for name in function.results if backend.fields.specs[name].has_halo]

    @abstractmethod
    def __call__(self, **given: Field) -> None: ...

    @abstractmethod
    def take_fallbacks(self) -> int:
        """How often, since the last call, the surrogate's guard has sent a cell to the exact network."""


class Reduction(Loop, ABC):
    """The means over the box of some expressions, and the largest values of others, which must be ≥ 0."""

    @abstractmethod
    def start(self, **numbers: float) -> None: ...

    @abstractmethod
    def results(self) -> list[float]: ...


class Accumulation(Loop, ABC):
    """Running sums of expressions in float64, at each cell or, with `over_rows`, summed over each plane's rows."""

    def __init__(self, backend: Backend, values: Sequence[Expr], over_rows: bool) -> None:
        super().__init__(backend, values)
        self._grid, self._wait = backend.grid, backend.wait
        planes, rows, _, _, pitch, _ = self._grid.layout.tolist()
        self.sums = backend.array(np.zeros((planes, 1 if over_rows else rows, len(values), pitch)))

    @abstractmethod
    def add(self, weight: float, **given: Field | float) -> None: ...

    def whole_sums(self) -> Array:
        """Indexed [plane, row, expression, column], with the rows of other blocks added if rows are summed."""
        self._wait()
        sums, grid = np.asarray(self.sums)[..., : self._grid.shape[2]], self._grid
        return grid.tiling.group(grid.order[1:2]).sum(sums) if sums.shape[1] == 1 else sums

    def restore(self, whole_sums: Array) -> None:
        sums, grid = np.zeros(self.sums.shape), self._grid
        if whole_sums.shape[1] > 1 or not grid.window[grid.order[1]].start:
            sums[..., : grid.shape[2]] = whole_sums
        self._wait()
        self.sums[:] = sums

    def totals(self) -> Array:
        """Indexed [expression, x, y, z]."""
        cells = np.moveaxis(self.whole_sums(), 2, 0)
        return cells.transpose(0, *(1 + np.argsort(self._grid.order)))


class Points(NamedTuple):
    """Of one velocity component, in and beside one body."""

    indices: Array
    drag: Array  # per unit of time, of all the bodies together; infinite inside
    volumes: Array  # times this body's share of the force
    applied: int  # how many, from the first, it slows. A later body slows the rest, so all measure the same change.


class PointDrag(ABC):
    """Slows the velocity at each body's points, as u / (1 + span · drag), and sums the momentum that this removes."""

    @abstractmethod
    def apply(self, span: float, weight: float) -> None: ...

    @abstractmethod
    def removed(self) -> Array:
        """(bodies, 3): the sum in this block since `clear`, with each call's weight."""

    @abstractmethod
    def clear(self) -> None: ...

    def refresh(self) -> None:  # noqa: B027
        """Take up changes that were made in place to the points' drag."""


class Backend(ABC):
    """For one flow. Unless a subclass says otherwise, memory is NumPy's and no work is put off."""

    threads = 1
    row_function: type[RowFunction] = RowFunction

    def __init__(self, stencils: Stencils, specs: Mapping[str, FieldSpec], faces: Faces) -> None:
        self.stencils, self.grid, self.fields = stencils, stencils.grid, Fields(self, specs, faces)

    def array(self, values: Array) -> Any:
        return values

    def allocate(self, count: int) -> list[Any]:
        """The memory of so many fields, full of zeros."""
        length = self.grid.field_length
        return list(aligned_zeros(count * length, self.grid.precision).reshape(count, length))

    def wait(self) -> None:  # noqa: B027
        """Let Python see the results of all the work that was asked for."""

    def synchronise(self) -> None:
        """Return once that work is done, as a timing needs."""
        self.wait()

    @abstractmethod
    def halo(self) -> Halo: ...

    @abstractmethod
    def kernel(self, assignments: Assignments) -> Kernel: ...

    @abstractmethod
    def network_kernel(
        self, function: PointFunction, model: Compiled | None, precision: str, libm: bool
    ) -> NetworkKernel:
        """Its arithmetic is in `precision`, with the C library's functions if `libm`. With no model, outputs are 0."""

    @abstractmethod
    def reduction(self, name: str, means: Sequence[Expr], maxima: Sequence[Expr]) -> Reduction: ...

    @abstractmethod
    def accumulation(self, values: Sequence[Expr], over_rows: bool) -> Accumulation: ...

    @abstractmethod
    def poisson(self, potential: Field) -> Callable[[], bool]:
        """What replaces the field f by a solution of ∇²φ = f, with its halo, and tells whether f was finite."""

    @abstractmethod
    def implicit_diffusion(
        self, fields: Sequence[Field], diffusivity: float
    ) -> Callable[[Sequence[Field], float], None]:
        """What takes fields f and a weight, and replaces each by the solution of (1 − weight · diffusivity · ∂²) u = f.

        The derivative is across the planes, and the boundary conditions are those of `fields`.
        """

    @abstractmethod
    def point_drag(self, velocity: Sequence[Field], points: Sequence[Sequence[Points]]) -> PointDrag:
        """`points` is indexed [body][component]."""

    def kernel_of_means(self, axes: Sequence[int], target: str, value: Expr) -> Callable[[], None]:
        """What sets a field to an expression in the means of two others along `axes`. It may overwrite those two."""

        def mean(key: Cell) -> Array:
            return self.grid.mean(self.grid.view(self.fields[key.field]), axes)

        def run() -> None:
            with np.errstate(all="ignore"):
                self.fields[target].put(evaluate([value], mean)[0])

        return run


class Device(ABC):
    """Where flows run. `name` is what `--device` calls it."""

    name: str
    gpu: str | None = None  # the card's name
    takes_ranks = False
    working_fields = 0  # the memory that its kernels take as they run, in fields

    @abstractmethod
    def backend(
        self, stencils: Stencils, specs: Mapping[str, FieldSpec], faces: Faces, threads: int | None
    ) -> Backend: ...

    @abstractmethod
    def free_bytes(self) -> int: ...

    @abstractmethod
    def dense_axes(self, grid: Grid) -> set[int]:
        """Those along which the pressure solve multiplies by a matrix of eigenvectors."""
