"""A labelled task as text for the terminal."""

import collections

from hubjax.cli.progress import printable
from hubjax.cli.tables import align
from hubjax.prediction.review import Review

_CLASSES_SHOWN, _DOUBTS_SHOWN = 50, 20


def _counts(review: Review) -> str:
    if not (support := review.task.support):
        return ""
    counts = collections.Counter(row.label for row in review.rows)
    sizes = dict(zip(review.classes, support.class_sizes.tolist(), strict=True))
    sizes |= {} if review.unknown is None else {review.unknown: 0}
    shown = sorted(sizes, key=lambda label: -counts[label])[:_CLASSES_SHOWN]
    columns = {
        "Label": [printable(label) for label in shown],
        "Supports": [str(sizes[label]) for label in shown],
        "Queries": [str(counts[label]) for label in shown],
    }
    others = len(sizes) - len(shown)
    return align(columns) + (f"\n... and {others} more classes" if others else "")


def _listed(title: str, lines: list[str], most: int) -> str:
    more = [f"... and {len(lines) - most:,} more, which --page shows"] * (len(lines) > most)
    return "\n  ".join([title, *map(printable, lines[:most]), *more]) if lines else ""


def summarise(review: Review) -> str:
    """Shows the classes' counts, the accuracy, the doubts and the suggestions."""
    doubts = [f"{name} {doubt}" for _, name, doubt in review.doubtful_supports()]
    suggested = [str(review.task.names[row]) for row in review.suggested]
    parts = [
        _counts(review),
        review.describe_accuracy(),
        _listed("Doubtful supports:", doubts, _DOUBTS_SHOWN),
        _listed("Doubtful classes:", review.describe_confusions(), _DOUBTS_SHOWN),
        _listed("Label these next:", suggested, len(suggested)),
    ]
    return "".join(f"{part}\n\n" for part in parts if part)
