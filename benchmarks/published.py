"""Networks that others published, at 1%, beside the best of ONNX Runtime and OpenVINO, in float32 on one thread.

    python -m benchmarks.published FOLDER KEPT [NAME]...

FOLDER has a folder for each network in `reference_networks`. Samples and surrogates are saved in KEPT, and reused.
On a processor with AVX-512, all is timed again with our code and OpenVINO held to AVX2. ONNX Runtime cannot be.
"""

import json
import logging
import os
import subprocess
import sys
import time
from functools import partial
from pathlib import Path
from statistics import geometric_mean

import numpy as np
from matplotlib.figure import Figure

import surrogate_net
from benchmarks.common import VECTOR_BITS, gain, medians, report, save
from benchmarks.exported import FLAGS, both_calls, rival_calls
from benchmarks.reference_networks import NETWORKS
from benchmarks.runtime import at_best_batch, fastest, in_onnx_runtime, in_openvino
from surrogate_net.timing import interleaved, per_row

TOLERANCE, FRESH, ROUNDS = 0.01, 16_384, 15  # `simplify` never sees the fresh rows
AVX2 = {"NUMBA_CPU_NAME": "haswell", "NUMBA_CPU_FEATURES": "+avx,+avx2,+fma", "ONEDNN_MAX_CPU_ISA": "AVX2"}
HELD = os.environ.get("NUMBA_CPU_NAME") == "haswell"
RUNTIMES = {"ONNX Runtime": in_onnx_runtime, "OpenVINO": in_openvino}
REDUCED = {
    "ONNX Runtime, int8": partial(in_onnx_runtime, integers=True),
    "OpenVINO, bfloat16": partial(in_openvino, precision="bf16"),
}
LANGUAGES = {"C": "c", "Fortran": "fortran", "Fortran with C": "fortran+c"}
SHOWN = {
    "surrogate": "o",
    "surrogate in C": "^",
    "surrogate in Fortran": "v",
    "exact": "s",
    "exact in C": "D",
    "emx-onnx-cgen": "x",
}


def simplify(folder, kept):
    """By the command, with its defaults."""
    if not (samples := kept.with_suffix(".npy")).exists():
        network, x = NETWORKS[kept.name](Path(folder))
        x = np.random.default_rng(0).permutation(x)
        network.save(f"{kept}_network.json")
        np.save(f"{kept}_fresh.npy", x[:FRESH].astype(np.float32))
        np.save(samples, x[FRESH:])
    if not (usage := Path(f"{kept}_usage.json")).exists():
        command = ["simplify", f"{kept}_network.json", "--samples", samples, "-o", kept.with_suffix(".json")]
        start = time.perf_counter()
        process = subprocess.Popen([sys.executable, "-m", "solver", *command], stdout=subprocess.DEVNULL)
        _, status, used = os.wait4(process.pid, 0)
        assert status == 0
        usage.write_text(json.dumps({"seconds": time.perf_counter() - start, "gigabytes": used.ru_maxrss / 1e6}))
    return json.loads(usage.read_text())


def error(found, exact):
    return float(np.max(np.sqrt(np.mean((found - exact) ** 2, axis=0)) / np.maximum(exact.std(axis=0), 1e-300)))


def runtime_error(runtime, network, rows):
    y = np.zeros((len(rows), network.outputs), np.float32)
    runtime(network, rows, y)()
    return error(y, network.predict(rows.astype(float)))


def least_error(runtime, network, rows):
    """Reduced precision suffers from a scaling that is folded into the weights, so that may be undone at no cost."""
    x, y = rows.astype(float), network.predict(rows.astype(float))
    (x_mean, x_std), (y_mean, y_std) = ((a.mean(axis=0), np.where(np.ptp(a, axis=0), a.std(axis=0), 1)) for a in (x, y))
    plain = network.with_input_scaling(x_std, x_mean).with_output_scaling(1 / y_std, -y_mean / y_std)
    standard = ((x - x_mean) / x_std).astype(np.float32)
    return float(np.fmin(runtime_error(runtime, network, rows), runtime_error(runtime, plain, standard)))


def measure(kept):
    surrogate, rows = surrogate_net.load(kept.with_suffix(".json")), np.load(f"{kept}_fresh.npy")
    network, flags = surrogate.network, "-O3 -march=haswell" if HELD else FLAGS
    errors = {name: runtime_error(runtime, network, rows) for name, runtime in RUNTIMES.items()}
    errors |= {name: least_error(runtime, network, rows) for name, runtime in REDUCED.items() if not HELD}
    rivals = [name for name in errors if errors[name] <= TOLERANCE]
    contenders = {name: at_best_batch((RUNTIMES | REDUCED)[name], network, rows) for name in rivals}
    exported = {"emx-onnx-cgen": rival_calls(network, rows, flags)}
    for kind, model in {"exact": network, "surrogate": surrogate}.items():
        exported |= {f"{kind} in {name}": both_calls(model, language, flags) for name, language in LANGUAGES.items()}
    forms = {"exact": network, "surrogate": surrogate} | {name: calls.rows for name, calls in exported.items()}
    contenders |= {name: fastest(lambda n, form=form: per_row(form, rows[:n], 0.002)) for name, form in forms.items()}
    points = {f"{name}, one point": calls.points for name, calls in exported.items()}
    contenders |= {name: per_row(form, rows[:1024]) for name, form in points.items()}
    exact = network.predict(rows.astype(float))
    errors |= {name: error(form(rows), exact) for name, form in (forms | points).items()}
    times = interleaved(contenders, ROUNDS)
    best = min(rivals, key=medians(times).get)
    return {
        "network": repr(network),
        "form": surrogate.description,
        "fallback_fraction": surrogate.compile().run(rows)[1] / FRESH,
        "errors": errors,
        "ns_per_row": medians(times),
        "best_rival": best,
        "over_best_rival": {name: gain(times, best, name) for name in forms},
        "over_python": {name: gain(times, "surrogate", f"surrogate in {name}") for name in LANGUAGES},
        "over_onnx_runtime": {name: gain(times, "ONNX Runtime", f"exact in {name}") for name in LANGUAGES},
    }


def figure(results):
    drawn = Figure((9, 5.5), layout="constrained")
    axes = drawn.subplots()
    labels = [f"{name}  ({found['errors']['surrogate']:.2%})" for name, found in results.items()]
    for name, marker in SHOWN.items():
        speeds = [found["over_best_rival"][name]["median"] for found in results.values()]
        axes.plot(speeds, labels, marker, label=name, fillstyle="none" if " in " in name else "full")
    axes.axvline(1, color="0.3")
    axes.set(xscale="log", xlabel="speed over the faster of ONNX Runtime and OpenVINO")
    axes.set(
        ylabel="network (error of the surrogate)", title=f"One core with vectors of {VECTOR_BITS} bits, in float32"
    )
    axes.set_xticks(ticks := [0.2, 0.5, 1, 2, 5, 10, 20, 50], map(str, ticks))
    axes.grid(alpha=0.4)
    axes.invert_yaxis()
    drawn.legend(loc="outside lower center", ncols=3, frameon=False)
    return drawn


def main(folder, kept, *names):
    logging.disable(logging.WARNING)  # ONNX Runtime's advice on quantising
    Path(kept).mkdir(parents=True, exist_ok=True)
    usage = {name: report(name, simplify(folder, Path(kept, name))) for name in names or NETWORKS}
    results = {name: report(name, measure(Path(kept, name))) | {"simplify": usage[name]} for name in usage}
    mean = geometric_mean(found["over_best_rival"]["surrogate"]["median"] for found in results.values())
    if not names:
        save(f"published_{VECTOR_BITS}", {"geometric_mean": mean, "networks": results}, figure(results))
    report("geometric mean", mean)
    if VECTOR_BITS > 256:
        subprocess.run([sys.executable, "-m", __spec__.name, folder, kept, *names], env=os.environ | AVX2, check=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
