"""A quantity on a plane, in colours, with streamlines and the bodies."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from scipy.integrate import cumulative_trapezoid
from scipy.interpolate import RegularGridInterpolator

from solver.studies.plotting.labels import label_of
from solver.studies.plotting.panels import tidy_ticks
from solver.studies.plotting.scene import Scene
from surrogate_net.arrays import Array

_SMOOTH_CELLS = 100_000  # up to so many, colours are blended between the centres
_SAMPLES = 300  # along each side, for streamlines
_STREAMLINES = 18


class Picture(NamedTuple):
    """Mappings have the horizontal axis and then the vertical one, by name, and arrays are indexed in that order."""

    lines: Mapping[str, Array]
    views: Mapping[str, Array]  # the ends that are shown
    values: Array
    title: str
    scene: Scene | None = None  # if the bodies are to be drawn
    fixed: Mapping[str, float] = {}  # the plane's place
    velocity: Sequence[Array] = ()  # along the two axes, if there are streamlines
    is_plane_flow: bool = False  # whether that has no divergence

    @property
    def aspect(self) -> float:
        """Height over width. It is to scale, within limits, unless one axis is time."""
        width, height = map(np.ptp, self.views.values())
        return 0.4 if "time" in self.views else float(np.clip(height / width, 0.12, 1.2))

    @property
    def shown(self) -> Array:
        """The values that are in view and in the fluid."""
        places = dict(zip(self.lines, np.ix_(*self.lines.values()), strict=True))
        kept = np.isfinite(self.values)
        for name, (low, high) in self.views.items():
            kept &= (places[name] >= low) & (places[name] <= high)
        if self.scene:
            kept &= ~self.scene.is_solid({**self.fixed, **places})
        return self.values[kept] if kept.any() else np.zeros(1)


def _is_signed(low: float, high: float) -> bool:
    return min(-low, high) > 0.02 * max(-low, high)


def colour_limits(pictures: Sequence[Picture]) -> tuple[float, float]:
    """They leave out the rare extremes, which are the larger for a quantity of both signs, such as vorticity."""
    values = np.concatenate([picture.shown for picture in pictures])
    low, high = np.quantile(values, [0.001, 0.999])
    if _is_signed(low, high) and (top := np.quantile(np.abs(values), 0.98)):
        low, high = np.clip([low, high], -top, top)
    return (float(low), float(high)) if low < high else (low - 1, low + 1)


def to_the_edges(values: Array) -> Array:
    """As the image holds them: the outermost are repeated on the edges."""
    return np.pad(values, 1, "edge").T


def draw_picture(axes: Axes, picture: Picture, limits: tuple[float, float], has_bar: bool = True) -> Any:
    lines = []
    for name, line in picture.lines.items():
        low, high = picture.views[name]
        lines.append(np.concatenate([[min(low, line[0])], line, [max(high, line[-1])]]))
    is_signed, top = _is_signed(*limits), max(map(abs, limits))
    image = axes.pcolormesh(
        *lines,
        to_the_edges(picture.values),
        shading="gouraud" if picture.values.size < _SMOOTH_CELLS else "nearest",
        cmap="RdBu_r" if is_signed else "viridis",
        clim=(-top, top) if is_signed else limits,  # so that white is zero
        rasterized=True,
    )
    if picture.velocity:
        _draw_streamlines(axes, picture, lines, "black" if is_signed else "white")
    if picture.scene:
        picture.scene.draw_bodies(axes, picture.views, picture.fixed)
    (first, across), (second, up) = picture.views.items()
    axes.set(xlabel=label_of(first), ylabel=label_of(second), xlim=across, ylim=up, box_aspect=picture.aspect)
    axes.set_title(picture.title, size="medium")
    tidy_ticks(axes)
    if has_bar:
        width = 0.04 * min(picture.aspect**0.5, 1)
        bar = axes.figure.colorbar(image, cax=axes.inset_axes((1 + width, 0, width, 1)))
        bar.ax.set_ylim(*limits)
        bar.formatter.set_powerlimits((-2, 3))  # type: ignore[attr-defined]
    return image


def _draw_streamlines(axes: Axes, picture: Picture, to_edges: list[Array], colour: str) -> None:
    """In a plane flow they are contours of the stream function, which close exactly around a bubble."""
    (x, y), (u, v) = picture.lines.values(), picture.velocity
    views = zip(picture.views.values(), (x, y), strict=True)
    even = [np.linspace(max(low, line[0]), min(high, line[-1]), _SAMPLES) for (low, high), line in views]
    places = np.meshgrid(*even)
    fluid = np.ones(places[0].shape, bool)
    if picture.scene:
        fluid &= ~picture.scene.is_solid({**picture.fixed, **dict(zip(picture.lines, places, strict=True))})

    def sampled(values: Array) -> Array:
        return RegularGridInterpolator((x, y), values.astype(float))(tuple(places))

    if not fluid.any() or not np.hypot(u, v).max() > 0:
        return
    if not picture.is_plane_flow:
        along, across = (np.ma.masked_array(sampled(part), ~fluid) for part in (u, v))
        density = 1.2, max(1.2 * picture.aspect**0.5, 0.5)
        axes.streamplot(even[0], even[1], along, across, density=density, color=colour, linewidth=0.5, arrowsize=0.6)
        return
    up = cumulative_trapezoid(to_the_edges(u), to_edges[1], axis=0, initial=0)
    function = up - up[1] - cumulative_trapezoid(to_the_edges(v)[1], to_edges[0], initial=0)
    # The lines part the fluid into equal areas. Reversed flow, which takes little room, counts for more.
    values, speeds = sampled(function.T[1:-1, 1:-1])[fluid], sampled(u)[fluid]
    is_reversed = speeds * np.sign(speeds.mean()) < 0
    weights = np.where(is_reversed, np.clip(0.2 / max(is_reversed.mean(), 1e-9), 1, 20), 1)
    levels = np.quantile(values, (np.arange(_STREAMLINES) + 0.5) / _STREAMLINES, method="inverted_cdf", weights=weights)
    axes.contour(*to_edges, function, np.unique(levels), colors=colour, linewidths=0.5, linestyles="-")
