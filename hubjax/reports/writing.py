"""Writes the files of a report from folders of results."""

import dataclasses
from collections.abc import Collection, Iterator, Mapping, Sequence
from pathlib import Path

from hubjax.errors import unknown_name
from hubjax.files.manifest import place_files
from hubjax.reports import markup
from hubjax.reports.comparison import comparisons
from hubjax.reports.curves import accuracy_curves, convergence
from hubjax.reports.display import display_names, displayed
from hubjax.reports.embedding_figures import embedding_figures
from hubjax.reports.page import html_page
from hubjax.reports.paired import paired_tables
from hubjax.reports.paper_tables import paper_tables
from hubjax.reports.runs import Run, panels_of, read_runs

FORMATS = ("html", "md", "tex", "csv", "png", "pdf")


def _files(
    runs: Sequence[Run],
    formats: Collection[str],
    baseline: str | None,
    names: Mapping[str, str],
    holm: bool,
) -> Iterator[tuple[str, str | bytes]]:
    panels = [panel for run in runs for panel in panels_of(run)]
    summary, differences = paired_tables(panels, baseline)
    tables = [*comparisons(panels), summary, *paper_tables(panels), differences]
    tables = [dataclasses.replace(table, holm=holm) for table in tables if table.columns]
    for_papers = [displayed(table, names) for table in tables]
    pictures = [*embedding_figures(panels), *accuracy_curves(panels), *convergence(panels)]
    kinds = [k for k in ("png", "pdf") if k in formats or (k == "png" and "html" in formats)]
    drawn = {p.name: dict(zip(kinds, p.render(*kinds), strict=True)) for p in pictures if kinds}
    if "html" in formats:
        images = {name: found["png"] for name, found in drawn.items()}
        yield "report.html", html_page(runs, tables, pictures, images)
    if "md" in formats:
        yield (
            "report.md",
            markup.markdown_document(for_papers, pictures if "png" in formats else []),
        )
    if "tex" in formats:
        yield "report.tex", markup.latex_document(for_papers, pictures if "pdf" in formats else [])
        for table in for_papers:
            yield f"tables/{table.name}.tex", markup.latex_table(table)
            yield f"tables/{table.name}_float.tex", markup.latex_float(table)
    if "csv" in formats:
        yield from ((f"tables/{table.name}.csv", markup.csv_table(table)) for table in tables)
    for name, found in drawn.items():
        yield from ((f"figures/{name}.{k}", data) for k, data in found.items() if k in formats)


def write_report(
    folders: Sequence[Path],
    output_dir: Path,
    *,
    formats: Collection[str] = FORMATS,
    overwrite: bool = False,
    baseline: str | None = None,
    rename: Sequence[str] = (),
    holm: bool = False,
) -> list[Path]:
    """Writes every table and figure that the runs have the rows for. Returns the files."""
    for name in formats:
        if name not in FORMATS:
            raise unknown_name("format", name, FORMATS)
    runs = read_runs(folders)
    files = {
        name: data.encode(errors="backslashreplace") if isinstance(data, str) else data
        for name, data in _files(runs, formats, baseline, display_names(runs, rename), holm)
    }
    return place_files(output_dir, files, suffixes=formats, overwrite=overwrite)
