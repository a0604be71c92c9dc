import re

import pytest
from PIL import Image

import solver

STATISTICS = {"statistics.start": 0, "statistics.every": 2}
MEAN, NOW = "The mean flow from t = T to T, with streamlines", "The instantaneous flow at t = T"
WALLS = "Along the walls: the mean from t = T to T"


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "settings", "titles"),
    [
        ("channel_180", {"grid.cells": [12, 16, 10]}, [NOW, "Mean profiles in wall units", "Energy spectra"]),
        ("cylinder", {"grid.cells": [40, 30, 1]}, [MEAN, NOW, WALLS]),
        (
            "cavity",
            {"grid.cells": [12, 12, 1]},
            [MEAN, NOW, WALLS, "Instantaneous velocity along the centre lines, at the end"],
        ),
        ("decaying_turbulence", {"grid.cells": [12, 10, 14]}, [NOW, "Energy spectra"]),
    ],
)
def test_the_report_has_the_plots_for_its_kind_of_flow(tmp_path, name, settings, titles):
    solver.run(name, settings=STATISTICS | settings | {"time.steps": 20, "name": "<i>"}, out=tmp_path)
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert [re.sub(r"\d[\d.]*", "T", title) for title in re.findall("<h2>(.*)</h2>", page)] == ["Time series", *titles]
    assert "<i>" not in page


@pytest.mark.slow
def test_the_animation_has_a_frame_for_each_snapshot(tmp_path):
    settings = {"grid.cells": [12, 12, 1], "time.end": 1, "output.snapshot_every": 0.25, "output.animation": True}
    solver.run("cavity", settings=settings, out=tmp_path)
    assert Image.open(tmp_path / "animation.gif").n_frames == len(list(tmp_path.glob("snapshot_*.nc"))) == 5
