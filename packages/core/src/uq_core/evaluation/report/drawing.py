"""What all pictures share: their size, their colours, and how they become images."""

import base64
import io
from contextlib import AbstractContextManager
from typing import Any

import matplotlib
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure

BLUE = "#0072b2"
ORANGE = "#e69f00"
GREY = "#777777"
RED = "#b2182b"
# In inches. One picture fills a phone's width with its text still readable.
WIDTH = 4.6
_DPI = 140
_STYLE: dict[Any, Any] = {
    "text.parse_math": False,  # a dollar sign in a user's name for something is not mathematics
    "axes.formatter.use_mathtext": False,
    "axes.formatter.useoffset": False,
    "axes.formatter.limits": (-7, 8),
    "figure.autolayout": False,
    "figure.constrained_layout.use": False,
    "savefig.bbox": "standard",
    "font.size": 9.5,
    "legend.frameon": False,
    "legend.columnspacing": 1.0,
    "legend.handletextpad": 0.4,
    "legend.handlelength": 1.2,
}


def style() -> AbstractContextManager[None]:
    """The settings under which a figure is both made and turned into an image."""
    return matplotlib.rc_context(_STYLE)


def blank(height: float) -> Figure:
    """A figure whose parts get fixed places, since an automatic layout draws everything twice."""
    figure = Figure(figsize=(WIDTH, height), dpi=_DPI, facecolor="white")
    FigureCanvasAgg(figure)
    return figure


def data_url(figure: Any) -> str:
    """Return the figure as WebP, which is quicker to write than PNG and a third of its size."""
    file = io.BytesIO()
    figure.savefig(file, format="webp", dpi=_DPI, pil_kwargs={"quality": 88, "method": 1})
    return "data:image/webp;base64," + base64.b64encode(file.getvalue()).decode()
