"""What all figures share. No pyplot: nothing global is touched, and no display is needed."""

import contextlib
import dataclasses
import io
import itertools
import math
import warnings
from collections.abc import Callable, Iterator
from typing import Any

import matplotlib as mpl
from matplotlib.axes import Axes
from matplotlib.figure import Figure

# Paul Tol's muted colours, which stay distinct under colour blindness; markers differ as well.
_COLOURS = (
    *("#332288", "#CC6677", "#117733", "#DDCC77", "#88CCEE"),
    *("#882255", "#44AA99", "#999933", "#AA4499", "#000000"),
)
_MARKERS = "os^Dv<>PX*"
_LINES = ("-", "--", ":", "-.")
_STYLE: Any = {
    "text.parse_math": False,  # Users' names may contain $.
    "text.usetex": False,
    "font.size": 9,
    "axes.titlesize": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "legend.frameon": False,
    "pdf.fonttype": 42,
    "savefig.dpi": 130,
}


@dataclasses.dataclass(frozen=True)
class Picture:
    """A figure that is drawn only when it is needed. `name` is the stem of its files."""

    name: str
    title: str
    caption: str
    draw: Callable[[], Figure]

    @property
    def full_caption(self) -> str:
        """The caption, as a table has one."""
        return self.caption

    def render(self, *kinds: str) -> list[bytes]:
        """Draws the figure, and returns its file in each of the given kinds: "png" or "pdf"."""
        with _styled():
            figure, streams = self.draw(), [io.BytesIO() for _ in kinds]
            for kind, stream in zip(kinds, streams, strict=True):
                undated = {"CreationDate": None} if kind == "pdf" else None
                figure.savefig(stream, format=kind, metadata=undated)
        return [stream.getvalue() for stream in streams]


@contextlib.contextmanager
def _styled() -> Iterator[None]:
    with mpl.rc_context(_STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from font")
        yield


def series_style(index: int) -> dict[str, Any]:
    """Chooses the colour, marker and line of the series with that number."""
    turn, place = divmod(index, len(_COLOURS))
    return {
        "color": _COLOURS[place],
        "marker": _MARKERS[(place + turn) % len(_MARKERS)],
        "linestyle": _LINES[turn % len(_LINES)],
        "markersize": 5,
        "markeredgecolor": "black",
        "markeredgewidth": 0.4,
        "linewidth": 1.2,
    }


def subplots(
    count: int, size: tuple[float, float], *, across: int = 2, legend: float = 0
) -> tuple[Figure, list[Axes]]:
    """Makes `count` axes of a size in inches, with room beside them for a legend."""
    across = min(across, count)
    down = math.ceil(count / across)
    figure = Figure((size[0] * across + legend, size[1] * down), layout="constrained")
    return figure, [figure.add_subplot(down, across, i + 1) for i in range(count)]


def legend_width(labels: list[str]) -> float:
    """Estimates the width of a legend, in inches."""
    return 0.7 + 0.07 * max(map(len, labels))


def add_legend(figure: Figure) -> None:
    """Adds one legend for all the figure's axes."""
    found = (zip(*axes.get_legend_handles_labels(), strict=True) for axes in figure.axes)
    entries = {label: handle for handle, label in itertools.chain(*found)}
    width, height = figure.get_size_inches()
    figure.set_size_inches(width, max(height, 0.2 * len(entries) + 0.3))
    figure.legend(entries.values(), entries, loc="outside right upper")
