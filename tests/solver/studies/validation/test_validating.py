import pytest

from solver.case import files
from solver.studies.validation.checks import Plan


@pytest.mark.parametrize("name", files.shipped_names("validation"))
def test_each_plan_is_whole(name):
    plan = Plan.parse(files.read_toml(files.locate("validation", name)))
    assert name in files.shipped_names("case")
    for check in (*plan.checks, *(check for run in plan.runs for check in run.checks)):
        assert len(check.published) == len(check.at) if check.along else len(check.published) <= 1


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
