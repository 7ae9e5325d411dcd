"""A run as text for the terminal."""

import textwrap
from collections.abc import Sequence
from typing import Any

from hubjax.evaluation import Plan, Results
from hubjax.hubness import Hubness

_WIDTH = 100


def align(lines: Sequence[Sequence[str]], text_columns: int) -> str:
    """Lays out a header and rows, with the first `text_columns` to the left and numbers right."""
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    header, *rows = lines
    return "\n".join(
        "  ".join(
            cell.ljust(width) if i < text_columns else cell.rjust(width)
            for i, (cell, width) in enumerate(zip(line, widths, strict=True))
        ).rstrip()
        for line in (header, ["-" * width for width in widths], *rows)
    )


def _describe_data(summary: dict[str, Any]) -> str:
    return (
        f"{summary['source']} ({summary['rows']:,} rows, {summary['dimensions']} dimensions, "
        f"{summary['classes']} classes)"
    )


def format_plan(plan: Plan) -> str:
    """The data, the protocol, every hyper-parameter and the notes."""
    base = plan.data_summary["base"]
    entries = [
        ("Features", _describe_data(plan.data_summary)),
        ("Base", _describe_data(base) if base else "none used"),
        ("Protocol", plan.sampler.describe()),
    ]
    for method in plan.methods:
        if values := [f"{k}={v}" for k, v in method.settings().items() if v is not None]:
            entries.append((method.name, " ".join(values)))
    entries += [("Note", note) for note in plan.notes]
    indent = max(len(title) for title, _ in entries) + 2
    return "\n".join(
        textwrap.fill(
            text,
            _WIDTH,
            initial_indent=title.ljust(indent),
            subsequent_indent=" " * indent,
            break_long_words=False,
            break_on_hyphens=False,
        )
        for title, text in entries
    )


def _number(value: float | None, digits: int) -> str:
    return "n/a" if value is None else f"{value:.{digits}f}"


def format_results(results: Results) -> str:
    """A line for each pair of methods."""
    lines = [["Method", "Accuracy %", "Skewness", "Hubs", "Antihubs", "Robin Hood", "Seconds"]]
    for row in results.rows:
        accuracy = f"{row.accuracy:.2f}" + ("" if row.ci95 is None else f" ± {row.ci95:.2f}")
        hubness = [_number(getattr(row, measure), 3) for measure in Hubness._fields]
        lines.append([row.id, accuracy, *hubness, f"{row.seconds:.1f}"])
    footnotes = ["± is the 95% interval over episodes. Hubness is that of the embedding, at k = 5."]
    footnotes += dict.fromkeys(
        f"{row.embedding_id}: {measure} is undefined in {count} episodes, which are left out."
        for row in results.rows
        for measure, count in row.undefined.items()
    )
    return "\n".join([align(lines, 1), "", *footnotes])
