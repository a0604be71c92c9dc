import math

import numpy as np
import pytest

import solver
from solver.errors import RunError
from solver.runs.audit import viscosity_error

NAN = math.nan


@pytest.mark.parametrize(
    ("found", "exact", "error"),
    [
        ([0, 2.2], [NAN, 2], math.inf),
        ([NAN, 2], [1, 2], math.inf),
        ([math.inf, 2], [1, 2], math.inf),
        ([NAN, 2.2, math.inf], [NAN, 2, math.inf], 0.1),
        ([NAN], [NAN], 0),
    ],
)
def test_a_nan_hides_no_error(found, exact, error):
    for viscosity in (0.01, NAN):
        assert viscosity_error(np.array(found), np.array(exact), viscosity) == pytest.approx(error)


@pytest.mark.parametrize("formula", ["max(0, sqrt(ww - ss))", "min(strain, sqrt(ww - ss))"])
def test_a_root_of_a_negative_number_stops_the_run_with_its_cause(case, closure_file, formula):
    file = closure_file(f'viscosity = "delta**2 * {formula}"')
    with pytest.raises(RunError, match=r"nu_t is nan.*root or log of a negative number"):
        solver.run(case(closure__name=file, initial__noise=1))
