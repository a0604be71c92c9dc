"""Short runs against stored fields. After a change that is meant to alter them:

pytest tests/regression --update-baselines
"""

import pytest

# Every component varies along every axis, and no symmetry hides a swapped one.
START = {
    "grid.cells": [10, 8, 6],
    "grid.size": ["2*pi", "2*pi", "pi"],
    "initial.w": "0.3 + 0.4 * sin(x + 0.5) * cos(2*y - 1)",
    "initial.u": "sin(x) * cos(y + 0.2) * cos(2*z + 0.7)",
    "initial.v": "0.5 * cos(2*x) * sin(y + 2*z)",
    "closure.precision": "float64",
    "time.end": 1.5,
}
# name: (settings, tolerance). The tolerances allow for rounding on other processors.
RUNS = {
    "none": ({"closure.name": "none"}, 1e-10),
    "smagorinsky": ({"closure.name": "smagorinsky"}, 1e-10),
    "exact": ({"closure.mode": "exact"}, 1e-10),
    "surrogate": ({"closure.tolerance": 0.1}, 1e-10),
    "float32": ({"closure.mode": "exact", "precision": "float32", "closure.precision": "float32"}, 5e-4),
    "stress": ({"closure.name": "mixed"}, 1e-10),
    "two_dimensions": ({"closure.name": "smagorinsky", "grid.cells": [20, 14, 1]}, 1e-10),
}


@pytest.mark.parametrize("name", RUNS)
def test_fields_match_the_stored_ones(name, baseline):
    settings, tolerance = RUNS[name]
    baseline("taylor_green", f"fields/{name}.nc", tolerance, settings=START | settings)
