"""Run the benchmarks in turn, each in a process of its own, and write their results and figures to plots/.

    python -m benchmarks [LABEL=EXECUTABLE]...

The arguments are the CaLES builds that benchmarks.cales takes. Without any, that one is left out.
"""

import subprocess
import sys

RUNS = [
    ["ranks", *sys.argv[1:]],
    ["limits"],
    ["scaling"],
    ["jax_flow"],
    ["in_the_solver"],
    ["features"],
    ["scalars"],
    ["inflow"],
    ["wall_output"],
    ["growth"],
    ["networks"],
    ["closure_update"],
    ["per_neuron"],
    ["sampling_errors"],
    ["own_parts"],
]

for name, *arguments in [["cales", *sys.argv[1:]]] * (len(sys.argv) > 1) + RUNS:
    subprocess.run([sys.executable, "-m", f"benchmarks.{name}", *arguments], check=True)
