"""Write a sample of each stored format into a new folder: python tests/stored/make.py FOLDER.

A folder that is committed never changes, so that the tests open what an earlier version really wrote.
"""

import contextlib
import sys
from pathlib import Path

import numpy as np

import solver
import surrogate_net

CASE = """\
version = 1
grid = { cells = [6, 8, 4], size = [3, 2, 2], stretch.y = "tanh(2*s - 1)" }
boundaries.y = "wall"
fluid.viscosity = 0.01
forcing.bulk_velocity = [1, 0, 0]
initial.noise = 0.3
time.steps = 4
statistics = { start = 0, every = 1 }
closure = { name = "closure.toml", tolerance = 0.1 }
output.report = false
"""
CLOSURE = """\
version = 1
network = "network.json"
surrogate = "table.json"
outputs = ["c"]
viscosity = "0.03 * c * delta**2 * strain"
inputs = { a = "ww / (ss + ww + 1e-20)", b = "strain / (1 + strain)" }
"""
RECIPE = """\
version = 1
data = { case = "case.toml", ratios = [2], snapshot_every = 1 }
closure = { outputs = ["c"], viscosity = "c * delta**2 * strain", inputs.a = "ww / (ss + ww + 1e-20)" }
fit.hidden = [[4]]
"""
BOARD = """\
version = 1
rivals = ["none"]
[[flows]]
case = "case.toml"
settings.time.steps = 40
uncertainty = 0.01
figures.re_tau = 20
calibration.coarse = {}
"""

Path(sys.argv[1]).mkdir()
with contextlib.chdir(sys.argv[1]):
    for name, text in {"case": CASE, "closure": CLOSURE, "recipe": RECIPE, "board": BOARD}.items():
        Path(f"{name}.toml").write_text(text)
    x = np.random.default_rng(0).uniform(size=(400, 2))
    network = surrogate_net.Network.random([2, 24, 24, 1]).with_names(["a", "b"], ["c"])
    network.save("network.json")
    answers = {"x": x[:20], "network": network(x[:20])}
    for method in ("table", "polynomial", "student"):
        (surrogate := surrogate_net.simplify(network, x, 0.05, method)).save(f"{method}.json")
        answers[method] = surrogate(x[:20])
    graph = surrogate_net.derivatives(network)
    for name, model in {
        "graph": graph,
        "integer": surrogate_net.simplify(graph, x, 0.05, "integer", weights={"c": 2}),
        "piecewise": surrogate_net.simplify(network, x, 0.05, "piecewise"),
    }.items():
        model.save(f"{name}.json")
        answers[name] = model(x[:20])
    np.savez("answers.npz", **answers)
    solver.run("case.toml", closure="closure.toml", out="run")
    later = solver.run("case.toml", closure="closure.toml", settings={"time.steps": 8})
    later.fields.to_netcdf("after_8_steps.nc", engine="h5netcdf")
    solver.score([], board="board.toml", keep=True)
