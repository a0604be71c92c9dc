"""What one scalar with buoyancy adds to a step, on one thread. It takes under a minute once the kernels are compiled.

python -m benchmarks.scalars
"""

import solver
from benchmarks.common import Stepper, gain, medians, report, save
from surrogate_net.timing import interleaved

ROUNDS, STEPS = 15, 4
# The start agrees with the walls, or the first steps would be taken again to follow the sudden conduction.
WALLS = {"y": {"value": "sin(y)"}}
FLOWS = {
    "box, no closure": ("taylor_green", "none", {"grid.cells": [64] * 3}, {}),
    "box, Smagorinsky": ("taylor_green", "smagorinsky", {"grid.cells": [64] * 3}, {}),
    "box, network": ("taylor_green", "network", {"grid.cells": [64] * 3}, {}),
    "channel, network": ("channel_180", "network", {}, WALLS),
}


def steppers(name, closure, settings, boundaries):
    plain = solver.load_case(name, settings | {"time.steps": STEPS}, closure=closure)
    scalar = {"diffusivity": plain.fluid.viscosity, "initial": "sin(y)", "boundaries": boundaries}
    cases = {
        "plain": plain,
        "passive": plain.with_settings({"scalars.c": scalar}),
        "buoyant": plain.with_settings({"scalars.c": scalar | {"buoyancy": [0, 1e-3, 0]}}),
    }
    return {label: Stepper(case, 1) for label, case in cases.items()}


def measure(*flow):
    times = interleaved(steppers(*flow), ROUNDS)
    return {"ns": medians(times), **{label: gain(times, label, "plain") for label in ("passive", "buoyant")}}


if __name__ == "__main__":
    save("scalars", {"flows": {name: report(name, measure(*flow)) for name, flow in FLOWS.items()}})
