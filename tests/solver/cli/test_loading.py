import numpy as np
import pytest

import surrogate_net

RNG = np.random.default_rng(0)
W, B, X = RNG.normal(size=(2, 3)), RNG.normal(size=2), RNG.uniform(1, 2, (5, 3))
FILE = ["import", "net.npz", "--with", "activations=tanh", "--with", "inputs=a,b,c", "--with", "outputs=u,v"]


@pytest.fixture(autouse=True)
def _files(tmp_path):
    np.savez(tmp_path / "net.npz", w=W, b=B)
    np.savetxt(tmp_path / "points.csv", X, delimiter=",")


def test_import_shows_and_saves_the_network_with_its_transforms(command, tmp_path):
    keys = ["input_transform[a,c]=log(x)", "input_transform[1:2]=select(x <= 1.5, x, 0)", "output_transform=y**2"]
    options = [word for key in [*keys, "arrays=points.csv"] for word in ("--with", key)]
    status, printed = command(*FILE, *options, "--at", "points[3,:]", "--at", "1", "-o", "net.json")
    inner = np.column_stack([np.log(X[:, 0]), np.where(X[:, 1] <= 1.5, X[:, 1], 0), np.log(X[:, 2])])
    expected = np.tanh(inner @ W.T + B) ** 2
    assert status == 0
    np.testing.assert_allclose(surrogate_net.load(tmp_path / "net.json").predict(X), expected)
    for line in ("Inputs (3): a, b, c", f"v = {expected[3, 1]:.9g}", f"u = {np.tanh(W[0, 1] + B[0]) ** 2:.9g}"):
        assert line in printed


def test_the_middle_of_standardised_inputs_is_their_mean(command):
    printed = command(*FILE, "--with", "input_mean=1,2,3", "--with", "input_std=2", "--at", "middle")[1]
    assert "-5:7, -4:8, -3:9" in printed
    assert f"u = {np.tanh(B[0]):.9g}" in printed


def test_import_adds_the_chosen_derivatives(command, tmp_path):
    assert command(*FILE, "--derivatives", "2", "--of", "v", "--by", "c", "-o", "net.json")[0] == 0
    network, y = surrogate_net.load(tmp_path / "net.json"), np.tanh(X @ W.T + B)
    slope = (1 - y[:, 1] ** 2) * W[1, 2]
    assert network.output_names == ("u", "v", "dv_dc", "d2v_dc_dc")
    np.testing.assert_allclose(network.predict(X), np.column_stack([y, slope, -2 * y[:, 1] * slope * W[1, 2]]))


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--at", "1,2"], "2 values, which do not fit 3"),
        (["--of", "u"], "need --derivatives"),
        (["-o", "net.c"], "saved as a .json"),
        (["--with", "layout"], "takes KEY=VALUE"),
        (["--with", "input_mean[0]=1"], "choose columns"),
        (["--with", "input_transform=x", "--with", "input_transform=2*x"], "two formulas"),
    ],
)
def test_import_names_a_mistake(command, options, cause):
    status, printed = command(*FILE, *options)
    assert (status, cause in printed) == (2, True)


def test_a_closure_has_transforms_and_arrays_from_its_own_folder(command, tmp_path):
    (folder := tmp_path / "closure").mkdir()
    (folder / "gain.txt").write_text("2\n3\n")
    (folder / "own.toml").write_text(
        'network = "../net.npz"\noutputs = ["p", "q"]\nviscosity = "p + q"\n[inputs]\na = "u"\nb = "v"\nc = "w"\n'
        '[load]\nactivations = "tanh"\narrays = ["gain.txt"]\noutput_transform = "gain * y**2"\n'
        'input_transform = { "1:" = "log(x)" }\n'
    )
    assert command("import", "closure/own.toml", "-o", "net.json")[0] == 0
    expected = [2, 3] * np.tanh(np.column_stack([X[:, 0], np.log(X[:, 1:])]) @ W.T + B) ** 2
    np.testing.assert_allclose(surrogate_net.load(tmp_path / "net.json").predict(X), expected)
