import numpy as np
import pandas as pd
import pytest
from sklearn import compose, neural_network, pipeline, preprocessing

from surrogate_net import InputError, load

X = np.random.default_rng(0).normal([1, -20, 0.5], [0.5, 8, 2], (200, 3))
pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")


def regressor(activation="tanh"):
    return neural_network.MLPRegressor(hidden_layer_sizes=(6, 4), activation=activation, max_iter=5, random_state=0)


@pytest.mark.parametrize(
    ("scaler", "activation"),
    [
        (preprocessing.StandardScaler(), "logistic"),
        (preprocessing.StandardScaler(with_mean=False), "identity"),
        (preprocessing.MinMaxScaler((-1, 2), clip=True), "relu"),
        (preprocessing.RobustScaler(), "tanh"),
        (preprocessing.MaxAbsScaler(), "tanh"),
    ],
)
def test_a_scikit_learn_pipeline_with_a_scaled_target(scaler, activation):
    inner = pipeline.make_pipeline(scaler, "passthrough", regressor(activation))
    table, wider = (pd.DataFrame(x, columns=["a", "b", "c"]) for x in (X, 1.5 * X))
    model = compose.TransformedTargetRegressor(inner, transformer=scaler).fit(table, X[:, :2] ** 2)
    network = load(model)
    assert network.input_names == ("a", "b", "c")
    np.testing.assert_allclose(network.predict(1.5 * X), model.predict(wider), rtol=1e-9, atol=1e-9)


@pytest.mark.parametrize(
    "transform",
    [
        preprocessing.FunctionTransformer(np.log, np.exp),
        preprocessing.PowerTransformer("box-cox"),
        preprocessing.PowerTransformer("yeo-johnson"),
    ],
)
def test_logarithms_and_power_transforms_on_the_way_in_and_out(transform):
    x = X if getattr(transform, "method", "") == "yeo-johnson" else np.abs(X)
    inner = pipeline.make_pipeline(transform, regressor())
    model = compose.TransformedTargetRegressor(inner, transformer=transform).fit(x, x[:, 1:])
    np.testing.assert_allclose(load(model).predict(x), model.predict(x), rtol=1e-9, atol=1e-9)


def test_scikit_learn_steps_that_are_unknown_or_not_fitted_are_refused():
    own = compose.TransformedTargetRegressor(regressor(), func=lambda y: 2 * y, inverse_func=lambda y: y / 2)
    with pytest.raises(InputError, match="FunctionTransformer is not supported"):
        load(own.fit(X, 1 + X[:, 0] ** 2))
    with pytest.raises(InputError, match="not been fitted"):
        load(regressor())


def test_a_torch_module_with_its_own_forward_is_read_and_left_alone():
    torch = pytest.importorskip("torch")

    class Closure(torch.nn.Module):
        def __init__(self, branch=False):
            super().__init__()
            self.last, self.first, self.branch = torch.nn.Linear(5, 2), torch.nn.Linear(3, 5), branch
            self.dropout = torch.nn.Dropout()

        def forward(self, x):
            y = self.last(self.dropout(torch.nn.functional.gelu(self.first(x / 10))))
            return y * 2 if self.branch and x.sum() > 0 else y.clamp(max=0.3)

    for module in (Closure(), Closure().double()):
        network = load(module)
        assert module.training
        expected = module.eval()(torch.tensor(X, dtype=module.last.weight.dtype)).detach().numpy()
        np.testing.assert_allclose(network.predict(X), expected, atol=1e-6)
    with pytest.raises(InputError, match="fixed graph"):
        load(Closure(branch=True))


@pytest.mark.filterwarnings("ignore::FutureWarning")
def test_torch_weights_that_are_computed_from_others():
    torch = pytest.importorskip("torch")
    prune = pytest.importorskip("torch.nn.utils.prune")
    nn, utils = torch.nn, torch.nn.utils
    layers = [utils.weight_norm(nn.Linear(3, 4)), nn.Tanh(), utils.parametrizations.weight_norm(nn.Linear(4, 4))]
    module = nn.Sequential(*layers, nn.Tanh(), prune.l1_unstructured(nn.Linear(4, 2), "weight", 0.3))
    found = load(module).predict(X)
    np.testing.assert_allclose(found, module(torch.tensor(X, dtype=torch.float32)).detach().numpy(), atol=1e-5)
