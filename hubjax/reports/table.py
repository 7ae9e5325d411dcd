"""A table, apart from how it is written."""

import dataclasses
import itertools
from collections.abc import Iterable
from typing import Literal, NamedTuple


class Number(NamedTuple):
    """A value and half the width of its 95% interval. What is undefined is None."""

    value: float | None
    ci95: float | None = None


@dataclasses.dataclass(frozen=True)
class Column:
    """Cells by the labels of their rows. `group` is a title over neighbouring columns."""

    title: str
    cells: dict[str, Number] | dict[str, str]
    group: str = ""
    best: Literal["high", "low"] | None = None
    style: str = ".2f"

    @property
    def full_title(self) -> str:
        """The column's title, with that of its group."""
        return ": ".join(filter(None, (self.group, self.title)))

    @property
    def is_text(self) -> bool:
        """Whether the column holds text."""
        return any(isinstance(cell, str) for cell in self.cells.values())

    def text(self, label: str) -> str:
        """A cell as it is shown."""
        cell = self.cells.get(label, "")
        if isinstance(cell, str):
            return cell
        if cell.value is None:
            return "n/a"
        interval = "" if cell.ci95 is None else f" ± {cell.ci95:{self.style.lstrip('+')}}"
        return f"{cell.value:{self.style}}{interval}"

    def winners(self) -> set[str]:
        """The rows that are best, to the digits that are shown."""
        values = {
            label: float(f"{cell.value:{self.style}}")
            for label, cell in self.cells.items()
            if isinstance(cell, Number) and cell.value is not None
        }
        if not self.best or len(values) < 2:
            return set()
        top = (max if self.best == "high" else min)(values.values())
        return {label for label, value in values.items() if value == top}


class Cell(NamedTuple):
    """A cell's text, and whether it is in bold."""

    text: str
    best: bool = False


@dataclasses.dataclass(frozen=True)
class Table:
    """A report's table. `name` names its files, and `corner` heads the rows' labels."""

    name: str
    title: str
    caption: str
    corner: str
    columns: list[Column]

    @property
    def labels(self) -> list[str]:
        """The rows' labels, in order of appearance."""
        return list(dict.fromkeys(label for column in self.columns for label in column.cells))

    def body(self) -> Iterable[list[Cell]]:
        """Each row's label and cells."""
        winners = [column.winners() for column in self.columns]
        for label in self.labels:
            cells = zip(self.columns, winners, strict=True)
            yield [Cell(label), *(Cell(column.text(label), label in won) for column, won in cells)]

    def groups(self) -> list[tuple[str, int]]:
        """The titles over the columns, each with its span; none if no column has one."""
        spans = itertools.groupby(column.group for column in self.columns)
        found = [(title, len(list(members))) for title, members in spans]
        return found if any(title for title, _ in found) else []
