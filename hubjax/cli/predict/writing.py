"""Writes each output of `hubjax predict`, and says where it is."""

from pathlib import Path

from hubjax.cli.predict.summary import summarise
from hubjax.cli.progress import print_notes
from hubjax.extraction.cached import thumbnails
from hubjax.files.paths import user_path
from hubjax.files.store import Store
from hubjax.files.writing import write_keeping_earlier
from hubjax.images.image_set import ImageSet
from hubjax.prediction.model import Model
from hubjax.prediction.outputs import Outputs, table_bytes
from hubjax.prediction.reviewing import Review
from hubjax.prediction.saved_models import model_bytes
from hubjax.prediction.sorting import REMOVED, sort_images
from hubjax.prediction.sources import Source, Sources
from hubjax.web.page import Pictures, is_page, render_page


def _note_earlier(path: Path, kept: Path | None) -> None:
    if kept:
        print_notes([f"The earlier {path} is now {kept}."])


def write_table(review: Review, outputs: Outputs) -> None:
    """Writes `--output`, and prints the summary."""
    path, workflow = user_path(outputs.output), review.workflow
    data, notes = table_bytes(review, path)
    print_notes(notes)
    _note_earlier(path, write_keeping_earlier(path, data, "--output"))
    if workflow.can_label:
        done = f"Labelled {len(review.rows):,} with {workflow.model.methods.name}"
    else:
        done = f"Listed {len(review.rows):,}"
    print(f"{summarise(review)}{done}: {path}", flush=True)


def _pictures(source: Source, row_names: list[str | int], store: Store) -> Pictures:
    if not isinstance(source, ImageSet):
        return {}
    return thumbnails(ImageSet(source.root, list(map(str, row_names))), store)


def write_page(review: Review, place: str, sources: Sources, store: Store) -> None:
    """Writes `--page`, with pictures of the items and the doubtful examples that are images."""
    doubtful = {finding.rows[0] for finding in review.findings if finding.rows}
    examples = [review.example_names[row] for row in doubtful - review.workflow.item_of.keys()]
    page = render_page(
        review,
        _pictures(sources.items, review.workflow.row_names, store),
        _pictures(sources.examples, examples, store),
    )
    path = user_path(place)
    _note_earlier(path, write_keeping_earlier(path, page.encode(), "--page", unless=is_page))
    print(f"Check them on {place}")


def write_sorted(review: Review, place: str, sources: Sources, *, link: bool) -> None:
    """Fills the folder of `--sort_into`."""
    assert isinstance(sources.items, ImageSet), "This was checked before any work."
    folder, root = user_path(place), sources.items.root
    labels = {root / str(row.name): str(row.label) for row in review.rows if row.label is not None}
    added, removed = sort_images(folder, labels, sources.item_folders, link=link)
    print(f"Sorted {len(labels):,} images into {place}; {added:,} are new there")
    if removed:
        gone = f"Images whose originals were deleted or replaced ({removed:,})"
        print_notes([f"{gone} are now in {folder / REMOVED}."])


def write_model(model: Model, place: str) -> None:
    """Writes `--save_model`."""
    path = user_path(place)
    _note_earlier(path, write_keeping_earlier(path, model_bytes(model), "--save_model"))
    print(f"Saved the model as {place}")
