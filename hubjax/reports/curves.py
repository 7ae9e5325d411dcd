"""Accuracy or AUROC against a swept or tuned value, and LaplacianShot's convergence."""

import collections
import functools
import math
import re
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from hubjax.evaluation.variants import make_id
from hubjax.reports.display import SYMBOLS
from hubjax.reports.drawing import Picture, add_legend, legend_width, series_style, subplots
from hubjax.reports.runs import Panel, describe_shape, pair_label

_IN_PAPERS = {
    "alpha": "Figure 4 of the noHub paper",
    "ways": "Figure 5 of the noHub paper",
    "kappa": "Figure 6 of the noHub paper",
    "epsilon": "Figure 6 of the noHub paper",
    "lam": "the LaplacianShot paper",
}
_PAPERS_METHODS = r"^(nohub|nohub_s|laplacianshot)\."
_MAX_TICKS, _WIDE_RANGE = 10, 20


class _Point(NamedTuple):
    """An accuracy or AUROC at `x`, on the `line` with that label, in the `plot` with that title."""

    plot: str
    line: str
    x: Any
    y: float
    ci95: float | None
    chosen: bool = False


def _swept_points(panels: Sequence[Panel], measure: str) -> Iterator[tuple[str, _Point]]:
    for panel in panels:
        for row in panel.rows:
            mean, ci95 = row.with_interval(measure)
            if mean is None:
                continue
            for key, value in row.swept.items():
                plot = f"{panel.run.name}, {describe_shape(row, without=key)}"
                yield key, _Point(plot, pair_label(row, [key]), value, mean, ci95)


def _tuned_points(panels: Sequence[Panel]) -> Iterator[tuple[str, _Point]]:
    for panel in panels:
        labels = {row.id: pair_label(row) for row in panel.rows}
        for choice in panel.run.tuning:
            if choice.id not in labels:
                continue
            for tried in choice.candidates:
                for key, value in tried["values"].items():
                    others = {k: v for k, v in tried["values"].items() if k != key}
                    line = make_id(labels[choice.id], others)
                    figures = tried["accuracy"], tried["ci95"], tried["values"] == choice.chosen
                    yield key, _Point(panel.title, line, value, *figures)


def _scale_axis(plot: Axes, values: list[float]) -> None:
    """Picks the scale and ticks of the x axis that keep these ascending values apart."""
    low, high = values[0], values[-1]
    if low > 0 and 0 < _WIDE_RANGE * (1 - high) <= 1 - low:
        # A weight that nears 1, as α does. A log scale would draw 0.99 on top of 0.999.
        plot.set_xscale("logit")
        plot.minorticks_off()
        plot.xaxis.set_major_formatter("{x:g}")
        return
    if 0 < _WIDE_RANGE * low <= high:
        plot.set_xscale("log")
        plot.minorticks_off()
        values = values[:: math.ceil(len(values) / _MAX_TICKS)]
    if len(values) <= _MAX_TICKS:
        plot.set_xticks(values, [f"{value:g}" for value in values])


def _draw_accuracy(points: list[_Point], xlabel: str, ylabel: str) -> Figure:
    kinds = list(dict.fromkeys(str(point.x) for point in points))
    # Words, and seeds, have no order or distance: they stand side by side, without lines.
    unordered = xlabel == "seed" or any(type(p.x) not in (int, float) for p in points)
    if unordered:
        points = [point._replace(x=kinds.index(str(point.x))) for point in points]
    plots = list(dict.fromkeys(point.plot for point in points))
    lines = list(dict.fromkeys(point.line for point in points))
    figure, axes = subplots(len(plots), (4.4, 3.3), legend=legend_width(lines))
    for plot, title in zip(axes, plots, strict=True):
        in_plot = sorted((p for p in points if p.plot == title), key=lambda p: p.x)
        for index, line in enumerate(lines):
            if found := [(p.x, p.y, p.ci95 or 0) for p in in_plot if p.line == line]:
                style = series_style(index)
                if unordered:
                    style["linestyle"] = ""
                plot.errorbar(*np.transpose(found), capsize=2, label=line, **style)
        if chosen := [(p.x, p.y) for p in in_plot if p.chosen]:
            ring: dict[str, Any] = {"s": 150, "facecolors": "none", "edgecolors": "black"}
            plot.scatter(*np.transpose(chosen), label="chosen", zorder=3, **ring)
        if unordered:
            plot.set_xticks(range(len(kinds)), kinds)
            plot.set_xlim(-0.5, len(kinds) - 0.5)
        else:
            _scale_axis(plot, list(dict.fromkeys(point.x for point in in_plot)))
        plot.set(title=title, xlabel=xlabel, ylabel=ylabel)
        plot.grid(alpha=0.3)
    add_legend(figure)
    return figure


def accuracy_curves(panels: Sequence[Panel]) -> Iterator[Picture]:
    """Yields a figure for each swept or tuned field. noHub and noHub-S share theirs."""
    for name, ylabel, found in (
        ("accuracy", "Accuracy", _swept_points(panels, "accuracy")),
        ("auroc", "AUROC", _swept_points(panels, "auroc")),
        ("validation_accuracy", "Validation accuracy", _tuned_points(panels)),
    ):
        by_field = collections.defaultdict(list)
        for key, point in found:
            by_field[re.sub(_PAPERS_METHODS, "", key).replace(".", "_")].append(point)
        for field, points in by_field.items():
            if re.fullmatch(r"[\w+-]+", field):  # It names a file.
                symbol = SYMBOLS.get(field, field)
                in_paper = field in _IN_PAPERS and name != "auroc"
                source = f" As in {_IN_PAPERS[field]}." if in_paper else ""
                yield Picture(
                    f"{name}_against_{field}",
                    f"{ylabel} against {symbol}",
                    f"Bars are 95% intervals over episodes.{source}",
                    functools.partial(_draw_accuracy, points, symbol, f"{ylabel} (%)"),
                )


def _draw_descents(descents: dict[str, dict[str, np.ndarray]]) -> Figure:
    lines = list(dict.fromkeys(line for found in descents.values() for line in found))
    figure, axes = subplots(len(descents), (4.4, 3.3), legend=legend_width(lines))
    for plot, (title, found) in zip(axes, descents.items(), strict=True):
        for line, (mean, ci95) in found.items():
            style, updates = series_style(lines.index(line)), np.arange(len(mean))
            plot.plot(updates, mean, label=line, markevery=max(len(mean) // 20, 1), **style)
            plot.fill_between(updates, mean - ci95, mean + ci95, color=style["color"], alpha=0.25)
        plot.locator_params("x", integer=True)
        plot.set(title=title, xlabel="Bound update", ylabel="Change in the relaxed energy")
        plot.grid(alpha=0.3)
    add_legend(figure)
    return figure


def convergence(panels: Sequence[Panel]) -> Iterator[Picture]:
    """Yields a figure of LaplacianShot's energy at each update, if the runs recorded it."""
    descents = {}
    for panel in panels:
        keys = {pair_label(row): f"{row.id}/descent" for row in panel.of("laplacianshot")}
        saved = panel.run.diagnostics
        if found := {label: saved[key] for label, key in keys.items() if key in saved}:
            descents[panel.title] = found
    if descents:
        yield Picture(
            "laplacianshot_convergence",
            "LaplacianShot's convergence",
            "The mean over episodes, with its 95% interval. As in the LaplacianShot paper.",
            functools.partial(_draw_descents, descents),
        )
