"""What a turbulent inflow adds to a step of `developing_channel`, on one thread.

python -m benchmarks.inflow
"""

import tempfile
from functools import partial
from time import process_time

import numpy as np

import solver
from surrogate_net.timing import interleaved, spread

ROUNDS, STEPS, DT = 15, 4, 0.05


def seconds(simulation):
    start = process_time()
    for _ in range(STEPS):
        simulation.advance(DT)
    return (process_time() - start) / STEPS


with tempfile.TemporaryDirectory() as folder:
    case, key = solver.load_case("developing_channel", {"time.dt": DT}), "boundaries.x_low.turbulence"
    recording = {"time.steps": (ROUNDS + 1) * STEPS, "output.planes": [{"x": 0}], "output.report": False}
    recording["statistics.start"] = None
    solver.run(case.with_settings(recording), threads=1, out=folder)
    sources = {"steady": {key: None}, "synthetic": {}, "recorded": {key: {"recorded": folder, "repeat": True}}}
    flows = {name: solver.Simulation(case.with_settings(settings), 1) for name, settings in sources.items()}
    times = interleaved({name: partial(seconds, flow) for name, flow in flows.items()}, ROUNDS)
    del flows

print(f"steady: {1e3 * np.median(times['steady']):.1f} ms a step")
for name in ("synthetic", "recorded"):
    print("{}: {median:+.1%} ({low:+.1%} to {high:+.1%})".format(name, **spread(times[name] / times["steady"] - 1)))
