import numpy as np

import solver
from surrogate_net import Network

TEXT = """
    outputs = ["c"]
    viscosity = "0.01 * c"
    inputs = { speed = "u", temperature = "300 + v" }
"""


def test_a_float32_closure_keeps_the_digits_of_inputs_with_large_offsets(case, closure_file):
    file = closure_file(TEXT, Network.random([2, 5, 1]).with_input_scaling(1e3, -3e5))
    start = {"initial__u": "300 + 0.001 * sin(pi * y)", "initial__v": "0.001 * sin(pi * z / 2)"}
    single, double = (
        solver.Simulation(case(closure={"name": file, "mode": "exact", "precision": precision}, **start)).fields()[
            "nu_t"
        ]
        for precision in ("float32", "float64")
    )
    np.testing.assert_allclose(single, double, rtol=0, atol=1e-4 * double.std())
