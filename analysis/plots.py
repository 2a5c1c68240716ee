"""One look for every plot. Importing this loads matplotlib, so commands do it only when they draw."""

import io
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import matplotlib.style
from matplotlib.axes import Axes
from matplotlib.figure import Figure

INK, GREY, PALE = "#1f2933", "#66727f", "#dde2e7"
GREEN, BLUE, ORANGE, RED = "#0b7d62", "#2b62b0", "#c26a00", "#b3261e"

# With this type, text is about 11 px high on a 360 px phone and 16 px in a desktop's half column.
INLINE_INCHES = (4.2, 2.9)

STYLE: dict[str, Any] = {
    "font.size": 10,
    "text.color": INK,
    "text.parse_math": False,  # a "$" in a name is a dollar sign
    "axes.edgecolor": GREY,
    "axes.labelcolor": INK,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.axisbelow": True,
    "axes.grid": True,
    "axes.grid.axis": "y",
    "grid.color": "#edf0f3",
    "xtick.color": GREY,
    "ytick.color": GREY,
    "legend.frameon": False,
    "legend.handlelength": 1.4,
    "legend.handletextpad": 0.5,
    "legend.columnspacing": 1.0,
    "legend.borderpad": 0.0,
    "savefig.dpi": 180,
    "svg.fonttype": "none",
    "svg.hashsalt": "spinwise",  # the same data gives the same file
}


@contextmanager
def figure(width_inches: float, height_inches: float) -> Iterator[Figure]:
    """Draw and save inside this. The user's matplotlibrc has no say."""
    with matplotlib.style.context(["default", STYLE]):
        yield Figure((width_inches, height_inches), layout="constrained")


def save(drawn: Figure, path: Path) -> None:
    """As SVG or PNG, by the name's ending."""
    drawn.savefig(path, metadata={"Date": None})


def inline_svg(draw: Callable[[Axes], None], key: str) -> str:
    """An <svg> element that fills its parent's width. `key` keeps its ids apart from those of the page's others."""
    text = io.StringIO()
    with figure(*INLINE_INCHES) as drawn:
        axes = drawn.subplots()
        draw(axes)
        if labels := axes.get_legend_handles_labels()[1]:
            drawn.legend(loc="outside upper center", ncols=3 if len(labels) == 3 and sum(map(len, labels)) < 36 else 2)
        drawn.savefig(text, format="svg", metadata=dict.fromkeys(("Date", "Creator", "Format", "Type")))
    box, body = re.findall(r'<svg [^>]*(viewBox="[^"]*")[^>]*>(.*)', text.getvalue(), re.DOTALL)[0]
    body = re.sub(r'( id="|url\(#|href="#)', rf"\g<1>{key}-", body)
    return f'<svg {box} role="img" aria-labelledby="{key}">{body}'
