import zipfile

import numpy as np
import pytest

from surrogate_net import InputError, Network, load
from surrogate_net.formats.live import convert

torch = pytest.importorskip("torch")
nn = torch.nn
pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::FutureWarning")


def scripted(module, form, example, path):
    """Saves TorchScript, and opens it again. torch 2.16 has these functions only in private modules."""
    from torch.jit import _freeze, _script, _serialization, _trace

    script = _trace.trace(module, example) if form == "traced" else _script.script(module)
    _serialization.save(_freeze.freeze(script) if form == "frozen" else script, path)
    return _serialization.load(path)


class Heads(nn.Module):
    """Three inputs that are joined, and a head for each output."""

    def __init__(self):
        super().__init__()
        self.shared = nn.Sequential(nn.BatchNorm1d(6), nn.Linear(6, 9), nn.ReLU())
        self.heads = nn.ModuleList(nn.Sequential(nn.Linear(9, 5), nn.SELU(), nn.Linear(5, 1)) for _ in range(3))

    def forward(self, wind, latitude, pressure):
        hidden = self.shared(torch.cat((wind, latitude, pressure), 1))
        return torch.vstack([head(hidden).squeeze() for head in self.heads]).T * 2


class Modulated(nn.Module):
    def __init__(self):
        super().__init__()
        self.first, self.film, self.norm, self.last = (
            nn.Linear(4, 8),
            nn.Linear(2, 16),
            nn.LayerNorm(8),
            nn.Linear(8, 3),
        )

    def forward(self, state, condition):
        assert state.shape[1] == 4
        gain, shift = self.film(condition).chunk(2, dim=-1)
        y = self.last(self.norm(self.first(state)) * gain + shift)
        return {"fractions": y.softmax(-1), "rate": (y * torch.tensor([1.0, 2.0, 3.0])).sum(-1).exp()}


class Periodic(nn.Module):
    def __init__(self):
        super().__init__()
        self.layer = nn.Linear(3, 2)

    def forward(self, x):
        return self.layer(torch.stack([x[:, 0], x[:, 1].sin(), x[:, 1].cos()], 1))


def agrees(network, module, *widths, precision=torch.float32, tolerance=1e-5):
    x = torch.randn(20, sum(widths), dtype=precision)
    y = module(*x.split(widths, 1))
    expected = torch.column_stack(list(y.values())) if isinstance(y, dict) else y
    np.testing.assert_allclose(network.predict(x.double().numpy()), expected.detach(), tolerance, tolerance)


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


@pytest.mark.parametrize("form", ["eager", "scripted", "traced", "frozen", "exported"])
@pytest.mark.parametrize("precision", [torch.float32, torch.float64])
def test_each_form_of_a_module_with_three_inputs(form, precision, tmp_path):
    module, example = Heads().to(precision).eval(), tuple(torch.ones(2, n, dtype=precision) for n in (4, 1, 1))
    given = module
    if form == "exported":
        given = torch.export.export(module, example)
    elif form != "eager":
        given = scripted(module, form, example, tmp_path / "m.pt")
        agrees(load(tmp_path / "m.pt"), module, 4, 1, 1, precision=precision, tolerance=1e-6)
    agrees(convert(given), module, 4, 1, 1, precision=precision, tolerance=1e-6)
    assert convert(given, example).input_names == ("wind_0", "wind_1", "wind_2", "wind_3", "latitude", "pressure")


def test_widths_and_names_are_found_where_they_are_certain():
    network = convert(module := Modulated())
    agrees(network, module, 4, 2)
    assert network.input_names[3:5] == ("state_3", "condition_0")
    assert network.output_names == ("fractions_0", "fractions_1", "fractions_2", "rate")
    assert not convert(Heads()).has_input_names


def test_an_example_settles_a_width_that_is_in_doubt():
    with pytest.raises(InputError, match=r"several widths.*example="):
        convert(module := Periodic())
    agrees(convert(module, np.ones((1000, 2))), module, 2)
    with pytest.raises(InputError, match="fails on the example"):
        convert(module, torch.ones(3, 1))


def test_convolutions_of_one_point_are_a_chain_and_wider_ones_are_refused():
    module = nn.Sequential(nn.Conv2d(3, 5, 1), nn.BatchNorm2d(5), nn.Mish(), nn.Conv2d(5, 2, 1)).eval()
    network = convert(module)
    assert isinstance(network, Network)
    agrees(network, lambda x: module(x[..., None, None]).flatten(1), 3)
    with pytest.raises(InputError, match=r"Conv node .* neighbouring points"):
        convert(nn.Conv1d(3, 2, 3, padding=1))


@pytest.mark.parametrize("form", ["scripted", "traced"])
def test_a_torchscript_file_is_read_in_evaluation_mode(form, tmp_path):
    module = nn.Sequential(nn.Linear(3, 8), nn.Dropout(), nn.GELU("tanh"), nn.LayerNorm(8), nn.Linear(8, 2))
    scripted(module.train(form == "scripted"), form, torch.ones(2, 3), tmp_path / "m.pt")
    agrees(load(tmp_path / "m.pt"), module.eval(), 3)


def test_widths_may_stand_for_an_example(tmp_path):
    scripted(module := Periodic(), "scripted", None, tmp_path / "m.pt")
    agrees(load(tmp_path / "m.pt", example=[2]), module, 2)


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("open('MARKER', 'w')", "it calls open"),
        ("__import__('pathlib').Path('MARKER').touch()", "it calls __import__"),
        ("torch.save(x, 'MARKER')", "operator save is not supported"),
        ("torch.from_file('MARKER', True, 4)", "operator from_file is not supported"),
        ("x.numpy().tofile('MARKER')", "`x.numpy` is not supported"),
        ("import os", "`import os` is not supported"),
        ("for i in range(1000000000000): pass", "steps, the limit"),
        ("torch.ones([1000000, 1000000])", "numbers, the limit"),
    ],
)
def test_a_torchscript_file_can_only_compute(line, cause, tmp_path):
    scripted(Periodic(), "scripted", None, tmp_path / "m.pt")
    start, marker = "x: Tensor) -> Tensor:\n", tmp_path / "ran"
    added = f"{start}    {line.replace('MARKER', str(marker))}\n"
    with zipfile.ZipFile(tmp_path / "m.pt") as source, zipfile.ZipFile(tmp_path / "changed.pt", "w") as target:
        for name in source.namelist():
            target.writestr(name, source.read(name).replace(start.encode(), added.encode()))
    with pytest.raises(InputError, match=cause):
        load(tmp_path / "changed.pt", example=[2])
    assert not marker.exists()


class TensorBasis(nn.Module):
    def __init__(self):
        super().__init__()
        self.coefficients = nn.Sequential(nn.Linear(1, 4), nn.Tanh(), nn.Linear(4, 2))

    def forward(self, x):
        strain = (x.view(-1, 3, 3) + x.view(-1, 3, 3).transpose(1, 2)) / 2
        square = strain @ strain
        trace = torch.diagonal(square, dim1=1, dim2=2).sum(-1)
        basis = torch.stack([strain, square - trace[:, None, None] * torch.eye(3) / 3], 1)
        return (self.coefficients(trace[:, None])[:, :, None, None] * basis).sum(1).flatten(1)


def test_a_tensor_basis_network_in_memory_and_in_a_file(tmp_path):
    scripted(module := TensorBasis(), "scripted", None, tmp_path / "m.pt")
    for source in (module, tmp_path / "m.pt"):
        agrees(load(source, example=[9]), module, 9)
