import json

import numpy as np
import pytest

from surrogate_net import GraphBuilder, InputError, Network, load, simplify
from surrogate_net.network.surrogate import price
from surrogate_net.simplifier.distillation import surgery
from surrogate_net.simplifier.distillation.split import Split
from surrogate_net.simplifier.distillation.surgery import widths_of
from surrogate_net.simplifier.distillation.trainer import Trainer
from surrogate_net.simplifier.problem import Problem

X = np.random.default_rng(0).uniform(1, 2, (4000, 8))


def with_transforms(hidden):
    """A logarithm, two hidden layers, and outputs that are each multiplied by an input."""
    builder, rng = GraphBuilder(8), np.random.default_rng(1)
    tensor = builder.elementwise("log(x) - 0.4", x=builder.inputs)
    for width, activation in ((hidden, "tanh"), (hidden, "tanh"), (3, "identity")):
        tensor = builder.dense(tensor, rng.normal(size=(width, len(tensor))) / len(tensor) ** 0.5, 0.1, activation)
    return load(builder.graph(builder.elementwise("exp(y) * x", y=tensor, x=builder.inputs[:3])))


def trainer_of(network):
    split = Split(network.graph)
    trainer = Trainer(Problem(network, X, 0.01, 0), split, 1.0, 0.1)
    return trainer, trainer.standardised(split.layers)


def test_a_split_finds_the_layers_between_the_transforms_and_joins_them_again():
    network = with_transforms(12)
    split = Split(network.graph)
    assert widths_of(split.layers) == [8, 12, 12, 3]
    np.testing.assert_allclose(split.joined(split.layers).predict(X), network.predict(X), rtol=1e-12)


def test_cutting_removes_dead_and_repeated_neurons_and_finds_a_low_rank():
    rng = np.random.default_rng(2)
    first, bias = np.tile(rng.normal(size=(20, 8)), (2, 1)), np.zeros(40)
    bias[:20] = bias[20:] = -1.5 * first[:20].sum(axis=1)
    bias[[0, 20]] = -100
    last = rng.normal(size=(30, 2)) @ rng.normal(size=(2, 40))
    network = Network.from_layers([(first, bias, "relu"), (last, np.zeros(30), "identity")])
    trainer, layers = trainer_of(network)
    layers = surgery.cut(trainer, layers, 1e-4)
    assert widths_of(layers) == [8, 19, 2, 30]
    np.testing.assert_allclose(trainer.graph(layers).predict(X), network.predict(X), atol=0.01)


def test_training_through_the_last_transforms_wins_back_an_error_and_repeats_itself():
    def before_and_after():
        trainer, layers = trainer_of(with_transforms(12))
        layers[1] = layers[1]._replace(weights=0.8 * layers[1].weights)
        return trainer.judge(layers).error, trainer.judge(trainer.train(layers, 0.1, 0.003)).error

    before, after = before_and_after()
    assert after < before / 20
    assert before_and_after() == (before, after)


@pytest.mark.slow
@pytest.mark.parametrize("method", ["student", "pruned"])
def test_a_wide_smooth_graph_gets_a_far_cheaper_network(method):
    network, rng = with_transforms(64), np.random.default_rng(3)
    surrogate = simplify(network, X, 0.02, method, budget=6)
    assert surrogate.method == method
    assert surrogate.cost < price(network) / 4
    fresh, wild = rng.uniform(1, 2, (5000, 8)), 1.5 * np.exp(0.3 * rng.normal(size=(20_000, 8)))
    near, far = (np.abs(surrogate(x) - network.predict(x)) / network.predict(X).std(axis=0) for x in (fresh, wild))
    assert np.sqrt(np.mean(near**2, axis=0)).max() < 0.02
    assert far.max() < 0.2


def test_pruning_refuses_layers_that_are_no_chain():
    builder, rng = GraphBuilder(8), np.random.default_rng(4)
    hidden = builder.dense(builder.inputs, rng.normal(size=(8, 8)), 0, "tanh")
    skipped = builder.dense(np.append(hidden, builder.inputs), rng.normal(size=(2, 16)))
    with pytest.raises(InputError, match="pruning needs a chain"):
        simplify(builder.graph(skipped), X, method="pruned")


@pytest.mark.slow
def test_outputs_that_soar_away_from_the_samples_get_limits_which_a_file_keeps(tmp_path):
    rng, builder = np.random.default_rng(5), GraphBuilder(12)
    x = np.repeat(rng.uniform(-1, 1, (8000, 6)), 2, axis=1)
    x[:, 1] = np.abs(x[:, 0]) - 1 + 0.01 * rng.normal(size=8000)  # a relation that no ellipsoid can follow
    weights = 0.05 * rng.normal(size=(40, 12))
    weights[:2, :2] = [[1, 0], [-1, 0]]
    hidden = builder.dense(builder.inputs, weights, 0, "relu")
    sums = builder.dense(hidden, np.r_[-1, -1, 0.1 * rng.normal(size=38)] * rng.uniform(0.9, 1, (20, 40)))
    network = load(builder.graph(builder.elementwise("exp(4*(y + x + 1))", y=sums, x=builder.inputs[[1] * 20])))
    simplify(network, x, method="integer").save(file := tmp_path / "fast.json")
    surrogate, box = load(file), rng.uniform(x.min(axis=0), x.max(axis=0), (20_000, 12))
    box[:, 2:] = np.repeat(box[:, 2::2], 2, axis=1)
    y, fallen = surrogate.compile().run(box)
    soaring = (network.predict(box) > 1.01 * surrogate.approximation.limits[1]).any(axis=1)
    assert fallen >= soaring.sum() > 1000
    np.testing.assert_allclose(y[soaring], network.predict(box[soaring]), rtol=1e-9)
    assert np.max(np.abs(y - network.predict(box)) / network.predict(x).std(axis=0)) < 0.1

    record = json.loads(file.read_text())
    record["surrogate"]["limits"].pop()
    file.write_text(json.dumps(record))
    with pytest.raises(InputError, match="for each output"):
        load(file)
