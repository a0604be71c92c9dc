"""The solver with no closure against the 512³ spectral DNS of the Taylor–Green vortex at Re 1600.

    python -m benchmarks.taylor_green_dns FILE

FILE is the table of the International Workshop on High-Order CFD Methods: t, E, −dE/dt, enstrophy.
"""

import sys

import numpy as np
from matplotlib.figure import Figure

import solver
from benchmarks.common import save

GRIDS = {128: "float64", 192: "float32"}


def main():
    time, energy, dissipation, _ = np.loadtxt(sys.argv[1], unpack=True)
    figure, results = Figure((11, 3.4), layout="constrained"), {}
    left, middle, right = figure.subplots(1, 3)
    left.plot(time, energy, "k", linewidth=2.5, label="Spectral DNS, 512³ (High-Order CFD Workshop)")
    middle.plot(time, dissipation, "k", linewidth=2.5)
    for cells, precision in GRIDS.items():
        settings = {"grid.cells": [cells] * 3, "precision": precision}
        series = solver.run("taylor_green", closure="none", settings=settings, progress=True).series
        gap = np.interp(time, series["time"], series["kinetic_energy"]) - energy
        left.plot(series["time"], series["kinetic_energy"], label=f"eddyfold, {cells}³, {precision}")
        middle.plot(series["time"], series["dissipation"])
        right.plot(time, 100 * gap / energy[0])
        results[cells] = {
            "largest_gap_over_initial_energy": np.abs(gap).max() / energy[0],
            "at_time": time[np.abs(gap).argmax()],
            "largest_gap_over_energy_at_the_time": np.abs(gap / energy).max(),
            "peak_dissipation": series["dissipation"].max(),
            "peak_time": series["time"][series["dissipation"].argmax()],
            "kinetic_energy_at_each_half_unit": np.interp(
                np.arange(0, 20.1, 0.5), series["time"], series["kinetic_energy"]
            ).tolist(),
        }
    for axes, title in zip(figure.axes, ("Kinetic energy E", "−dE/dt", "E − DNS, in % of E(0)"), strict=True):
        axes.set(title=title, xlabel="time")
    figure.legend(loc="outside lower center", ncols=3, frameon=False)
    save("taylor_green_dns", {"runs": results}, figure)


if __name__ == "__main__":
    main()
