"""Shipped cases with every kind of scalar, condition and force, for the tests of back ends, ranks and resuming."""

HEAT = {"diffusivity": 0.002, "initial": "1 - y/2 + 0.1 * sin(x + z)", "buoyancy": [0, 0.05, 0], "reference": 0.5}
HELD = {"y_low": {"value": 1}, "y_high": {"value": 0}}
CASES = {
    "heated channel": (
        "channel_180",
        {
            "grid.cells": [12, 17, 11],
            "closure.name": "smagorinsky",
            "forcing.force": ["0.1 * w", "select(x < 2, -0.2 * v, 0)", "-0.1 * u + 0.01 * dye * sin(x)"],
            "scalars.T": HEAT | {"boundaries": HELD},
            "scalars.dye": {"diffusivity": 0, "source": "T - dye", "boundaries": {"y_low": {"flux": "0.01 * z"}}},
        },
    ),
    "heated modelled walls": (
        "channel_1000",
        {
            "grid.cells": [12, 17, 11],
            "closure.name": "smagorinsky",
            "scalars.T": HEAT | {"diffusivity": 1e-4, "boundaries": HELD},
        },
    ),
    "heated body": (
        "square_cylinder",
        {
            "grid.cells": [37, 28, 5],
            "closure.name": "smagorinsky",
            "scalars.T": {"diffusivity": 0.01, "buoyancy": [0, 0.3, 0], "bodies": {"value": "1 + 0.1 * y"}},
            "scalars.dye": {"diffusivity": 0.01, "bodies": {"flux": 0.1}, "boundaries": {"x_low": {"value": "y"}}},
        },
    ),
}
