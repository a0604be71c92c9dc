"""`compare`: one case with the exact network, its surrogates and Smagorinsky, for speed and for accuracy."""

from collections.abc import Callable, Mapping
from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path
from time import perf_counter
from typing import Any

import joblib
import numpy as np
from matplotlib.figure import Figure

from solver.backends.machine import usable_cores
from solver.case.case import Case, load_case
from solver.grid.backend import Device
from solver.physics.closures.definition import Closure, load_closure
from solver.physics.closures.model import FREE_NETWORK, ClosureModel
from solver.physics.fields import RATES
from solver.runs import folders, output
from solver.runs.audit import Sample, random_nodes, sample
from solver.runs.devices import open_device
from solver.runs.march import March
from solver.runs.progress import Bars
from solver.runs.series import columns
from solver.runs.simulation import Simulation
from solver.runs.surrogates import fit_surrogate, sampled
from solver.studies.explaining import formula_beside
from solver.studies.reports import timing
from solver.studies.reports.figures import runtime
from solver.studies.reports.findings import Findings
from solver.studies.reports.slices import Plane
from surrogate_net.arrays import Array
from surrogate_net.errors import InputError
from surrogate_net.files import protecting_inputs
from surrogate_net.notebook import Shown

_FILES = r"report\.html|compare\.json|(runtime|history|viscosity|formula)\.png"
_ERROR_CHECKS = 60  # over a run, at most


class Comparison(Findings, Shown):
    def __str__(self) -> str:
        summary = self.summary
        lines = [f"{'':<26}ns per cell per step   speed over exact"]
        for name, label in timing.labels(summary["runs"]).items():
            run = summary["runs"][name]
            gain = "{median:.2f}x ({low:.2f} to {high:.2f})".format(**run["speed_up_over_exact"])
            lines.append(f"{label:<26}{run['ns_per_cell_step']:20.4g}   {gain}")
        lines.append(
            f"Best surrogate: error in nu_t {summary['viscosity_error']:.2%}, energy within "
            f"{summary['energy_difference']:.2%}, {summary['fallback_fraction']:.4%} of nodes fell back."
        )
        return "\n".join(lines + summary["notes"])

    def figure(self) -> Figure:
        return runtime(self)


def _fitted(closure: Closure, samples: list[Sample], case: Case, method: str) -> tuple[Closure, float]:
    assert closure.network is not None
    start = perf_counter()
    surrogate = fit_surrogate(closure.network, samples, case.closure.tolerance, method, case.seed)
    return replace(closure, surrogate=surrogate), perf_counter() - start


class _Study:
    """One simulation serves for every run and timing, with each closure's kernel swapped in by turns."""

    def __init__(self, case: Case, closure: Closure, threads: int | None, device: Device, bars: Bars) -> None:
        self._bars, self._threads = bars, threads or usable_cores()
        self.seconds: dict[str, dict[str, float | None]] = {"compile": {}, "fit": {}}
        self.kernels: dict[str, ClosureModel] = {}
        start = perf_counter()
        with bars.working("Compiling the solver"):
            self.simulation = Simulation(case.with_settings({"closure.mode": "exact"}), threads, closure, device=device)
        self.seconds["compile"]["solver with the exact network"] = perf_counter() - start
        self.result = Comparison(case, {"exact": closure}, Plane(self.simulation))
        self.kernels["exact"] = self.simulation.closure
        self._start = self.chosen = self.simulation.copy_state()

    def add(self, name: str, closure: Closure, mode: str) -> None:
        start = perf_counter()
        with self._bars.working(f"Compiling: {name}"):
            self.simulation.use_closure(closure, mode)
            self.kernels[name], self.result.closures[name] = self.simulation.closure, closure
            self.results(name)
        self.seconds["compile"][name] = perf_counter() - start

    def start_fit(self, name: str, method: str, samples: list[Sample]) -> Callable[[], None]:
        """Fit in another process, while this one compiles. The function that it returns waits, and adds the result."""
        closure, case = self.result.closures["exact"], self.result.case
        is_needed = method != "auto" or closure.surrogate is None
        jobs = [joblib.delayed(_fitted)(closure, samples, case, method)] * is_needed
        fits = joblib.Parallel(min(self._threads, 2) if jobs else 1, return_as="generator")(jobs)

        def finish() -> None:
            with self._bars.working(f"Fitting: {name}") if is_needed else nullcontext():
                ((fitted, seconds),) = list(fits) or [(closure, closure.fit_seconds)]
            self.seconds["fit"][name] = seconds
            self.add(name, fitted, "surrogate")

        return finish

    def results(self, name: str) -> Array:
        """That kernel's ν_t and any stress on the present flow, whose own closure is left as it was."""
        simulation, kernel = self.simulation, self.kernels[name]
        kernel.update(nu_t=(spare := simulation.state[RATES[0]].with_halo(simulation.eddy_viscosity.halo)))
        found = np.array(
            [simulation.grid.view(values) for values in (spare, *simulation.state.each(kernel.results[1:]))]
        )
        own = simulation.closure
        if own.results[1:] or own.unsmoothed or own.held:  # the kernels share those fields
            own.update()
        return found

    def _restart(self, name: str) -> March:
        timing.start_from(self.simulation, self._start, self.kernels[name])
        return March(self.simulation)

    def run_exact(self) -> list[Sample]:
        march, rows, highest = self._restart("exact"), [], -np.inf
        samples: list[Sample] = []
        decays = not (self.simulation.grid.bounded or self.simulation.forcing.axes)
        for row in sampled(self._bars.follow("Running: exact", march), march, samples):
            rows.append(row)
            if row["dissipation"] > highest if decays else march.fraction_done >= 1:
                highest = row["dissipation"]
                self.chosen, self.result.chosen_time = self.simulation.copy_state(), row["time"]
        self.result.series["exact"] = columns(rows)
        return samples

    def run(self, name: str, checked: tuple[str, ...] = ()) -> March:
        """Along the run, measure the `checked` kernels against the exact one, at every cell of the same flow."""
        march, rows, done = self._restart(name), [], -1
        for row in self._bars.follow(f"Running: {name}", march):
            rows.append(row)
            if checked and (due := int(march.fraction_done * _ERROR_CHECKS)) > done:
                exact, done = self.results("exact"), due
                seen = sample(self.simulation, random_nodes(self.simulation, 1024, stream=3))
                for other in checked:
                    error = seen.error(self.results(other), exact)
                    self.result.errors.setdefault(other, []).append((row["time"], error))
        self.result.series[name] = columns(rows)
        return march


def _energy_gap(series: Mapping[str, Array], exact: Mapping[str, Array]) -> float:
    """The largest difference between two energy curves, over the exact energy at that time."""
    shared = exact["time"] <= series["time"][-1]
    energy = exact["kinetic_energy"][shared]
    gap = np.interp(exact["time"][shared], series["time"], series["kinetic_energy"]) - energy
    return float(np.max(np.abs(gap) / np.maximum(energy, 1e-300)))


@protecting_inputs()
def compare(
    case: Case | str | Path,
    *,
    closure: str | Path | None = None,
    settings: Mapping[str, Any] | None = None,
    threads: int | None = None,
    device: str | Device = "cpu",
    out: Path | str | None = None,
    overwrite: bool = False,
    progress: bool = False,
) -> Comparison:
    """Run and time a case whose closure has a network. The report goes to `out`, if given."""
    case, bars = load_case(case, settings, closure=closure), Bars(progress)
    learned = load_closure(case.closure.name)
    if learned.network is None:
        raise InputError(f"the closure {learned.name!r} has no network to compare; try --closure network")
    with folders.claimed(out):
        earlier = folders.earlier_results(Path(out), _FILES, overwrite) if out else []
        result = _compared(case, learned, threads, open_device(device), bars)
        if out:
            from solver.studies.reports.page import write_report

            folders.clear_folder(Path(out), earlier)
            output.write_json(result.summary, Path(out, "compare.json"))
            with bars.working("Drawing the report"):
                write_report(result, Path(out))
    return result


def _compared(case: Case, learned: Closure, threads: int | None, device: Device, bars: Bars) -> Comparison:
    study = _Study(case, learned, threads, device, bars)
    result, simulation = study.result, study.simulation
    samples = study.run_exact()
    add_neuron = study.start_fit("neuron", "neuron", samples)
    study.start_fit("surrogate", "auto", samples)()
    if formula := formula_beside(case.closure.name, learned):
        study.add("formula", formula, "exact")
    study.add("libm", learned, "libm")
    study.add(FREE_NETWORK, learned, FREE_NETWORK)
    study.add("smagorinsky", load_closure("smagorinsky"), "exact")
    add_neuron()
    march = study.run("surrogate", checked=("neuron", "surrogate", "formula") if formula else ("neuron", "surrogate"))
    fallback = {name: study.kernels[name].fallback_fraction for name in result.errors}
    study.run("smagorinsky")

    simulation.restore(study.chosen)
    shown = result.shown = "tau_xy" if learned.formulas.stress else "nu_t"
    result.viscosity = {
        name: study.results(name)[study.kernels[name].results.index(shown)] for name in ("exact", "surrogate")
    }
    starts = {name: (simulation, study.chosen, kernel) for name, kernel in study.kernels.items()}
    runs = timing.summarise(timing.time_steps(starts, bars))
    for name, errors in result.errors.items():
        runs[name] |= {
            "viscosity_error": max(error for _, error in errors),
            "fallback_fraction": fallback[name],
        }
        made = result.closures[name]
        runs[name]["description"] = repr(made.surrogate) if made.surrogate else made.formulas.description
    result.summary = {
        "viscosity_error": runs["surrogate"]["viscosity_error"],
        "fallback_fraction": fallback["surrogate"],
        "energy_difference": _energy_gap(result.series["surrogate"], result.series["exact"]),
        "exact_from_step": march.exact_from_step,
        "notes": _notes(result, march),
        "runs": runs,
        "rounds": timing.ROUNDS,
        "compile_seconds": study.seconds["compile"],
        "fit_seconds": study.seconds["fit"],
        **output.hardware(simulation),
        "case": case.model_dump(mode="json", exclude_none=True),
        "closure_hash": learned.hash,
        **output.provenance(),
    }
    return result


def _notes(result: Comparison, march: March) -> list[str]:
    notes = []
    if not result.viscosity["exact"].any():
        why = ", as the shipped closure's is in any two-dimensional flow" * (1 in result.case.grid.cells)
        notes.append(
            f"The closure's {result.shown} is zero in this flow{why}. These figures say nothing about the network."
        )
    if march.exact_from_step is not None:
        notes.append(f"The surrogate failed its audit, and its run was exact from step {march.exact_from_step}.")
    for name, label in (("neuron", "per-neuron surrogate"), ("surrogate", "surrogate")):
        if (surrogate := result.closures[name].surrogate) and surrogate.approximation is None:
            notes.append(f"The {label} is the exact network: {surrogate.description}.")
    return notes
