"""What each version of the formats wrote, opened by this one."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

import solver
import surrogate_net
from solver import InputError
from solver.physics.closures.definition import load_closure
from solver.runs.stored import open_run
from solver.studies.scoring import scoring
from solver.studies.scoring.board import load_board
from solver.studies.scoring.store import Store
from solver.studies.training.recipe import load_recipe


@pytest.fixture(params=sorted(Path(__file__).parent.glob("version_*")), ids=lambda path: path.name)
def folder(request, tmp_path):
    return shutil.copytree(request.param, tmp_path / "stored")


@pytest.mark.parametrize("name", ["network", "table", "polynomial", "student"])
def test_a_model_gives_its_answers(folder, name):
    model, answers = surrogate_net.load(folder / f"{name}.json"), np.load(folder / "answers.npz")
    assert getattr(model, "method", "network") == name
    np.testing.assert_allclose(model(answers["x"]), answers[name], rtol=1e-9)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["graph", "integer", "piecewise"])
def test_a_form_of_version_2_gives_its_answers(name):
    folder = Path(__file__).with_name("version_2")
    model, answers = surrogate_net.load(folder / f"{name}.json"), np.load(folder / "answers.npz")
    assert getattr(model, "method", "graph") == name
    np.testing.assert_allclose(model(answers["x"]), answers[name], rtol=1e-9)


def test_a_run_opens_and_resumes(folder):
    run = open_run(folder / "run")
    assert (run.summary["steps"], len(run.series["time"]), run.statistics.attrs["samples"]) == (4, 5, 4)
    assert len(solver.dump(folder / "run", closure=folder / "closure.toml")["nu_t"]) == 6 * 8 * 4
    later = solver.run(folder / "case.toml", settings={"time.steps": 8}, out=folder / "run", resume=True)
    assert solver.diff(later, folder / "after_8_steps.nc").passed
    assert (len(later.series["time"]), later.statistics.attrs["samples"]) == (9, 8)
    assert later.summary["numerics_versions"][0] == run.summary.get("numerics_versions", [1])[0]


def test_a_recipe_and_a_board_with_its_scores(folder, monkeypatch):
    monkeypatch.setattr("solver.studies.scoring.store.cache_folder", lambda: folder / "empty")
    assert load_recipe(folder / "recipe.toml")[1].data[0].case == str(folder / "case.toml")
    path, (rival,), (entry,) = load_board(folder / "board.toml")
    assert Store(path).get(scoring.Contender(rival, load_closure(rival), "surrogate").key(entry))["error"] > 0


@pytest.mark.parametrize(
    ("name", "load"),
    [("case", solver.load_case), ("closure", load_closure), ("recipe", load_recipe), ("board", load_board)],
)
def test_a_newer_version_of_a_file_that_users_write_says_so(tmp_path, name, load):
    (path := tmp_path / f"{name}.toml").write_text("version = 99\nnew_key = 1")
    with pytest.raises(InputError, match="version 99 by a newer eddyfold"):
        load(path)


def test_a_newer_run_says_so(folder):
    path = folder / "run" / "summary.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | {"format_version": 99}))
    with pytest.raises(InputError, match="newer eddyfold"):
        open_run(folder / "run")
