import pytest

from solver.studies.scoring.resources import Resources
from solver.studies.training.data import gather
from solver.studies.training.recipe import load_recipe

RECIPE = """
fit.hidden = [[2]]
[data]
case = "taylor_green"
settings = { grid.cells = [24, 20, 28], time.end = 0.1, initial.noise = 1 }
ratios = [2]
snapshot_every = 0.1
[closure]
outputs = ["c"]
viscosity = "delta**2 * strain * c"
inputs = { a = "ww", b = "ss", q = "q_criterion" }
"""


def test_training_rows_have_the_gradient_and_the_q_that_a_run_will_have(tmp_path):
    (path := tmp_path / "mine.toml").write_text(RECIPE)
    for form in ("staggered", "consistent"):
        table = gather(load_recipe(path, {"closure.gradient": form})[1], tmp_path, Resources.checked(1))
        ww, ss, q = table.inputs.mean(axis=0)
        assert (ww == pytest.approx(ss, rel=1e-10)) == (form == "consistent")
        assert abs(q) < 1e-10 * ss
