"""Input past each stated limit is refused, by a process that could not afford to work on it."""

import subprocess
import sys
import zipfile
from pathlib import Path

import numpy as np
import pytest

import solver

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="needs limits on a process")
# The caps are on top of what the imports take.
CAPPED = """
import resource, sys, time, psutil, solver.runs.running, solver.cli, surrogate_net.samples
resource.setrlimit(resource.RLIMIT_AS, (psutil.Process().memory_info().vms + 400_000_000,) * 2)
resource.setrlimit(resource.RLIMIT_CPU, (int(time.process_time()) + 30,) * 2)
for line in sys.stdin:
    try:
        solver.cli.main(line.split())
    except SystemExit as ending:
        print("status", ending.code, file=sys.stderr, flush=True)
"""
SIMPLIFY, RUN = "simplify {} -o out.json", "run taylor_green {}"
REFUSALS = {
    "run huge.toml": "larger than the limit of 1 MB",
    SIMPLIFY.format("huge.onnx --range 0:1"): "larger than the limit of 200 MB",
    SIMPLIFY.format("network --samples huge.csv"): "larger than the limit of 200 MB",
    SIMPLIFY.format("packed.npz --range 0:1"): "unpacked, it is larger",
    SIMPLIFY.format("wide.npz --with activations=relu,identity --range 0:1"): "past the limit of 5,000,000",
    RUN.format("--closure long.toml"): "10000 characters at most",
    RUN.format("--closure deep.toml"): "200 operations deep",
    RUN.format("--closure names.toml"): "at most 1000",
    RUN.format("--closure operations.toml"): "past the limit of 20,000",
    RUN.format("--set grid.cells=[60000,60000,60000]"): "GB of memory",
    RUN.format("--set grid.cells=[4096,2,2] --set grid.stretch.x=s+s*s"): "GB of memory",
    RUN.format("--set grid.cells=[1000000000,2,2]"): "65536",
    RUN.format("--set grid.cells=[60000,2,2] --set grid.stretch.x=s"): "4096 cells at most",
}


@pytest.mark.slow
def test_each_limit_is_a_quick_refusal(tmp_path):
    for name in ("huge.toml", "huge.onnx", "huge.csv"):
        with (tmp_path / name).open("wb") as file:
            file.truncate(10**10)
    with zipfile.ZipFile(tmp_path / "packed.npz", "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        archive.writestr("w1.npy", bytes(210_000_000))
    layers = {"w1": (2000, 3000), "b1": 2000, "w2": (1, 2000), "b2": 1}
    np.savez_compressed(tmp_path / "wide.npz", **{name: np.zeros(shape, "f4") for name, shape in layers.items()})
    chain = [f'definitions.d{n} = "{" + ".join(f"d{n - 1} * {m}.5" for m in range(30))}"' for n in range(1, 900)]
    closures = {
        "long": f'viscosity = "{"1 + " * 3000}1"',
        "deep": f'viscosity = "{"-" * 300}strain"',
        "names": 'viscosity = "1"\n' + "\n".join(f"definitions.d{n} = 1" for n in range(30_000)),
        "operations": 'viscosity = "d899"\ndefinitions.d0 = "strain"\n' + "\n".join(chain),
    }
    for name, text in closures.items():
        (tmp_path / f"{name}.toml").write_text(text)
    script = f"import sys; sys.path.insert(0, {str(Path(solver.__file__).parents[1])!r})\n{CAPPED}"
    process = subprocess.run(
        [sys.executable, "-c", script], input="\n".join(REFUSALS), cwd=tmp_path, capture_output=True, text=True
    )
    *messages, rest = process.stderr.split("status 2\n")
    assert (len(messages), rest) == (len(REFUSALS), ""), process.stderr
    for message, cause in zip(messages, REFUSALS.values(), strict=True):
        assert cause in message
        assert len(message) < 300
