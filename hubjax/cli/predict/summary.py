"""A labelling task as text for the terminal."""

import collections
import dataclasses

from hubjax.cli.inputs import describe_input
from hubjax.cli.progress import printable
from hubjax.cli.tables import align
from hubjax.prediction.reviewing import Review
from hubjax.prediction.workflow import Workflow

_CLASSES_SHOWN = 50
_FINDINGS_SHOWN = 20


def describe_task(workflow: Workflow) -> str:
    """Says what was read, with a line for each kind of input."""
    examples, lines = workflow.original.examples, []
    if len(examples.features):
        lines.append(f"Examples  {describe_input(examples.contents)}")
    if examples.named.any():
        lines.append(
            f"Names     for {examples.named.sum():,} of the {len(examples.classes):,} classes"
        )
    if workflow.contents:
        items = dataclasses.replace(workflow.contents, features=workflow.items)
        lines.append(f"Items     {describe_input(items, classes=False)}")

    confirmed, relabelled = len(workflow.confirmed), len(workflow.corrections.examples)
    if confirmed or relabelled:
        lines.append(f"Corrected {confirmed:,} of the items and {relabelled:,} of the examples")
        known = set(map(str, workflow.original.classes))
        new = [repr(label) for label in workflow.model.classes if str(label) not in known]
        if new:
            lines[-1] += f"; new classes: {', '.join(new)}"
    return "".join(f"{line}\n" for line in lines)


def _counts(review: Review) -> str:
    if not review.classes:
        return ""
    model = review.workflow.model
    items = collections.Counter(row.label for row in review.rows)
    examples = dict(zip(review.classes, model.examples.class_sizes.tolist(), strict=True))
    if model.settings.unknown is not None:
        examples[model.settings.unknown] = 0
    shown = sorted(examples, key=lambda label: -items[label])[:_CLASSES_SHOWN]
    table = align(
        {
            "Label": [printable(label) for label in shown],
            "Examples": [str(examples[label]) for label in shown],
            "Items": [str(items[label]) for label in shown],
        }
    )
    if len(examples) > len(shown):
        table += f"\n... and {len(examples) - len(shown)} more classes"
    return table


def _listed(title: str, lines: list[str], most: int) -> str:
    if not lines:
        return ""
    shown = [printable(line) for line in lines[:most]]
    if len(lines) > most:
        shown.append(f"... and {len(lines) - most:,} more, which --page shows")
    return "\n  ".join([title, *shown])


def summarise(review: Review) -> str:
    """Shows the classes' counts, the accuracy, the findings and the suggestions."""
    examples, classes = [], []
    for finding in review.findings:
        if finding.rows:
            examples.append(f"{review.example_names[finding.rows[0]]} {review.describe(finding)}")
        else:
            classes.append(review.describe(finding))
    suggested = [str(review.rows[item].name) for item in review.suggested]
    parts = [
        _counts(review),
        review.describe_accuracy(),
        _listed("Doubtful examples:", examples, _FINDINGS_SHOWN),
        _listed("Doubtful classes:", classes, _FINDINGS_SHOWN),
        _listed("Label these next:", suggested, len(suggested)),
    ]
    return "".join(f"{part}\n\n" for part in parts if part)
