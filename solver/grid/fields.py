"""The fields of a flow, by name. What is known of each decides its memory, its halo, and where it is saved."""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import DTypeLike

from solver.grid.grid import Grid
from solver.grid.halo import Halo
from surrogate_net.arrays import Array

Faces = Mapping[tuple[int, int], str]  # the kind of each bounded face, by its axis and side


class FieldSpec(NamedTuple):
    """On a bounded face, a field has no slope unless its value is fixed there."""

    on_faces: int | None = None  # the axis across whose faces it lies, or None for the centres
    fixed_on: Mapping[str, Collection[int]] = {}  # for each kind of face, the axes across which its value is fixed
    has_halo: bool = True
    halo_of: str | None = None  # the field whose boundary conditions and values it shares
    is_saved: bool = False  # in a checkpoint, since the next step depends on it
    saves_faces: bool = False  # likewise for its values on the faces
    long_name: str | None = None  # in the output, if it is written


@dataclass(eq=False)
class Field:
    """Every access from Python first waits for the kernels that have been asked for. Only back ends use `memory`."""

    grid: Grid
    memory: Any
    halo: Halo | None
    wait: Callable[[], None]

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> Array:
        """All that is stored, flat. From a GPU, a read-only copy."""
        self.wait()
        return np.array(self.memory, dtype, copy=copy)

    def __getitem__(self, indices: Array) -> Array:
        """The values at some of `Grid.indices`."""
        self.wait()
        return self.memory[indices]

    @property
    def is_on_host(self) -> bool:
        return isinstance(self.memory, np.ndarray)

    @property
    def boundary(self) -> Halo:
        assert self.halo is not None
        return self.halo

    def layer(self, axis: int, index: int) -> Array:
        """One layer of cells, with one entry along `axis`."""
        if not self.is_on_host:  # only this layer leaves the GPU
            return self[self.grid.layer_indices(axis, index)]
        return self.grid.view(self)[(slice(None),) * axis + (slice(index, index + 1 or None),)]

    @contextmanager
    def editing(self) -> Iterator[Array]:
        """All that is stored, flat, to be changed in place."""
        values = np.asarray(self) if self.is_on_host else np.array(self)
        yield values
        if not self.is_on_host:
            self.memory[:] = values

    def put(self, cells: Array | float) -> None:
        """Set the cells, indexed [x, y, z]. The halo is left as it was."""
        with self.editing() as values:
            self.grid.view(values)[:] = cells

    def fill_halo(self) -> None:
        self.wait()
        self.boundary.fill(self.memory)

    def swap(self, other: Field) -> None:
        self.memory, other.memory = other.memory, self.memory

    def with_halo(self, halo: Halo | None) -> Field:
        """The same memory, under other boundary conditions."""
        return replace(self, halo=halo)


class Storage(Protocol):
    grid: Grid

    def allocate(self, count: int) -> list[Any]: ...
    def halo(self) -> Halo: ...
    def wait(self) -> None: ...


class Fields(dict[str, Field]):
    """Those that have memory. Any other in `specs` gets it, full of zeros, when it is first looked up."""

    def __init__(self, storage: Storage, specs: Mapping[str, FieldSpec], faces: Faces) -> None:
        self._storage, self.specs, self._faces = storage, specs, faces

    def allocate(self, names: Iterable[str]) -> None:
        """In one block, which lets the system use large pages."""
        names = [name for name in names if name not in self]
        for name, memory in zip(names, self._storage.allocate(len(names)), strict=True):
            self[name] = Field(self._storage.grid, memory, self._halo(self.specs[name]), self._storage.wait)

    def _halo(self, spec: FieldSpec) -> Halo | None:
        if spec.halo_of or not spec.has_halo:
            return self[spec.halo_of].halo if spec.halo_of else None
        halo = self._storage.halo()
        for (axis, side), kind in self._faces.items():
            if axis in spec.fixed_on.get(kind, ()):
                halo.fix(axis, side, on_face=axis == spec.on_faces)
        return halo

    def __missing__(self, name: str) -> Field:
        self.allocate([name])
        return self[name]

    def each(self, names: Iterable[str]) -> list[Field]:
        return [self[name] for name in names]
