import csv

import numpy as np
import pytest

import surrogate_net


@pytest.fixture
def weights(tmp_path, trained):
    arrays = {f"{k}{n}": a for n, layer in enumerate(trained.layers) for k, a in zip("Wb", layer, strict=False)}
    np.savez(tmp_path / "net.npz", **arrays)
    return ["net.npz", "--with", "activations=sigmoid,sigmoid"]


@pytest.mark.slow
def test_from_weights_and_a_table_to_a_formula_and_c(command, tmp_path, weights, trained, samples):
    np.savetxt(tmp_path / "x.csv", samples, delimiter=",", header="shear,spin,height", comments="")
    fit = ["--samples", "x.csv", "--method", "polynomial", "--measure", "0", "-o", "fast.json"]
    status, printed = command("simplify", *weights, *fit)
    assert (status, "of samples fall back" in printed) == (0, True)
    fast = surrogate_net.load(tmp_path / "fast.json")
    assert (fast.network.hash, fast.network.input_names) == (trained.hash, ("shear", "spin", "height"))
    with (tmp_path / "fast_candidates.csv").open(encoding="utf-8") as file:
        assert [row["description"] for row in csv.DictReader(file) if row["chosen"] == "True"] == [fast.description]

    status, printed = command("explain", "fast.json", "--tolerance", "0.3")
    assert (status, "shear" in printed) == (0, True)
    assert r"\text{shear}" in (tmp_path / "fast_formula.tex").read_text()
    assert command("export", "fast.json", "--to", "c", "--name", "nut", "-o", "nut.c")[0] == 0
    assert "void nut(size_t n, const double *x, double *y);" in (tmp_path / "nut.h").read_text()


def test_samples_from_named_ranges(command, tmp_path, weights):
    ranges = ["--range", "a=-1:1", "--range", "b=0:3", "--range", "c=-2:0"]
    assert command("simplify", *weights, *ranges, "--method", "table", "--measure", "0", "-o", "s.json")[0] == 0
    fast = surrogate_net.load(tmp_path / "s.json")
    assert fast.network.input_names == ("a", "b", "c")
    np.testing.assert_allclose(fast.approximation.guard.high, [1, 3, 0], atol=0.1)


def test_samples_from_a_short_run(command, tmp_path):
    case = ["--case", "taylor_green", "--set", "grid.cells=[12,10,14]", "--set", "time.end=3"]
    assert command("simplify", "network", *case, "--method", "table", "--measure", "0", "-o", "s.json")[0] == 0
    assert surrogate_net.load(tmp_path / "s.json").method == "table"


@pytest.mark.parametrize(
    ("more", "cause"),
    [
        (["-o", "s.json"], "give one of --samples"),
        (["--range", "1", "-o", "s.json"], "--range takes LOW:HIGH"),
        (["--range", "0:1", "-o", "net.npz"], "saved as a .json file"),
        (["--case", "taylor_green", "-o", "s.json"], "is not for this network"),
        (["--with", "input_men=0", "--range", "0:1", "-o", "s.json"], "Did you mean 'input_mean'"),
    ],
)
def test_a_bad_request_gets_status_2(command, weights, more, cause):
    status, printed = command("simplify", *weights, *more)
    assert (status, cause in printed) == (2, True)
