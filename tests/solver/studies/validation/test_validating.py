import numpy as np
import pytest

import solver
from solver.case import files
from solver.studies.validation.checks import Plan


@pytest.mark.parametrize("name", files.shipped_names("validation"))
def test_each_plan_is_whole(name):
    plan = Plan.parse(files.read_toml(files.locate("validation", name)))
    assert {run.case or name for run in plan.runs} <= set(files.shipped_names("case"))
    for check in (*plan.checks, *(check for run in plan.runs for check in run.checks)):
        assert len(check.published) == len(check.at) if check.along or check.panel else len(check.published) <= 1


def test_a_figure_outside_its_tolerance_or_missing_fails(command, tmp_path, monkeypatch):
    monkeypatch.setitem(files._FOLDERS, "validation", tmp_path)
    (tmp_path / "cavity.toml").write_text(
        """source = "a guess"
        runs = [{ label = "a", settings = { grid.cells = [12, 12, 1], time.steps = 3, output.report = false } }]
        checks = [
            { quantity = "steps", published = [3.1], relative = 0.05 },
            { quantity = "u", along = "y", at = [0.2, 0.5], published = [0, 1], absolute = 0.5 },
            { quantity = "strouhal" },
        ]"""
    )
    status, printed = command("validate", "cavity", "--out", "v")
    assert status == 1
    assert [line.split()[-1] for line in printed.splitlines()[1:4]] == ["ok", "FAILED", "FAILED"]
    assert "u at y = 0.5" in printed
    assert (tmp_path / "v" / "cavity.png").exists()


COUETTE = """
grid = { cells = [4, 8, 1], size = [2, 1, 1] }
boundaries = { y_low = "wall", y_high = { kind = "wall", u = 1 } }
fluid.viscosity = 0.01
initial.u = "y"
time = { steps = 40, dt = 0.01 }
statistics.axes = ["z"]
output.report = false
"""


@pytest.fixture
def validated(tmp_path, monkeypatch):
    """Validate a plan that is given as text. The one case that it can run is called couette."""
    for kind in ("case", "validation"):
        (tmp_path / kind).mkdir()
        monkeypatch.setitem(files._FOLDERS, kind, tmp_path / kind)
    (tmp_path / "case" / "couette.toml").write_text(COUETTE)

    def validate(text, *cases, **more):
        (tmp_path / "validation" / "own.toml").write_text('source = "theory"\n' + text)
        return solver.validate(cases, device="numpy", **more)

    return validate


def test_curves_are_held_to_formulas_points_files_and_other_runs(validated, tmp_path):
    """In Couette flow u = y, and the bulk speed is a half."""
    (tmp_path / "field.csv").write_text("x,y,u\n0.5,0.25,0.28\n0.5,0.75,0.71\n")
    plan = """
    [[runs]]
    label = "first"
    case = "couette"
    [[runs]]
    label = "second"
    case = "couette"
    settings = { initial = { u = 0, run = "{first}" } }
    checks = [
        { panel = "u@x=0.5", formula = "1.1 * y", between = [0.2, 0.6], relative = 0.1 },
        { panel = "u@x=0.5", at = [0.3, 0.5], published = [0.3, 0.6], absolute = 0.05 },
        { panel = "8 * tau_w@y_low", like = "first.friction_coefficient", relative = 0.01 },
        { panel = "u@x=0.5", file = "field.csv", norm = "rms", absolute = 0.04 },
        { panel = "u", file = "field.csv", absolute = 0.035 },
        { quantity = "reattachment", published = [1], relative = 0.1 },
    ]"""
    found = validated(plan, "own", reference=tmp_path, out=tmp_path / "out").verdicts
    assert [verdict.passed for verdict in found] == [True, False, True, True, False, False]
    assert [verdict.ours for verdict in found[1:5]] == pytest.approx([0.5, 0.08, np.hypot(0.03, 0.04) / 2**0.5, 0.75])
    assert (tmp_path / "out" / "own.png").exists()
    assert "skipped: needs --reference" in str(validated(plan, "own"))


def test_a_figure_is_picked_from_a_list(validated):
    plan = """
    [[runs]]
    label = "a"
    case = "couette"
    [runs.settings]
    initial.u = "y + 3 * sin(2 * pi * (x - 0.1)) * sin(2 * pi * y)"
    initial.v = "3 * cos(2 * pi * (x - 0.1)) * (cos(2 * pi * y) - 1)"
    time.steps = 0
    grid.cells = [32, 8, 1]
    [[checks]]
    quantity = "reattachment"
    wall = "y_low"
    [[checks]]
    quantity = "reattachment"
    wall = "y_low"
    entry = -1
    [[checks]]
    quantity = "reattachment"
    wall = "y_low"
    between = [0.5, 2]"""
    first, last, later = (verdict.ours for verdict in validated(plan, "own").verdicts)
    assert (first, last, later) == pytest.approx([0.09, 1.09, 1.09], abs=0.01)


def test_an_onset_lies_where_growth_turns_to_decay(validated):
    """A force of p u against the viscous decay, at ν π² for a wave between the walls."""
    run = """
    [[runs]]
    label = "{0}"
    case = "couette"
    parameter = {0}
    settings = {{ boundaries.y_high.u = 0, initial.u = "sin(pi * y)", forcing.force = ["{0} * u", 0, 0] }}"""
    plan = 'onset = { name = "p", growth_of = "kinetic_energy", published = 0.0987, relative = 0.02 }'
    assert validated(plan + run.format(0.05) + run.format(0.2), "own").passed
    assert not validated(plan + run.format(0.15) + run.format(0.2), "own").passed


def test_a_long_case_runs_only_when_it_is_asked_for(validated):
    plan = 'long = true\nruns = [{ label = "a", case = "couette" }]\nchecks = [{ quantity = "steps" }]'
    assert str(validated(plan)).endswith("only by name or with --all: own")
    assert [len(found.verdicts) for found in (validated(plan, long=True), validated(plan, "own"))] == [1, 1]
