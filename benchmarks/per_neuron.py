"""The published per-neuron method on 3-5-2-1 sigmoid networks: python -m benchmarks.per_neuron

The targets were fixed before any of them was run, and the method is not tuned on them.
"""

import numpy as np
from matplotlib.figure import Figure

import surrogate_net
from benchmarks.common import gain, save
from surrogate_net.timing import interleaved, per_row

SMOOTH = {
    "a b + c": lambda a, b, c: a * b + c,
    "a² + b² − c": lambda a, b, c: a**2 + b**2 - c,
    "sin 2a + cos b + c/2": lambda a, b, c: np.sin(2 * a) + np.cos(b) + c / 2,
    "exp(a − b/2) + c": lambda a, b, c: np.exp(a - b / 2) + c,
    "log(4 + a + b + c)": lambda a, b, c: np.log(4 + a + b + c),
    "√(1 + a² + b² + c²)": lambda a, b, c: np.sqrt(1 + a**2 + b**2 + c**2),
    "(a + b)/(2 + c)": lambda a, b, c: (a + b) / (2 + c),
    "tanh(a + 2b) + c²": lambda a, b, c: np.tanh(a + 2 * b) + c**2,
    "a³ − b c": lambda a, b, c: a**3 - b * c,
    "cos(a + b) exp(c/2)": lambda a, b, c: np.cos(a + b) * np.exp(c / 2),
}
KINKED = {"max(a, b) + |c|": lambda a, b, c: np.maximum(a, b) + np.abs(c)}


def measure(target, seed):
    rng = np.random.default_rng(seed)
    x, fresh = rng.uniform(-1, 1, (40_000, 3)), rng.uniform(-1, 1, (16_384, 3)).astype(np.float32)
    y = target(*x.T)[:, None]
    y = 0.1 + 0.8 * (y - y.min()) / np.ptp(y)
    network = surrogate_net.train(surrogate_net.Network.random([3, 5, 2, 1], seed=seed), x, y, steps=20_000, seed=seed)
    surrogate = surrogate_net.simplify(network, x, tolerance=0.01, method="neuron")
    forms = {"libm": network.compile("libm"), "exact": network, "surrogate": surrogate}
    times = interleaved({name: per_row(form, fresh) for name, form in forms.items()}, rounds=31)
    exact = network.predict(fresh.astype(np.float64))
    return {
        "training_error": float(np.std(network.predict(x) - y) / y.std()),
        "form": surrogate.description,
        "error": float(np.sqrt(np.mean((surrogate(fresh) - exact) ** 2)) / exact.std()),
        "fallback_fraction": surrogate.compile().run(fresh)[1] / len(fresh),
        "ns_per_row": {name: float(np.median(t)) for name, t in times.items()},
        "gain_over_libm": gain(times, "libm", "surrogate"),
        "gain_over_exact": gain(times, "exact", "surrogate"),
    }


def main():
    results = {}
    for seed, (name, target) in enumerate((SMOOTH | KINKED).items()):
        results[name] = found = measure(target, seed)
        print(f"{name:<24}{found['error']:.2%}  {found['ns_per_row']}  {found['form']}", flush=True)
    figure, medians = Figure((10, 4), layout="constrained"), {}
    for axes, baseline in zip(figure.subplots(1, 2, sharey=True), ("libm", "exact"), strict=True):
        gains = [found[f"gain_over_{baseline}"] for found in results.values()]
        medians[baseline] = float(np.median([g["median"] for g in gains[: len(SMOOTH)]]))
        labels = [f"{name}   ({found['error']:.2%})" for name, found in results.items()]
        axes.barh(labels, [g["median"] for g in gains], color=["#4c78a8"] * len(SMOOTH) + ["#9aa5b1"] * len(KINKED))
        axes.hlines(labels, [g["low"] for g in gains], [g["high"] for g in gains], color="black")
        axes.axvline(medians[baseline], color="#e4572e")
        axes.set(xlabel=f"speed over {baseline}", title=f"Median of the smooth targets: {medians[baseline]:.2f}×")
    figure.axes[0].set_ylabel("target (error of the surrogate)")
    figure.axes[0].invert_yaxis()
    print(medians)
    save("per_neuron", {"median_gain": medians, "networks": results}, figure)


if __name__ == "__main__":
    main()
