from itertools import pairwise

import pytest
from matplotlib.figure import Figure

from solver.studies.plotting.panels import tidy_ticks


@pytest.mark.parametrize("ends", [(0.5, 180), (30, 1000), (160, 5200), (650, 4500), (2e4, 9e5)])
def test_a_logarithmic_axis_has_labels_that_do_not_overprint(ends):
    axes = (figure := Figure((3.4, 2), layout="constrained")).subplots()
    axes.semilogx(ends, ends)
    tidy_ticks(axes)
    figure.draw_without_rendering()
    low, high = axes.get_xlim()
    shown = [
        one for one in axes.get_xticklabels(which="both") if one.get_text() and low <= one.get_position()[0] <= high
    ]
    boxes = sorted((one.get_window_extent() for one in shown), key=lambda box: box.x0)
    assert len(boxes) >= 2
    assert all(left.x1 < right.x0 for left, right in pairwise(boxes))
