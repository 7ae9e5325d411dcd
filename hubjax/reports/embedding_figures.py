"""Figures 1 and 3 of the noHub paper."""

import functools
from collections.abc import Iterator, Sequence

import numpy as np
from matplotlib.figure import Figure

from hubjax.evaluation.results import Row
from hubjax.reports.drawing import Picture, add_legend, legend_width, series_style, subplots
from hubjax.reports.runs import Panel, classifier_label, embedding_label

_MEASURES = {"skewness": "Skewness of the 5-occurrences", "hub_occurrence": "Hub occurrence"}
_MAX_CLASS_NAMES, _MAX_NAME = 20, 18


def _draw_hubness(panel: Panel, rows: list[Row]) -> Figure:
    labels = list(map(embedding_label, rows))
    figure, axes = subplots(len(_MEASURES), (3.6, 3.2), legend=legend_width(labels))
    for plot, (measure, title) in zip(axes, _MEASURES.items(), strict=True):
        for index, (label, row) in enumerate(zip(labels, rows, strict=True)):
            if (value := getattr(row, measure)) is not None:
                style = {**series_style(index), "linestyle": "", "markersize": 7}
                plot.errorbar(
                    value, row.accuracy, row.ci95, row.hubness_ci95[measure], label=label, **style
                )
        plot.set(xlabel=title, ylabel=f"Accuracy of {rows[0].classifier} (%)")
        plot.grid(alpha=0.3)
    axes[0].set_title(panel.title, loc="left")
    add_legend(figure)
    return figure


def _draw_grams(panel: Panel, rows: dict[str, Row]) -> Figure:
    figure, axes = subplots(len(rows), (3.7, 3.2), across=3)
    for plot, (label, row) in zip(axes, rows.items(), strict=True):
        gram, classes = (
            panel.run.diagnostics[f"{row.embedding_id}/{k}"] for k in ("gram", "classes")
        )
        order = np.argsort(classes, kind="stable")
        # The diagonal is left out, as it would use up the colour scale.
        limit = np.abs(gram[~np.eye(len(gram), dtype=bool)]).max() or 1
        image = plot.imshow(gram[np.ix_(order, order)], "RdBu_r", vmin=-limit, vmax=limit)
        figure.colorbar(image, label="Inner product", shrink=0.75)
        class_names, starts, sizes = np.unique(
            classes[order], return_index=True, return_counts=True
        )
        if len(class_names) <= _MAX_CLASS_NAMES:
            short = [n if len(n) <= _MAX_NAME else f"{n[: _MAX_NAME - 1]}…" for n in class_names]
            plot.set_yticks(starts + (sizes - 1) / 2, short, fontsize=7)
        plot.set(title=label.replace(" ", "\n"), xlabel="Point, sorted by class", ylabel="Class")
    figure.suptitle(panel.title)
    return figure


def embedding_figures(panels: Sequence[Panel]) -> Iterator[Picture]:
    """Draws both figures for each panel that compares embeddings, or values of one."""
    for number, panel in enumerate(panels, 1):
        embeddings = panel.embeddings()
        if len(embeddings) < 2:
            continue
        classifier = classifier_label((panel.of("simpleshot") or panel.rows)[0])
        rows = [row for row in panel.rows if classifier_label(row) == classifier]
        yield Picture(
            f"nohub_figure1_{number}",
            f"Accuracy against hubness: {panel.title}",
            "A point for each embedding, with 95% intervals. As in Figure 1 of the noHub paper.",
            functools.partial(_draw_hubness, panel, rows),
        )
        if f"{rows[0].embedding_id}/gram" in panel.run.diagnostics:
            yield Picture(
                f"nohub_figure3_{number}",
                f"Inner products: {panel.title}",
                "All points of the first episode. Each embedding has its own colour scale. As in "
                "Figure 3 of the noHub paper.",
                functools.partial(_draw_grams, panel, embeddings),
            )
