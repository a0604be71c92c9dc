"""What a proof costs, and how far it gets: python -m benchmarks.proofs KEPT [make]

KEPT is a folder that `benchmarks.published` filled, whose networks of up to 8 inputs come first. Others are trained
here on random smooth targets. Each is simplified without a proof, and then proved, so the difference is the proof's
alone. `make` only does that, and keeps both in KEPT. Otherwise each proof is then repeated against the clock.
"""

import sys
from pathlib import Path
from time import perf_counter

import numpy as np

import surrogate_net
from benchmarks.common import gain, report, save
from surrogate_net.simplifier.problem import ALWAYS_PROVED
from surrogate_net.timing import interleaved, per_row

TRAINED = [
    ([2, 64, 64, 64, 1], "relu"),
    ([3, 128, 128, 128, 1], "tanh"),
    ([4, 32, 32, 2], "silu"),
    ([4, 64, 64, 1], "relu"),
    ([4, 64, 64, 64, 1], "tanh"),
    ([5, 32, 32, 1], "relu"),
    *(([inputs, 32, 32, 1], "tanh") for inputs in (5, 6, 7, 8)),
]


def trained(widths, activation):
    rng = np.random.default_rng(widths)
    x = rng.uniform(-1, 1, (100_000, widths[0]))
    waves = np.sin(x @ rng.normal(0, 2 / widths[0] ** 0.5, (widths[0], 6)) + rng.uniform(0, 6, 6))
    y = waves @ rng.normal(0, 0.4, (6, widths[-1]))
    return surrogate_net.train(surrogate_net.Network.random(widths, activation, "identity"), x, y, steps=4000), x


def problems(kept):
    for file in sorted(kept.glob("*_network.json")):
        name = file.name.removesuffix("_network.json")
        if (network := surrogate_net.load(file)).inputs <= 8:
            yield name, lambda network=network, name=name: (network, np.load(kept / f"{name}.npy"))
    for widths, activation in TRAINED:
        yield f"{'-'.join(map(str, widths))}_{activation}", lambda w=widths, a=activation: trained(w, a)


def make(network, x, stem):
    method = "piecewise" if network.inputs <= 4 or network.cost > 5000 else "auto"  # the first where pieces win
    probed = surrogate_net.simplify(network, x, method=method, budget=25, prove=False, interactive=False)
    problem = probed.pool.problem
    problem.needs_proof, problem.tries_proof = network.inputs <= ALWAYS_PROVED, True  # as by default
    if (proved := probed.pool.best()) and proved.proven:
        proved.save(f"{stem}_proved.json")
    probed.save(f"{stem}_probed.json")
    print(probed, proved, f"{probed.pool.proof_budget.spent:.0f} modelled seconds", sep="\n  ", flush=True)


def measure(stem):
    probed = surrogate_net.load(f"{stem}_probed.json")
    found = {"network": repr(probed.network), "probed": probed.description, "proved": None}
    if not Path(f"{stem}_proved.json").exists():
        return found
    proved, start = surrogate_net.load(f"{stem}_proved.json"), perf_counter()
    verdict = surrogate_net.prove(proved)
    assert verdict.proven
    found |= {"proved": proved.description, "seconds": perf_counter() - start, "boxes": verdict.boxes}
    rows = np.resize(probed.samples, (16_384, probed.network.inputs))
    times = interleaved({"probed": per_row(probed, rows), "proved": per_row(proved, rows)}, rounds=21)
    fallen = [probed.fallback_fraction, proved.fallback_fraction]
    return found | {"bound": proved.bound, "time_over_probed": gain(times, "proved", "probed"), "fallback": fallen}


def main(kept, only_make=False):
    results = {}
    for name, problem in problems(Path(kept)):
        if not Path(f"{(stem := Path(kept) / name)}_probed.json").exists():
            make(*problem(), stem)
        if not only_make:
            results[name] = report(name, measure(stem))
            save("proofs", {"networks": results})


if __name__ == "__main__":
    main(*sys.argv[1:])
