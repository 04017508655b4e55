"""Maps of one geometry, for the report and the live page."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cached_property
from math import cos, radians
from textwrap import fill
from typing import Any, Literal

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap, Normalize
from matplotlib.patches import Patch
from matplotlib.ticker import MaxNLocator

from uq_core.arrays import Array
from uq_core.data.geometry import Geometry, Grid, Mesh
from uq_core.data.layout import Inputs
from uq_core.evaluation.report.coastlines import coastlines
from uq_core.evaluation.report.drawing import BLUE, WIDTH, blank, data_url, style
from uq_core.evaluation.report.geography import longitude_and_latitude, on_globe
from uq_core.evaluation.report.painting import MOST_OUTLINED, cell_edges, paint
from uq_core.evaluation.report.sensor_marks import mark_sensors

NO_VALUE = "#8c8c8c"
_RIGHT = 0.25  # this and the other margins are in inches
_BELOW = 1.2
_ABOVE = 0.1
_PROPORTIONS = (0.25, 1.1)  # height over width, of the frames that a page can show
_THINNEST = 60  # a shape that is longer than this for its breadth would be a mere line
_BEYOND: tuple[Literal["neither", "min", "max", "both"], ...] = ("neither", "min", "max", "both")


class Map:
    """Draws fields on one geometry, with its coastlines and sensors, as data URLs of images.

    A 1-D field is drawn as a curve, a 3-D grid by its middle slice, and a 3-D mesh from above.
    """

    def __init__(self, geometry: Geometry, inputs: Inputs | None = None) -> None:
        self._given = given = geometry
        self.geometry = geometry = on_globe(given)
        self.axes = given.axes  # on which `names` gives places
        self.scattered = isinstance(given, Mesh) and not given.cells  # as stations are
        self._coordinates = geometry.coordinates
        globe = longitude_and_latitude(geometry)
        order = range(len(geometry.axes))
        self.plane = list(globe or (order[::-1] if isinstance(geometry, Grid) else order)[:2])
        self._labels = [geometry.axes[axis].label for axis in self.plane]
        if globe:
            self._labels = ["longitude (°E)", "latitude (°N)"]
        self.shown = np.ones(geometry.points, dtype=bool)
        self.note = ""  # says which part of a 3-D field is shown, and if the map is stretched
        if len(order) == 3:
            (depth,) = set(order) - set(self.plane)
            self.note = f"Seen along {geometry.axes[depth].name}."
            if isinstance(geometry, Grid):
                middle = geometry.ticks[depth][geometry.shape[depth] // 2]
                self.shown = self._coordinates[:, depth] == middle
                self.note = f"The slice at {geometry.axes[depth].label} = {middle:.4g}."
        self._limits = np.array([self._span(axis) for axis in self.plane])
        proportions = self._fit_frame(bool(globe))
        self.coast = coastlines(*self._limits.ravel()) if globe else np.empty((0, 2))
        self.sensors: dict[str, Array] = {}
        if inputs and inputs.positions:
            places = np.array(inputs.positions, dtype=np.float64)
            if geometry is not given:
                points = given.coordinates
                places = self._coordinates[[np.abs(points - at).sum(1).argmin() for at in places]]
            places = places[:, self.plane]
            if globe:
                west = self._limits[0, 0]
                places[:, 0] = (places[:, 0] - west) % 360 + west
            # Controls come last among the channels, and have no place.
            self.sensors = {s.name: at for s, at in zip(inputs.channels, places, strict=False)}
        left = 0.4 + 0.09 * (_tick_length(*self._limits[1]) if len(self.plane) > 1 else 8)
        wide = WIDTH - left - _RIGHT
        high = wide * proportions
        self._height = _BELOW + high + _ABOVE
        self.aspect = self._height / WIDTH  # of a whole image
        self._box = (left / WIDTH, _BELOW / self._height, wide / WIDTH, high / self._height)

    def field(
        self,
        values: Array,
        label: str,
        low: float,
        high: float,
        colours: str,
        marks: Mapping[str, int] | None = None,
    ) -> str:
        """Draw (points,) values on a scale from `low` to `high`, whose ends point to any beyond.

        `marks` are short texts, each to be written at its point.
        """
        with self.showing(values, label, low, high, colours) as figure:
            for text, point in (marks or {}).items():
                across, up = [*self._coordinates[point, self.plane], values[point]][:2]
                disc = {"boxstyle": "circle", "fc": "white", "ec": "black"}
                self._axes.text(across, up, text, ha="center", va="center", bbox=disc, zorder=9)
            return data_url(figure)

    @contextmanager
    def showing(
        self, values: Array, label: str, low: float, high: float, colours: str
    ) -> Iterator[Any]:
        """Yield the figure of `field`, which holds the values only until the block ends."""
        if not low < high:
            reach = abs(low) / 10 or 1
            high = low + reach
            low -= reach
        with self._drawing() as axes:
            if len(self.plane) == 1:
                x = self._coordinates[:, 0]
                axes.plot(np.sort(x), values[np.argsort(x)], ".-", color=BLUE, markersize=2)
                axes.set_ylim(np.nanmin([low, *values]), np.nanmax([high, *values]))
                axes.set_ylabel(fill(label[:56], 28))
            else:
                left, _, wide, _ = self._box
                axes.figure.colorbar(
                    self._paint(values, matplotlib.colormaps[colours], low, high, "mean"),
                    axes.figure.add_axes((left, 0.55 / self._height, wide, 0.1 / self._height)),
                    orientation="horizontal",
                    label=fill(label[:100], 50),
                    ticks=MaxNLocator(4 if _tick_length(low, high) < 7 else 3, prune="upper"),
                    extend=_BEYOND[int(np.any(values < low)) + 2 * int(np.any(values > high))],
                )
            yield axes.figure

    def classes(self, codes: Array, colours: Mapping[str, str]) -> str:
        """Draw (points,) indices into `colours`, which gives the colour of each class by name."""
        palette = ListedColormap(list(colours.values()))
        top = len(colours) - 0.5
        keys = dict(colours) | ({"no value": NO_VALUE} if np.isnan(codes).any() else {})
        with self._drawing() as axes:
            if len(self.plane) == 1:
                x = self._coordinates[:, 0]
                axes.scatter(x, codes, 25, codes, cmap=palette, vmin=-0.5, vmax=top)
                axes.set_ylim(-0.5, top)
                axes.yaxis.set_visible(False)
            else:
                self._paint(codes, palette, -0.5, top, "max")
            patches = [Patch(fc=c, ec="#555555", lw=0.4, label=name) for name, c in keys.items()]
            axes.figure.legend(handles=patches, loc="lower center", ncols=2)
            return data_url(axes.figure)

    @property
    def frame(self) -> list[float]:
        """The map's left, top, width and height within an image, as shares of the image's sides."""
        left, bottom, wide, high = self._box
        return [left, 1 - bottom - high, wide, high]

    def point_at(self, across: float, down: float) -> int:
        """The shown point that is nearest to a spot, given as shares of the image's sides."""
        offsets = self.spots(np.flatnonzero(self.shown)) - [across, down]
        offsets = (offsets * [1, self.aspect])[:, : len(self.plane)]
        return int(np.flatnonzero(self.shown)[np.argmin((offsets**2).sum(axis=1))])

    def spots(self, points: Array) -> Array:
        """Where these points are in an image, as (points, 2) shares from its left and its top."""
        shares = np.full((len(points), 2), 0.5)
        places = self._coordinates[points][:, self.plane] - self._limits[:, 0]
        shares[:, : len(self.plane)] = places / np.ptp(self._limits, axis=1)
        across, up = (self._box[:2] + shares * self._box[2:]).T
        return np.column_stack([across, 1 - up])

    def names(self, points: Array, digits: int) -> list[str]:
        """Each point's coordinates, after its name, or its number if it is a station with none."""
        geometry = self._given
        axes = [f"{own.name} =" if own.name[-1:].isdigit() else own.name for own in geometry.axes]
        names = []
        for point, place in zip(points, geometry.coordinates[points], strict=True):
            pairs = zip(axes, place, strict=True)
            where = ", ".join(f"{axis} {value:.{digits}g}" for axis, value in pairs)
            name = geometry.names[point] if geometry.names else str(point) if self.scattered else ""
            name = f"no. {name}" if name.isdecimal() else name
            names.append(f"{name} ({where})" if name else where)
        return names

    def _span(self, axis: int) -> Sequence[float]:
        if isinstance(self.geometry, Grid):
            return cell_edges(np.sort(self.geometry.ticks[axis]).astype(float))[[0, -1]].tolist()
        corners = self.geometry.vertices
        places = (self._coordinates if corners is None else corners)[:, axis]
        margin = 0.04 * np.ptp(places) or 0.5
        return places.min() - margin, places.max() + margin

    def _fit_frame(self, on_globe: bool) -> float:
        """Widen the limits so that the shape stays true, and return the height over the width."""
        axes = [self.geometry.axes[axis] for axis in self.plane]
        if len(axes) == 1 or not (on_globe or axes[0].units == axes[1].units):
            return 0.65
        width, height = np.ptp(self._limits, axis=1)
        width *= cos(radians(self._limits[1].mean())) if on_globe else 1
        proportions = float(np.clip(height / width, *_PROPORTIONS))
        if axes[0].units == "index":  # it has no shape of its own
            return proportions
        stretch = proportions * width / height
        thin = int(stretch > 1)
        stretch = max(stretch, 1 / stretch)
        if max(width / height, height / width) > _THINNEST:
            note = f"Stretched {stretch:,.0f} times along {axes[thin].name}."
            self.note = f"{self.note} {note}".strip()
        else:
            middle = self._limits[thin].mean()
            self._limits[thin] = middle + stretch * (self._limits[thin] - middle)
        return proportions

    @cached_property
    def _axes(self) -> Axes:
        """What all maps of the geometry share. Building it takes longer than drawing a field."""
        axes = blank(self._height).add_axes(self._box)
        axes.locator_params(nbins=5)
        if _tick_length(*self._limits[0]) > 6:
            axes.locator_params("x", nbins=3)
        axes.set(**dict(zip(("xlim", "ylim"), self._limits, strict=False)), autoscale_on=False)
        axes.set(**dict(zip(("xlabel", "ylabel"), self._labels, strict=False)))
        if len(self.coast):  # two strokes, to show on dark colours and on light ones
            axes.plot(*self.coast.T, color="white", linewidth=1.0, alpha=0.5)
            axes.plot(*self.coast.T, color="#222222", linewidth=0.4)
        if self.sensors:
            dotted = self.scattered and len(self.plane) > 1 and len(self.shown) < MOST_OUTLINED
            mark_sensors(axes, self.sensors, self._coordinates[:, self.plane] if dotted else None)
        return axes

    @contextmanager
    def _drawing(self) -> Iterator[Axes]:
        """Yield the shared axes, and afterwards take away what was drawn."""
        with style():
            axes = self._axes
            shared = {*axes.get_children(), *axes.figure.get_children()}
            try:
                yield axes
            finally:
                for artist in {*axes.get_children(), *axes.figure.get_children()} - shared:
                    axes.figure.delaxes(artist) if isinstance(artist, Axes) else artist.remove()
                axes.yaxis.set_visible(True)

    def _paint(self, values: Array, colours: Any, low: float, high: float, merge: str) -> Any:
        scale = {"cmap": colours.with_extremes(bad=NO_VALUE), "norm": Normalize(low, high)}
        return paint(self._axes, self.geometry, self.plane, values, merge, **scale)


def _tick_length(low: float, high: float) -> int:
    """How many characters the longest tick label between these takes."""
    ticks = MaxNLocator(5).tick_values(low, high)
    labels = (np.format_float_positional(tick, 8, fractional=False, trim="-") for tick in ticks)
    return min(11, max(map(len, labels)))
