import io
import json
import pickle
import zipfile
from pathlib import Path

import numpy as np
import pytest

from surrogate_net import InputError, load

torch = pytest.importorskip("torch")
nn = torch.nn
X = np.random.default_rng(0).normal(0, 4, (50, 3))
TANH = {"activations": "tanh,identity"}


@pytest.fixture
def module():
    """Square, so that the shapes do not settle the layout."""
    torch.manual_seed(0)
    return nn.Sequential(nn.Linear(3, 3), nn.Tanh(), nn.Linear(3, 3)).double()


def run(module, x=X):
    return module(torch.tensor(x)).detach().numpy()


def test_a_state_dict_in_memory_or_in_either_kind_of_file(tmp_path, module):
    torch.save(module.state_dict(), tmp_path / "new.pt")
    torch.save(module.state_dict(), tmp_path / "old.pth", _use_new_zipfile_serialization=False)
    for source in (module.state_dict(), dict(module.named_parameters()), tmp_path / "new.pt", tmp_path / "old.pth"):
        np.testing.assert_allclose(load(source, **TANH).predict(X), run(module))
    halves = {name: tensor.bfloat16() for name, tensor in module.state_dict().items()}
    np.testing.assert_allclose(load(halves, **TANH).predict(X), run(module.bfloat16().double()))


def test_an_example_is_only_for_a_module(module):
    np.testing.assert_allclose(load(module, example=torch.tensor(X)).predict(X), run(module), atol=1e-6)
    with pytest.raises(InputError, match="only for a PyTorch module"):
        load(module.state_dict(), **TANH, example=torch.tensor(X))


def test_a_checkpoint_gives_its_scaling_and_drops_the_state_of_training(tmp_path, module):
    optimiser, loss = torch.optim.Adam(module.parameters()), module(torch.tensor(X)).sum()
    loss.backward()
    optimiser.step()
    notes = {"epoch": 3, "loss": loss, "history": [0.3, 0.1], "name": "run", "opt": optimiser.state_dict()}
    scaling = {"scaler": {"mean": torch.arange(3.0), "std": [1, 2, 4]}}
    torch.save({"state_dict": module.state_dict(), **notes, **scaling}, path := tmp_path / "m.ckpt")
    network = load(path, **TANH, input_mean="scaler.mean", input_std="scaler.std")
    np.testing.assert_allclose(network.predict(X), run(module, (X - [0, 1, 2]) / [1, 2, 4]))
    with pytest.raises(InputError, match=r"scaler\.mean: neither"):
        load(path, **TANH)


@pytest.mark.parametrize("is_zip", [True, False])
def test_a_checkpoint_may_hold_numpy_arrays_of_numbers(tmp_path, module, is_zip):
    means = np.asfortranarray([[0, 1, 2], [5, 6, 7]], ">f4")
    state, path = {"net": module.state_dict(), "means": means, "std": np.float64(2)}, tmp_path / "m.pt"
    torch.save(state, path, _use_new_zipfile_serialization=is_zip)
    network = load(path, **TANH, input_mean="means[1, :]", input_std="std")
    np.testing.assert_allclose(network.predict(X), run(module, (X - [5, 6, 7]) / 2))
    path.write_bytes(path.read_bytes()[:-5])
    with pytest.raises(InputError, match="damaged"):
        load(path, **TANH)
    torch.save(state | {"other": np.array([{}])}, path, _use_new_zipfile_serialization=is_zip)
    with pytest.raises(InputError, match="not of real numbers"):
        load(path, **TANH)


@pytest.mark.parametrize(("norm", "cause"), [(nn.LayerNorm, "1.weight, 1.bias: neither"), (nn.BatchNorm1d, "batch")])
def test_normalisation_is_not_taken_for_a_layer(norm, cause):
    with pytest.raises(InputError, match=cause):
        load(nn.Sequential(nn.Linear(3, 4), norm(4), nn.Linear(4, 1)).state_dict(), **TANH)


class Touch:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return Path.touch, (self.path,)


def policy(path, state, kind="common", **settings):
    box = {":type:": "<class 'gymnasium.spaces.box.Box'>", "low": "[-0.1 -2.  0. ]", "high": "[0.1 1.\n 3.]"}
    data = {"policy_class": {"__module__": f"stable_baselines3.{kind}.policies"}, "policy_kwargs": settings}
    torch.save(state, stream := io.BytesIO())
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("data", json.dumps(data | {"observation_space": box, "action_space": box}))
        archive.writestr("policy.pth", stream.getvalue())
    return path


def test_a_pickle_that_would_run_code_is_refused(tmp_path, module, monkeypatch):
    monkeypatch.setenv("TORCH_FORCE_NO_WEIGHTS_ONLY_LOAD", "1")
    state = module.state_dict() | {"extra": Touch(marker := tmp_path / "ran")}
    torch.save(state, tmp_path / "m.pt")
    (tmp_path / "m.ckpt").write_bytes(pickle.dumps(state, 2))
    for path in (tmp_path / "m.pt", tmp_path / "m.ckpt", policy(tmp_path / "m.zip", state)):
        with pytest.raises(InputError, match="could run any code"):
            load(path, **TANH)
    assert not marker.exists()
    torch.load(tmp_path / "m.pt", weights_only=False)
    assert marker.exists()


def test_other_files_get_the_way_out(tmp_path, module, monkeypatch):
    torch.save(module, tmp_path / "whole.pt")
    (loop := []).append(loop)
    torch.save({"loop": loop}, tmp_path / "loop.pt")
    for name, cause in {"whole": "asks for torch.nn", "loop": "nested"}.items():
        with pytest.raises(InputError, match=cause):
            load(tmp_path / f"{name}.pt", **TANH)
    monkeypatch.setattr(torch, "__version__", type(torch.__version__)("2.9.1"))
    with pytest.raises(InputError, match=r"upgrade to 2\.10"):
        load(tmp_path / "loop.pt", **TANH)


def named(module, first, last):
    return {{"0": first, "2": last}[name[0]] + name[1:]: tensor for name, tensor in module.state_dict().items()}


def test_a_policy_clips_or_squashes_its_actions(tmp_path, module):
    low, high = np.array([-0.1, -2, 0]), np.array([0.1, 1, 3])
    critic = named(module, "mlp_extractor.value_net.0", "value_net") | {"log_std": torch.zeros(3)}
    path = policy(tmp_path / "ppo.zip", named(module, "mlp_extractor.policy_net.0", "action_net") | critic)
    np.testing.assert_allclose(load(path).predict(X), np.clip(run(module), low, high))

    state, module[1] = named(module, "actor.latent_pi.0", "actor.mu"), nn.ELU()
    expected = low + (np.tanh(run(module)) + 1) / 2 * (high - low)
    path = policy(tmp_path / "sac.zip", state, "sac", activation_fn=str(nn.ELU))
    np.testing.assert_allclose(load(path).predict(X), expected)
    path = policy(tmp_path / "own.zip", state, "sac", activation_fn="<class '__main__.ELU'>")
    with pytest.raises(InputError, match="Give `activations`"):
        load(path)
    np.testing.assert_allclose(load(path, activations="elu,tanh").predict(X), expected)
    with pytest.raises(InputError, match="only an MlpPolicy"):
        load(policy(tmp_path / "own.zip", state, "sac", features_extractor_class="<class '__main__.Scaled'>"))
