"""Marking sensors on a map, with names that do not overlap."""

import re
from collections import defaultdict
from collections.abc import Mapping
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.transforms import Bbox

from uq_core.arrays import Array

_MOST_NAMED = 40
_NAME_SIZE = 7.5
_THIN = 0.3  # height over width


def mark_sensors(axes: Axes, sensors: Mapping[str, Array], dots: Array | None = None) -> None:
    """Places are (across, up); one with no `up` goes on the lower edge.

    Sensors at one site share a mark. A name that finds no free spot beside it is left out.
    `dots` are the places of a map's own scattered points, which marks and names must not hide.
    """
    sites = defaultdict(list)
    for name, spot in sensors.items():
        sites[(*spot, 0)[:2]].append(name)
    places = np.array(list(sites))
    names = np.array([_site_name(own) for own in sites.values()])
    flat = len(next(iter(sensors.values()))) == 1
    pixels = (axes.get_xaxis_transform() if flat else axes.transData).transform(places)
    inside = np.array([axes.bbox.padded(8).contains(*pixel) for pixel in pixels])
    shares = axes.transAxes.inverted().transform
    look: dict[str, Any] = {"markerfacecolor": "white", "markeredgecolor": "black", "markersize": 5}
    if dots is not None:  # where every dot is a sensor, none needs a mark
        size = 0 if len(places) >= len(dots) else 11
        look |= {"markerfacecolor": "none", "markeredgewidth": 0.7, "markersize": size}
    axes.plot(*shares(pixels)[inside].T, "^", transform=axes.transAxes, clip_on=False, **look)
    if len(places) > _MOST_NAMED:
        return
    em = _NAME_SIZE * axes.figure.dpi / 72
    marked = pixels if dots is None else np.vstack([pixels, axes.transData.transform(dots)])
    taken = [Bbox([pixel - em / 4, pixel + em / 4]) for pixel in marked]
    gap = em / 2 if dots is None else 0.8 * em
    backing = {"facecolor": "white", "alpha": 0.75, "pad": 0.6, "linewidth": 0}
    for name, (x, y) in zip(names[inside], pixels[inside], strict=True):
        text = axes.text(
            0, 0, name, size=_NAME_SIZE, bbox=backing, va="bottom", transform=axes.transAxes
        )
        wide, high = text.get_window_extent().size
        beside = [(dx, dy) for dy in (-0.5, -1.2, 0.2) for dx in (gap, -gap - wide)]
        centred = [(-wide / 2, 0.5), (-wide / 2, -1.5)]
        if axes.bbox.height < _THIN * axes.bbox.width:  # names beside would hide a thin shape
            outward = 0.5 if y > axes.bbox.intervaly.mean() else -1.5
            beside = [(dx, outward) for dx in (-wide / 2, 0, -wide)] + beside
        for dx, dy in (*beside, *centred):
            box = Bbox.from_bounds(x + dx, y + dy * high, wide, high)
            if axes.bbox.count_contains(box.corners()) == 4 and not box.count_overlaps(taken):
                text.set_position(tuple(shares(box.p0)))
                taken.append(box.padded(2))
                break
        else:
            text.remove()


def _site_name(names: list[str]) -> str:
    """The words that they share, as `u_3` and `v_3` share 3, or else all of them."""
    first, *others = (re.split(r"[\W_]+", name) for name in names)
    shared = " ".join(word for word in first if all(word in other for other in others))
    return shared if others and shared.strip() else ", ".join(names)
