"""A published network as the closure of its own channel: the time of a step, and the statistics, against `exact`.

    python -m benchmarks.channel_closure FOLDER [KEPT]

FOLDER holds channel_coefficient. All runs start from one turbulent flow, on which `run` fits the surrogate. The
surrogate and the runs are saved in KEPT, and reused.
"""

import shutil
import sys
import tempfile
from pathlib import Path

import solver
from benchmarks.common import Stepper, gain, medians, report, save
from benchmarks.reference_closures import CHANNEL
from solver.physics.closures.model import FREE_NETWORK
from solver.runs.progress import Bars
from solver.runs.surrogates import ready_closure
from surrogate_net.timing import interleaved

BASELINE = "exact, stage"
CONTENDERS = [f"{mode}, {update}" for mode in ("exact", "surrogate") for update in ("stage", "step")]
AVERAGED = {"time.end": 300, "statistics.start": 20, "output.report": False}
ROUNDS, STEPS = 7, 25  # a round has one audit, as a run has in so many steps
FIGURES = ("friction_coefficient", "re_tau", "steps", "audit_error", "fallback_fraction", "exact_from_step")


def prepared(source, kept):
    """The channel's case, with a turbulent start and a closure file that names a surrogate."""
    file = Path(shutil.copy(Path(__file__).with_name("closures") / "channel_coefficient.toml", kept))
    shutil.copy(source / "ML_LES.npz", kept)
    settings = CHANNEL | AVERAGED | {"time.end": 60}
    solver.run("channel_395", closure="vreman", settings=settings, out=kept / "start", resume=True)
    case = solver.load_case("channel_395", CHANNEL | AVERAGED | {"initial": {"run": str(kept / "start")}}, closure=file)
    if not (kept / "surrogate.json").exists():
        ready_closure(contender(case, "surrogate, step"), None, Bars(True)).surrogate.save(kept / "surrogate.json")
    file.write_text(f'surrogate = "surrogate.json"\n{file.read_text()}')
    return case


def contender(case, name):
    return case.with_settings(dict(zip(("closure.mode", "closure.update"), name.split(", "), strict=True)))


def timed(case):
    """ns per cell and step on one thread, with the measures, the guard, the fall-back and the audit."""
    short = case.with_settings({"time.steps": STEPS})
    steppers = {name: Stepper(contender(short, name), 1) for name in CONTENDERS}
    steppers["a free network, step"] = free = Stepper(contender(short, "exact, step"), 1)
    free.simulation.use_closure(free.simulation.closure.closure, FREE_NETWORK)
    times = interleaved(steppers, ROUNDS)
    return {
        "form": steppers["surrogate, step"].simulation.closure.closure.surrogate.description,
        "ns_per_cell_step": medians(times),
        "speed_up": {name: gain(times, BASELINE, name) for name in times if name != BASELINE},
    }


def statistics(case, kept):
    runs = {
        name: solver.run(contender(case, name), out=kept / name.replace(", ", "_"), resume=True, progress=True)
        for name in (BASELINE, "surrogate, step")
    }
    print(difference := solver.diff_statistics(*runs.values()))
    found = {
        name: {key: run.summary[key] for key in FIGURES}
        | {"friction_error": run.summary["sampling_errors"]["friction_coefficient"]}
        for name, run in runs.items()
    }
    return {"runs": found, "standard_errors_apart": difference.fields, "agree": difference.passed}


def main(folder, kept=None):
    with tempfile.TemporaryDirectory() as scratch:
        (kept := Path(kept or scratch).resolve()).mkdir(parents=True, exist_ok=True)
        case = prepared(Path(folder, "channel_coefficient"), kept)
        save("channel_closure", report("time", timed(case)) | report("statistics", statistics(case, kept)))


if __name__ == "__main__":
    main(*sys.argv[1:])
