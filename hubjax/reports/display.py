"""Replaces the methods' flag names, such as nohub_s, by their titles for a paper's tables."""

import dataclasses
import re
from collections.abc import Mapping, Sequence

from hubjax.core.methods import Method
from hubjax.errors import InputError
from hubjax.reports.runs import Run
from hubjax.reports.table import Table

SYMBOLS = {"alpha": "α", "kappa": "κ", "epsilon": "ε", "lam": "λ"}


def display_names(runs: Sequence[Run], given: Sequence[str]) -> dict[str, str]:
    """Maps methods to their titles, and whatever the user named as NAME:TEXT to that text."""
    names = {name: m.title for name, m in Method.registered().items() if m.is_built_in()}
    for run in runs:
        saved = run.saved.get("titles")  # Saved with the run, so its plugins need not be loaded.
        if isinstance(saved, dict):
            names |= {name: str(title) for name, title in saved.items()}
    known = {run.data for run in runs}
    for run in runs:
        for row in run.rows:
            known |= {row.embedding, row.classifier, f"{row.embedding}/{row.classifier}"}
    for entry in given:
        name, _, text = (part.strip() for part in entry.partition(":"))
        if not text or name not in known:
            raise InputError(
                f"--rename must be like nohub_s:Ours, not {entry!r}. Before the colon, give one "
                f"of: {', '.join(sorted(known))}."
            )
        names[name] = text
    return names


def _displayed(text: str, names: Mapping[str, str]) -> str:
    def rename(match: re.Match[str]) -> str:
        word, parts = match[0], match[0].split("/")
        if word in names or all(part in names for part in parts):
            return names.get(word) or " + ".join(names[part] for part in parts)
        method, _, setting = word.partition(".")
        field, equals, value = setting.partition("=")
        return f"{SYMBOLS.get(field, field)}={value}" if equals and method in names else word

    spaced = (re.escape(name) for name in names if re.search(r"[\s,]", name))
    return re.sub("|".join([*spaced, r"[^\s,]+"]), rename, text)


def displayed(table: Table, names: Mapping[str, str]) -> Table:
    """Renames a table's rows and columns. Rows that would become identical keep their labels."""
    labels = {label: _displayed(label, names) for label in table.labels}
    shown = list(labels.values())
    labels = {label: new if shown.count(new) == 1 else label for label, new in labels.items()}
    columns = [
        dataclasses.replace(
            column,
            title=_displayed(column.title, names),
            group=_displayed(column.group, names),
            data=_displayed(column.data, names),
            cells={labels[label]: cell for label, cell in column.cells.items()},  # type: ignore[arg-type]
        )
        for column in table.columns
    ]
    return dataclasses.replace(table, title=_displayed(table.title, names), columns=columns)
