"""Averages over time and over the homogeneous axes: means, Reynolds stresses with the modelled part, and spectra."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import xarray

from solver.grid.backend import Accumulation
from solver.grid.fields import Field
from solver.grid.grid import AXES, AXIS_NAMES, VELOCITY
from solver.grid.parts import Part
from solver.grid.spectra import Shells, line_spectrum, line_wavenumbers
from solver.grid.stencil import field
from solver.physics import equations
from solver.physics.equations import U
from solver.physics.homogeneity import has_shell_spectra
from solver.runs.simulation import Simulation
from solver.runs.statistics.drift import bulk_drift
from solver.runs.statistics.sampling import SamplingError, sampling_error, series_error
from solver.runs.statistics.scalars import about_the_means, scalar_expressions, scalar_size
from surrogate_net.arrays import Array
from surrogate_net.symbolic.expr import Expr

_PAIRS = {VELOCITY[i] + VELOCITY[j]: (i, j) for i, j in equations.UPPER}
_SPECTRA_EVERY = 5  # samples
_LEAST_BATCHES, _MOST_BATCHES = 8, 48
_ROUNDING = 1e-12  # of the sums, which are in float64. Less scatter says nothing of the flow's memory.


def _expressions(simulation: Simulation) -> dict[str, Expr]:
    """Products are formed where the scheme forms them, and only then moved to the centres."""
    s = simulation.stencils
    found = {"p": field("p"), "nu_t": simulation.nu_t}
    for i, name in enumerate(VELOCITY):
        found |= {name: s.to_centre(U[i], i), f"{name}_lower": U[i], name + name: s.to_centre(U[i] * U[i], i)}
    for name, (i, j) in _PAIRS.items():
        stress = -equations.to_edge(s, simulation.nu_t, i, j) * equations.deformation(s, i, j)
        if simulation.closure.has_stress:
            stress += equations.given_stress(s, i, j)
        if i != j:
            found[name] = s.to_centre(s.to_centre(equations.advective_flux(s, i, j), i), j)
            stress = s.to_centre(s.to_centre(stress, i), j)
        found[f"{name}_model"] = stress
    return found | scalar_expressions(simulation)


def natural_size(profiles: Mapping[Any, Any], name: str) -> float:
    """What a profile's rounding errors are in proportion to. One that should be zero has no size of its own."""
    if name == "nu_t":
        return float(abs(profiles[name]).max())
    speed = max(float(np.sqrt(profiles[u] ** 2 + abs(profiles[u + u])).max()) for u in VELOCITY)
    if (size := scalar_size(profiles, name, speed)) is not None:
        return size
    return speed if name in VELOCITY else speed**2


class Averages:
    def __init__(self, simulation: Simulation) -> None:
        self._simulation, self._keys, grid = simulation, simulation.case.statistics, simulation.grid
        self._axes = simulation.context.homogeneous
        self._kept = [axis for axis in AXES if axis not in self._axes]
        # Every rank has the whole of a profile, and only its own block of anything larger.
        self._joined = self._kept if len(self._axes) > 1 else []
        self._grid = grid.whole if len(self._axes) > 1 else grid
        self._shells = Shells(grid) if has_shell_spectra(simulation.case) else None
        self._lines = [a for a in self._axes if grid.is_plain(a) and not grid.is_flat(a) and not self._shells]
        # The weights of the samples and of those with spectra, and the number of samples.
        self._state: dict[str, Array] = {"weights": np.zeros(3)}
        self._sums = None if self._keys.start is None else self._new_sums()
        self._instant_sums = self._new_sums() if self._keys.history_every else None

    def _new_sums(self) -> Accumulation:
        grid = self._simulation.grid
        self._names, over_rows = _expressions(self._simulation), grid.order[1] in self._axes
        self._rows: int = grid.whole.shape[1] if over_rows else 1
        return self._simulation.backend.accumulation(list(self._names.values()), over_rows)

    def instant(self) -> dict[str, Array]:
        """The averages over the homogeneous axes alone, as the flow is now: [x, y, z]."""
        simulation, sums = self._simulation, self._instant_sums
        assert sums is not None
        sums.restore(np.zeros((*sums.sums.shape[:-1], simulation.grid.shape[2])))
        sums.add(1.0, p=simulation.current_pressure(), steepness=simulation.scalars.steepness)
        return self._means(self._totals(sums))

    def _axes_of(self, name: str) -> list[int | None]:
        """The grid's axes along which the ranks share out an array of the state."""
        if name == "sums":
            slow, middle, _ = self._simulation.grid.order
            return [slow, None if self._rows > 1 else middle]
        shared = name.startswith("spectrum_") and not self._joined
        return [None, *(axis if axis in self._kept else None for axis in AXES)] if shared else []

    def parts(self) -> dict[str, Part]:
        state = self._state | ({"sums": self._sums.whole_sums()} if self._sums else {})
        return {name: Part.of(self._simulation.grid, values, self._axes_of(name)) for name, values in state.items()}

    def resume(self, saved: Mapping[str, Array]) -> None:
        if self._sums:
            self._sums.restore(self.parts()["sums"].taken_from(saved, "sums"))
        window = self._simulation.grid.window
        for name in (name for name in saved if name != "sums"):
            own = tuple(slice(None) if axis is None else window[axis] for axis in self._axes_of(name))
            self._state[name] = saved[name][own].copy()

    def _spectra(self) -> dict[str, Array]:
        grid = self._simulation.grid
        velocity = [grid.view(u) for u in self._simulation.velocity]
        found = {"spectrum": self._shells(velocity)} if self._shells else {}
        for axis in self._lines:
            spectra = np.array([line_spectrum(grid, u, axis, self._axes) for u in velocity])
            found[f"spectrum_{AXIS_NAMES[axis]}"] = grid.tiling.joined(spectra, self._joined)
        return found

    def sample(self, dt: float) -> Field | None:
        """Call it after each step. If it takes a sample, it returns the pressure, which may have cost a solve."""
        simulation, weights = self._simulation, self._state["weights"]
        for number, station in enumerate(self._keys.stations):
            if self._shells and simulation.time == station.time:
                self._state[f"station_{number}"] = self._spectra()["spectrum"]
        if (
            self._sums
            and dt
            and simulation.time >= (self._keys.start or 0)
            and simulation.steps % self._keys.every == 0
        ):
            self._sums.add(dt, p=(pressure := simulation.current_pressure()), steepness=simulation.scalars.steepness)
            with_spectra = weights[2] % _SPECTRA_EVERY == 0
            for name, values in self._spectra().items() if with_spectra else ():
                self._state[name] = self._state.get(name, 0) + dt * values
            weights += dt, dt * with_spectra, 1
            self._end_batch(self._sums)
            return pressure
        return None

    def _totals(self, sums: Accumulation) -> Array:
        grid = self._simulation.grid
        return (
            grid.tiling.joined(np.array([grid.mean(total, self._axes) for total in sums.totals()]), self._joined)
            / self._rows
        )

    def _end_batch(self, sums: Accumulation) -> None:
        """For profiles, keep the running totals at the end of each batch. Batches merge in pairs as the run goes on."""
        (weight, _, samples), ended = self._state["weights"], len(self._state.get("batch_weights", ()))
        # Each batch so far has the same number of samples, a power of two.
        length = 2 ** (int((samples - 1) // ended).bit_length() - 1) if ended else 1
        if len(self._axes) < 2 or samples < (ended + 1) * length:
            return
        for name, value in (("batch_weights", weight), ("batch_totals", self._totals(sums))):
            kept = np.array([*self._state.get(name, ()), value])
            self._state[name] = kept[1::2] if len(kept) == _MOST_BATCHES else kept

    def _errors(self, averages: Array) -> dict[str, SamplingError]:
        """Of each profile, from its batches."""
        if len(self._state.get("batch_weights", ())) < _LEAST_BATCHES:
            return {}
        weights, totals = (np.diff(self._state[name], axis=0, prepend=0) for name in ("batch_weights", "batch_totals"))
        whole, means = self._state["weights"][0], self._means(averages)
        # What each batch adds to the run's figures. A stress about a batch's own mean would lack the slow fluctuations.
        moved = [self._means(averages + (t - w * averages) / whole) for t, w in zip(totals, weights, strict=True)]
        scale = len(moved) * np.sqrt(whole / weights.sum())  # the last batch may not have ended
        batches = {name: scale * np.array([one[name] for one in moved]) for name in means}
        for name, values in batches.items():
            values[:, values.std(axis=0) < _ROUNDING * natural_size(means, name)] = 0
        found = {name: sampling_error(values) for name, values in batches.items()}
        if self._simulation.case.forcing.power and not self._kept:
            energy = sum(batches[u + u].ravel() for u in VELOCITY) / 2
            found["nu_t"] = series_error(batches["nu_t"].ravel(), weights, np.asarray(energy))
        for axis, name in enumerate(VELOCITY):
            drift = bulk_drift(self._simulation, axis, self._grid.mean(means[name]).item())
            error, freedom = found[name]
            shape = (error + 1e-300) / self._grid.mean(error + 1e-300)  # so that the drift too vanishes at a wall
            found[name] = SamplingError(np.hypot(error, drift * shape), freedom)
        return found

    def _means(self, averages: Array) -> dict[str, Array]:
        grid, means = self._grid, dict(zip(self._names, averages, strict=True))
        for name, (i, j) in _PAIRS.items():
            means[name] = means[name] - means[name[0]] * means[name[1]]
            if i == j:  # the mean differs between the cell's two faces, and that is no fluctuation
                means[name] -= (means.pop(f"{name[0]}_lower") - means[name[0]]) ** 2
        return means | about_the_means(self._simulation.case, means) | {"p": means["p"] - grid.mean(means["p"])}

    def dataset(self) -> xarray.Dataset | None:
        """On the cells' centres, along the axes that were not averaged over; None if nothing was gathered."""
        grid, (weight, spectra_weight, samples), kept = self._grid, self._state["weights"], self._kept
        coordinates: dict[str, Any] = {AXIS_NAMES[axis]: grid.centres(axis) for axis in kept}
        data: dict[str, Any] = {}
        if self._sums and samples:
            names = list(coordinates)[::-1]
            averages = self._totals(self._sums) / weight
            data = {name: (names, mean.squeeze(self._axes).T) for name, mean in self._means(averages).items()}
            for name, (error, freedom) in self._errors(averages).items():
                attributes = {"degrees_of_freedom": round(freedom, 1)}
                data[f"{name}_error"] = names, error.reshape(data[name][1].shape), attributes
            for axis, letter in ((axis, AXIS_NAMES[axis]) for axis in self._lines):
                values = self._state[f"spectrum_{letter}"].squeeze(tuple(1 + a for a in self._axes if a != axis))
                names = [f"k_{letter}" if a == axis else AXIS_NAMES[a] for a in sorted([axis, *kept])]
                data[f"spectrum_{letter}"] = ["component", *names], values / spectra_weight
                coordinates |= {f"k_{letter}": line_wavenumbers(grid, axis), "component": list(VELOCITY)}
            if self._shells:
                data["spectrum"] = "k", self._state["spectrum"] / spectra_weight
        if passed := [n for n in range(len(self._keys.stations)) if f"station_{n}" in self._state]:
            data["station_spectrum"] = ("station", "k"), [self._state[f"station_{n}"] for n in passed]
            coordinates["station"] = [self._keys.stations[n].time for n in passed]
        coordinates |= {"k": self._shells.wavenumbers} if self._shells else {}
        return xarray.Dataset(data, coordinates, {"samples": int(samples)}) if data else None
