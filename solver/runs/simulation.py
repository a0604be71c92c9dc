"""A flow on a chosen device and ranks, with its state for checkpoints and its fields for output."""

from collections.abc import Mapping

import numpy as np

from solver.backends.mpi.splitting import block_of
from solver.case.case import Case
from solver.grid.backend import Backend, Device, HaloTooThinError
from solver.grid.fields import Field
from solver.grid.grid import AXES, MAX_HALO_DEPTH, VELOCITY
from solver.grid.halo import Halo
from solver.grid.meshing import grid_of
from solver.grid.parts import Part
from solver.grid.ranks import ALONE, Ranks
from solver.grid.stencil import Stencils
from solver.physics.closures.definition import Closure, load_closure
from solver.physics.fields import PREDICTED, RATES, WRITTEN, fields_of
from solver.physics.homogeneity import with_axes
from solver.physics.initial import initial_velocity
from solver.physics.initial_scalars import initial_scalars
from solver.physics.step import Flow, implicit_axis
from solver.runs.devices import open_device
from solver.runs.memory import require_memory
from surrogate_net.arrays import Array
from surrogate_net.errors import InputError
from surrogate_net.files import reading


class Simulation(Flow):
    """A case's flow at its start, or in a `saved` one. `closure` stands in for the one that the case names.

    On the `device` "cuda" the stored fields stay on the GPU. `grid.view` and all the methods give NumPy arrays.
    On several `ranks`, the grid and the fields are those of this one's block, and all must make the same calls.
    """

    def __init__(
        self,
        case: Case,
        threads: int | None = None,
        closure: Closure | None = None,
        saved: Mapping[str, Array] | None = None,
        device: str | Device = "cpu",
        ranks: Ranks = ALONE,
    ) -> None:
        self.device, self.ranks = open_device(device), ranks
        closure, halo_depth = closure or load_closure(case.closure.name), 2 if case.scalars else 1
        while True:  # only the kernels know how deep a halo they need
            try:
                return self._set_up(case, threads, closure, saved, halo_depth)
            except HaloTooThinError as error:
                if error.reach > min(MAX_HALO_DEPTH, *(count for count in case.grid.cells if count > 1)):
                    raise
                halo_depth = error.reach

    def _backend(self, case: Case, threads: int | None, closure: Closure, halo_depth: int) -> Backend:
        if self.ranks.size > 1 and not self.device.takes_ranks:
            raise InputError(f"a run on the device {self.device.name!r} takes one rank")
        whole = grid_of(case, halo_depth)
        grid = block_of(whole, self.ranks, implicit_axis(case, whole) is not None)
        require_memory(case, grid, closure, self.device)
        stencils = Stencils(grid, case.fluid.viscosity)
        return self.device.backend(stencils, fields_of(case), case.boundaries.bounded_faces, threads)

    def _set_up(
        self, case: Case, threads: int | None, closure: Closure, saved: Mapping[str, Array] | None, halo_depth: int
    ) -> None:
        with reading(case.name):
            case = with_axes(case)
            super().__init__(case, self._backend(case, threads, closure, halo_depth), closure)
            start = [np.zeros(1)] * 3 if saved else initial_velocity(case, self.grid)
            self.set_scalars([np.zeros(1)] * len(self.scalars) if saved else initial_scalars(case, self.grid))
        if self.closure.held:
            self.closure.update_within_step()  # to compile it, before there are results that it could disturb
        self.set_velocity(start.pop(0) for _ in VELOCITY)  # each is let go before more memory is touched
        if saved:
            self.restore({name: part.taken_from(saved, name) for name, part in self.parts().items()})
        # Each kernel compiles on its first call, which must not fall in a timed step.
        spare = self.acceleration()
        if self.momentum.implicit_solve:
            self.momentum.implicit_solve(spare, 0.0)
        for scalar in self.scalars:
            scalar.compile(self.scalars.numbers(self.time))
        self.measure()
        self.closure.counts.fill(0)

    @property
    def _saved_fields(self) -> dict[str, Field]:
        return {name: field for name, field in self.state.items() if self.state.specs[name].is_saved}

    @property
    def _saved_faces(self) -> dict[str, tuple[Halo, int, int]]:
        halos = {name: field.boundary for name, field in self.state.items() if self.state.specs[name].saves_faces}
        return {
            f"{name}_face_{axis}_{side}": (halo, axis, side)
            for name, halo in halos.items()
            for axis, side in halo.fixed
        }

    @property
    def _saved_numbers(self) -> dict[str, Array]:
        return self.forcing.state | (self.limits.state if self.limits else {})

    def parts(self) -> dict[str, Part]:
        """All that the coming steps depend on, in a form that fits any device and ranks. The next step changes it."""
        grid, numbers = self.grid, {"time": np.array([self.time]), "steps": np.array([self.steps])}
        parts = {name: Part.of(grid, values) for name, values in (numbers | self._saved_numbers).items()}
        for name, field in self._saved_fields.items():
            parts[name] = Part.of(grid, grid.padded(np.asarray(field)).transpose(grid.order), grid.order)
        for name, (halo, axis, side) in self._saved_faces.items():
            along = [None if other == axis else other for other in AXES]
            parts[name] = Part.of(grid, halo.get(axis, side), along, (axis, side))
        return parts

    def copy_state(self) -> dict[str, Array]:
        return {name: part.values.copy() for name, part in self.parts().items()}

    def restore(self, state: Mapping[str, Array]) -> None:
        for name, field in self._saved_fields.items():
            with field.editing() as values:
                self.grid.padded(values).transpose(self.grid.order)[:] = state[name]
        for name, (halo, axis, side) in self._saved_faces.items():
            halo.set(axis, side, state[name])
        for name, values in self._saved_numbers.items():
            values[:] = state[name]
        self.time, self.steps = state["time"].item(), state["steps"].item()
        self.context.move_walls(self.time)
        self.walls.follow_restored_state()
        self.bodies.clear_forces()

    def max_divergence(self) -> float:
        values = self.grid.view(self.pressure.divergence(self.velocity))
        return float(self.ranks.max(max(values.max(), -values.min())))

    def borrow_fields(self) -> dict[str, Array]:
        """u, v, w, p, ν_t, any stress and scalars, and the centred velocity, in arrays that the next step changes.

        They are indexed [x, y, z]. The pressure has mean 0.
        """
        view, pressure = self.grid.view, self.grid.view(self.current_pressure())
        spare = self.state.each((*RATES, PREDICTED[0]))  # which hold nothing between steps
        room = [view(field) if field.is_on_host else np.empty_like(pressure) for field in spare]
        fields = {name: view(self.state[name]) for name in WRITTEN if name in self.state}
        fields |= {scalar.name: view(scalar.field) for scalar in self.scalars}
        fields["p"] = np.subtract(pressure, self.grid.mean(pressure).astype(pressure.dtype), room[3])
        for i, name in enumerate(VELOCITY):
            fields[f"{name}_centre"] = np.add(fields[name], view(self.velocity[i], self.grid.step(i)), room[i])
            room[i] /= 2
        return fields

    def fields(self) -> dict[str, Array]:
        """Copies of u, v, w, p, ν_t, any stress and the scalars."""
        wanted = (*WRITTEN, *self.case.scalars)
        return {name: values.copy("K") for name, values in self.borrow_fields().items() if name in wanted}
