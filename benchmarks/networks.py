"""Closure networks that we train, and their surrogates, beside ONNX Runtime, in float32 on one thread.

python -m benchmarks.networks
"""

import time
from itertools import product

import numpy as np
from matplotlib.figure import Figure

import surrogate_net
from benchmarks.closure_networks import trained
from benchmarks.common import gain, save
from benchmarks.exported import built
from benchmarks.runtime import onnx_runtime
from surrogate_net.timing import interleaved, per_row

FRESH = 16_384  # rows that `simplify` never sees
SHOWN = ("exact", "surrogate", "C", "Fortran")


def simplified(network, x, tolerance):
    start = time.perf_counter()
    return surrogate_net.simplify(network, x[:-FRESH], tolerance), time.perf_counter() - start


def measure(surrogate, seconds, x):
    network, rows = surrogate.network, x[-FRESH:].astype(np.float32)
    forms = {"surrogate": surrogate, "C": built(surrogate, "c"), "Fortran": built(surrogate, "fortran")}
    exact = network.predict(x[-FRESH:])
    errors = [
        np.max(np.sqrt(np.mean((form(rows) - exact) ** 2, axis=0)) / exact.std(axis=0)) for form in forms.values()
    ]
    contenders = {name: per_row(form, rows) for name, form in {"exact": network, **forms}.items()}
    times = interleaved(contenders | {"ONNX Runtime": onnx_runtime(network, rows)}, 15)
    return {
        "form": surrogate.description,
        "simplify_seconds": round(seconds, 1),
        "error": float(max(errors)),
        "fallback_fraction": surrogate.compile().run(rows)[1] / FRESH,
        "cost": {"exact": network.cost, "surrogate": surrogate.cost},
        "ns_per_row": {name: round(float(np.median(t)), 2) for name, t in times.items()},
        "speed_over_onnx_runtime": {name: gain(times, "ONNX Runtime", name) for name in SHOWN},
    }


def closures():
    cases = [*product(("Vreman", "WALE", "AMD"), (16, 32, 64), ("sigmoid", "tanh")), ("AMD on a cone", 32, "tanh")]
    for seed, (model, width, activation) in enumerate(cases):
        network, x, _ = trained(model, [width, width], activation, seed)
        yield f"{model}, 2×{width} {activation}", measure(*simplified(network, x, 0.01), x)


def main():
    results = {}
    for name, found in closures():
        results[name] = found
        gains = {key: round(value["median"], 1) for key, value in found["speed_over_onnx_runtime"].items()}
        print(name, gains, f"{found['error']:.2%} {found['simplify_seconds']} s", found["form"], flush=True)
    figure = Figure((12, 2.2 + 0.25 * len(results)), layout="constrained")
    speed, model = figure.subplots(1, 2, width_ratios=(3, 2))
    labels = [f"{name}  ({found['error']:.2%})" for name, found in results.items()]
    for key, marker in zip(SHOWN, "so^v", strict=True):
        speed.plot([f["speed_over_onnx_runtime"][key]["median"] for f in results.values()], labels, marker, label=key)
    speed.set(xscale="log", xlabel="speed over ONNX Runtime", ylabel="network (error of the surrogate)")
    speed.set_xticks(ticks := [1, 2, 5, 10, 20, 50], map(str, ticks))
    speed.grid(axis="x")
    speed.invert_yaxis()
    for key, marker in zip(SHOWN[:2], "so", strict=True):
        model.loglog(*zip(*((f["cost"][key], f["ns_per_row"][key]) for f in results.values()), strict=True), marker)
    model.set(xlabel="modelled cost, in multiply-adds", ylabel="measured ns per row", title="The cost model")
    figure.legend(loc="outside lower center", ncols=4, frameon=False)
    save("networks_closures", {"networks": results}, figure)


if __name__ == "__main__":
    main()
