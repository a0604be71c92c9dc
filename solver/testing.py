"""Regression tests on a case's results. With `pytest_plugins = ["solver.testing"]` in conftest.py:

    def test_channel(baseline):
        baseline("channel.toml", "baselines/channel.nc", tolerance={"nu_t": 1e-6})

`pytest --update-baselines` stores the results, and later runs are held against them.
"""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import pytest

from solver.case.case import Case
from solver.case.files import locate, shipped_names
from solver.runs.output import write_fields
from solver.runs.stored import Result
from solver.studies.difference import TOLERANCE, Tolerance, diff
from solver.studies.running import run
from surrogate_net.files import protecting_inputs


@protecting_inputs()
def assert_matches_baseline(
    case: Case | str | Path, stored: Path | str, tolerance: Tolerance = TOLERANCE, *, update: bool = False, **keys: Any
) -> Result:
    """Run the case, with the `keys` of `solver.run`, and compare its last fields with a netCDF file, as `diff` does."""
    __tracebackhide__ = True
    if not update and not Path(stored).exists():
        raise AssertionError(f"there is no baseline {stored}; store one with pytest --update-baselines")
    result = run(case, **keys)
    # A result that does not match itself, for a NaN or a mistyped tolerance, must not replace the baseline.
    difference = diff(result if update else stored, result, tolerance)
    if not difference.passed:
        raise AssertionError(
            f"the run differs from {stored}\n{difference}\nIf it should, use pytest --update-baselines"
        )
    if update:
        write_fields(result.fields, Path(stored))
    return result


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.addoption("--update-baselines", action="store_true", help="store the results of eddyfold's baseline tests")


@pytest.fixture
def baseline(request: pytest.FixtureRequest) -> Callable[..., Result]:
    """`assert_matches_baseline`, with the command line's switch, and with paths that start from the test's folder."""
    folder, update = request.path.parent, request.config.getoption("--update-baselines")

    def check(case: Case | str | Path, stored: Path | str, tolerance: Tolerance = TOLERANCE, **keys: Any) -> Result:
        __tracebackhide__ = True
        if (closure := keys.get("closure")) and closure not in shipped_names("closure"):
            keys["closure"] = locate("closure", closure, folder)
        case = case if isinstance(case, Case) else locate("case", case, folder)
        return assert_matches_baseline(case, folder / stored, tolerance, update=update, **keys)

    return check
