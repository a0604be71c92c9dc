import json

import numpy as np
import pytest

from surrogate_net import InputError, load, simplify


@pytest.fixture(scope="module", params=["polynomial", "table"])
def surrogate(request, trained, samples):
    return simplify(trained, samples, method=request.param)


def test_a_network_comes_back_bit_for_bit(trained, tmp_path):
    trained.with_names(["a", "β", "c d"], ["out"]).save(tmp_path / "net.json")
    loaded = load(tmp_path / "net.json")
    assert (loaded.hash, loaded.input_names) == (trained.hash, ("a", "β", "c d"))


@pytest.mark.slow
def test_a_surrogate_comes_back_with_its_guard(surrogate, samples, tmp_path):
    surrogate.save(tmp_path / "fast.json")
    loaded = load(tmp_path / "fast.json")
    np.testing.assert_array_equal(loaded.approximation.guard.trusted, surrogate.approximation.guard.trusted)
    np.testing.assert_allclose(loaded(1.2 * samples), surrogate(1.2 * samples), atol=1e-13)
    assert repr(loaded) == repr(surrogate)


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda file: file["layers"][0]["bias"].__setitem__(0, 9.0), "fitted to another network"),
        (lambda file: file["layers"][1]["bias"].pop(), "layer 2"),
        (lambda file: file["layers"][0]["bias"].__setitem__(0, float("nan")), "finite"),
        (lambda file: file.update(version=99), "newer eddyfold"),
        (lambda file: file.pop("format"), "not an eddyfold model"),
        (lambda file: file["surrogate"]["guard"].update(cells=[50, 50, 50]), "guard"),
        (lambda file: file["surrogate"].update(table=None, formula=["y0 = open('x')"]), "unknown function"),
    ],
)
def test_a_damaged_file_is_named_with_the_cause(surrogate, tmp_path, damage, cause):
    surrogate.save(path := tmp_path / "fast.json")
    file = json.loads(path.read_text())
    damage(file)
    path.write_text(json.dumps(file))
    with pytest.raises(InputError, match=f"fast.json: .*{cause}"):
        load(path)
