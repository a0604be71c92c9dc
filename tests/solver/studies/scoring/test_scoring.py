import json
import math

import numpy as np
import pytest

import solver
from solver.physics.closures.definition import load_closure
from solver.studies.scoring import scoring
from solver.studies.scoring.board import load_board
from solver.studies.scoring.misfit import Misfit, misfit, score_of
from solver.studies.scoring.resources import Resources
from solver.studies.scoring.scoring import Contender, energies
from solver.studies.scoring.standings import Standings
from solver.studies.scoring.store import Store

BOARD = """
rivals = ["none", "smagorinsky"]
[[flows]]
case = "taylor_green"
uncertainty = 0.001
seeds = 2
settings = { time.end = 4, initial.noise = 0.001, closure.precision = "float64" }
fine = { grid.cells = [24, 20, 28], initial.noise = 0 }
calibration.coarse = { grid.cells = [12, 10, 14] }
validation.same = { grid.cells = [24, 20, 28], initial.noise = 0 }
"""


@pytest.fixture
def board(tmp_path, monkeypatch):
    monkeypatch.setattr("solver.studies.scoring.store.cache_folder", lambda: tmp_path / "cache")
    monkeypatch.setattr("solver.studies.reports.timing.ROUNDS", 2)
    (tmp_path / "board.toml").write_text(BOARD)
    return tmp_path / "board.toml"


@pytest.mark.slow
def test_closures_are_scored_once_and_again_when_they_change(command, board, closure_file, tmp_path, monkeypatch):
    runs, real = [], scoring.misfits
    monkeypatch.setattr(
        scoring, "misfits", lambda label, jobs, *more: runs.append(len(jobs)) or real(label, jobs, *more)
    )
    own = closure_file('viscosity = "(0.3 * delta)**2 * strain"')
    arguments = "score", own, "--board", board, "--threads", 1
    status, printed = command(*arguments, "--keep")
    scores = json.loads((tmp_path / "runs/scoreboard/scoreboard.json").read_bytes())["closures"]
    errors = [scores[name]["cases"]["same"]["error"] for name in ("none", "smagorinsky", "own")]
    assert (status, runs, (tmp_path / "runs/scoreboard/scoreboard.png").exists()) == (0, [12], True)
    assert errors[0] < 0.001 < 0.1 < errors[1] < errors[2]  # the reference's own grid and closure are perfect
    assert 0 < scores["own"]["cases"]["coarse"]["sampling_error"] < 0.01
    assert "validation: own has" in printed

    assert (command(*arguments)[0], runs) == (0, [12])
    monkeypatch.setattr("solver.studies.scoring.store.cache_folder", lambda: tmp_path / "elsewhere")
    closure_file('viscosity = "(0.2 * delta)**2 * strain"')
    assert (command(*arguments)[0], runs) == (0, [12, 4])


@pytest.mark.slow
def test_a_closure_that_blows_up_loses_and_the_others_keep_their_scores(command, board, closure_file, tmp_path):
    own = closure_file('viscosity = "1 / max(-1 - u*u, 0)"')
    status, printed = command("score", own, "--board", board, "--group", "coarse", "--threads", 2)
    scores = json.loads((tmp_path / "runs/scoreboard/scoreboard.json").read_bytes())["closures"]
    assert (status, "own failed in coarse: the run blew up" in printed) == (0, True)
    assert (scores["own"]["means"]["calibration"][0], scores["smagorinsky"]["means"]["calibration"][0]) == (None, 1)


def test_errors_are_floored_and_scaled_by_the_median_classical_closure():
    entries = [entry for entry in load_board("standard")[2] if entry.name in ("decaying_64", "square")]
    errors = {"none": (9, 9), "a": (0.1, 0.3), "b": (0.2, 0.2), "c": (0.4, 0.1), "own": (0.01, 0.1)}
    scores = {
        name: {entry.name: {"error": e, "sampling_error": 0.04} for entry, e in zip(entries, pair, strict=True)}
        for name, pair in errors.items()
    }
    standings = Standings(entries, ["none", "a", "b", "c"], scores, {})
    assert standings.mean("own", "validation") == pytest.approx(((math.hypot(0.04, 0.05) + 0.1) / 0.4, 0.1 * 2**0.5))
    assert standings.best_rival("validation") == "a"


def test_each_measure_counts_equally_and_seeds_give_the_sampling_error():
    runs = [
        Misfit({"one": (np.array([x]), np.zeros(1)), "many": (np.full(9, 0.4), np.zeros(9))}, False) for x in (0.2, 0.4)
    ]
    score = score_of(runs)
    assert (score["error"], score["sampling_error"]) == pytest.approx((0.5 / 2**0.5, 0.1 / 2**0.5))


def test_the_shipped_scores_cover_the_default_groups_and_one_of_them_repeats(board):
    path, rivals, every = load_board("standard")
    entries = [entry for entry in every if entry.group != "test"]
    store, contenders = Store(path), {name: Contender(name, load_closure(name), "surrogate") for name in rivals}
    assert [(name, e.name) for name, c in contenders.items() for e in entries if not store.get(c.key(e))] == []
    entry, vreman = next(entry for entry in entries if entry.name == "vortex_48"), contenders["vreman"]
    energy = energies([entry], store, Resources.checked())[entry.name]
    again = score_of([misfit(entry, vreman.case(entry), vreman.closure, energy)])
    assert again["error"] == pytest.approx(store.get(vreman.key(entry))["error"], rel=0.05)


def test_the_channels_have_the_grids_of_a_large_eddy_simulation():
    channels = [entry for entry in load_board("standard")[2] if entry.flow.profile]
    assert len(channels) == 6
    for entry in channels:
        u_tau, grid = (entry.flow.figures["friction_coefficient"] / 2) ** 0.5, entry.case.grid
        plus = np.divide(grid.size, grid.cells) * u_tau / entry.case.fluid.viscosity
        assert (plus[0] >= 35, plus[2] >= 15) == (True, True)


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("fine = {", "# {", "coarse: nothing to measure"),
        ("validation.same", "validation.coarse", "two cases are called 'coarse'"),
        ("validation.same", "valdation.same", "Did you mean 'validation'"),
        ("seeds = 2", "profile = { y_plus = [1], u_plus = [1] }", "`profile` needs a channel"),
        ("[12, 10, 14]", "[12, 10]", "coarse: .*grid.cells"),
        ('"smagorinsky"', '"smagorinski"', "Did you mean 'smagorinsky'"),
    ],
)
def test_a_bad_board_is_named_with_the_cause(board, old, new, cause):
    board.write_text(BOARD.replace(old, new))
    with pytest.raises(solver.InputError, match=f"board.toml: .*{cause}"):
        solver.score(board=board)


def test_keys_follow_the_contents_of_files_and_not_their_paths(board, closure_file, tmp_path):
    def key(settings, fine=""):
        flow = 'rivals = ["none"]\n[[flows]]\ncase = "taylor_green"\nuncertainty = 0.1\nfigures.lift_rms = 1'
        board.write_text(f"{flow}\n{fine}\ncalibration.only = {{ {settings} }}")
        return Contender("none", load_closure("none"), "surrogate").key(load_board(board)[2][0])

    first, copy = tmp_path / "first", tmp_path / "copy"
    for settings in ("bodies = [{ shape = 'airfoil', file = 'PATH' }]", "initial.run = 'PATH'"):
        first.write_text("1")
        copy.write_text("1")
        before = key(settings.replace("PATH", str(first)))
        first.write_text("2")
        assert key(settings.replace("PATH", str(copy))) == before != key(settings.replace("PATH", str(first)))
    fine = [key("", f"fine.closure.name = '{closure_file(f'viscosity = {value}')}'") for value in (1, 2, 1)]
    assert fine[0] == fine[2] != fine[1]


def test_scores_from_other_numerics_are_made_again(board, monkeypatch):
    store = Store(board)
    for key in ("kept", "cached"):
        store.put(key, {"error": 0.5})
    store.keep(["kept"])
    assert [Store(board).current(key)["error"] for key in ("kept", "cached")] == [0.5, 0.5]
    monkeypatch.setattr("solver.studies.scoring.store.NUMERICS_VERSION", 99)
    assert [Store(board).current(key) for key in ("kept", "cached")] == [None, None]
    Store(board).put("kept", {"error": 0.25})
    assert Store(board).get("kept")["error"] == 0.25
