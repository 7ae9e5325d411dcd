"""Finds what `hubjax predict` is to read. All else is checked before any image is."""

import dataclasses
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from hubjax.cli.predict.request import Inputs
from hubjax.cli.progress import print_notes, showing_batches
from hubjax.errors import InputError
from hubjax.extraction.cached import Encoder
from hubjax.extraction.choice import Naming, NetworkChoice
from hubjax.features import (
    Contents,
    FeatureSet,
    Origin,
    ReadOptions,
    features_of,
    read_contents,
    row_names_of,
)
from hubjax.features.class_features import check_names, read_class_features
from hubjax.features.feature_set import check_comparable
from hubjax.features.formats.label_cells import bare_letters
from hubjax.features.formats.svmlight import same_indices
from hubjax.features.partly_labelled import has_blank_labels, split_by_label
from hubjax.features.splits import split_files
from hubjax.files.paths import user_path
from hubjax.files.store import Store
from hubjax.images.image_set import ImageSet, files_under, images_at, is_image
from hubjax.images.splits import labelled_images
from hubjax.prediction.corrections import Corrections, read_corrections

Source = Contents | ImageSet | None


class Sources(NamedTuple):
    """Features that are read, and images that are only listed. `names` are class features."""

    support: Source
    query: Source
    base: Contents | None
    names: Contents | None

    def files(self) -> Iterator[Path]:
        """The feature files among them."""
        return (file for part in self if isinstance(part, Contents) for file in part.origin.files)

    def corrections(
        self, paths: Sequence[Path], more_labels: Sequence[str | int | None]
    ) -> Corrections:
        """Reads corrections, and checks their names and labels."""
        if not paths:
            return Corrections({}, {})
        given = (*more_labels, *_classes(self.names), *_classes(self.support))
        labels = [str(label) for label in given if label is not None]
        folder = self.query.root if isinstance(self.query, ImageSet) else None
        return read_corrections(paths, _names(self.query), _names(self.support), labels, folder)

    def encoder(self, choice: NetworkChoice, naming: Naming, store: Store) -> Encoder:
        """Chooses the network of any features, and checks that its own will go with them."""
        known = [p for p in self if isinstance(p, Contents) and p.features is not None]
        is_needed = bool(naming.class_names) or any(isinstance(part, ImageSet) for part in self)
        if not is_needed and (choice.backbone or choice.weights):
            print_notes(["There are no images, so the backbone has no effect."])
        provenance = next(filter(None, (part.provenance for part in known)), None)
        names = bool(naming.class_names or self.names)
        encoder = Encoder(choice.with_default(provenance, needs_text=names), store, showing_batches)
        for part in known if is_needed else ():
            made, dimensions, _ = encoder.identity
            coming = Contents(
                features=np.empty((0, dimensions)), provenance=made, origin=Origin("the backbone")
            )
            rows = features_of(part) if len(part.features) else part.features
            check = check_names if part is self.names else check_comparable
            check(coming, dataclasses.replace(part, features=rows))
        return encoder

    def class_features(
        self, encoder: Encoder, naming: Naming, added: Iterable[str]
    ) -> Contents | None:
        """Those that were given; or those of the names, and of the supports' and `added` labels."""
        if not naming.class_names:
            return self.names
        others = [label for label in (*_classes(self.support), *added) if isinstance(label, str)]
        spelt = {bare_letters(label): label for label in (*others, *naming.class_names)}
        return encoder.class_features(list(spelt.values()), naming.prompts)

    def features(self, encoder: Encoder, *, skip_corrupt: bool) -> list[Contents | None]:
        """The supports and the queries."""
        print_notes(note for part in self if isinstance(part, ImageSet) for note in part.notes)
        return [
            encoder.features(part, skip_corrupt=skip_corrupt)
            if isinstance(part, ImageSet)
            else part
            for part in (self.support, self.query)
        ]


def _classes(part: Source) -> Sequence[str | int]:
    if isinstance(part, ImageSet):
        return sorted(set(part.labels or ()))
    if not part or not part.is_labelled or not np.size(part.labels):
        return ()
    return FeatureSet.from_contents(part).plain_classes


def _names(part: Source) -> list[str]:
    if isinstance(part, Contents):
        rows = features_of(part) if len(part.features) else ()
        return list(map(str, row_names_of(dataclasses.replace(part, features=rows))))
    return part.names if part else []


def _holds_images(path: Path) -> bool:
    """Tells an image or a folder of them, which may also hold tables, from features."""
    if not path.is_dir():
        return is_image(path.name)
    if not (files := split_files(path, "test")):
        return True
    return files[0].suffix.lower() in (".csv", ".tsv") and any(map(is_image, files_under(path)))


def _support(source: str, options: ReadOptions) -> Source:
    if not (user_path(source).is_dir() and _holds_images(user_path(source))):
        return read_contents(source, "test", options, labelled=True)
    if options.labels:
        raise InputError(
            "--labels goes with a feature file. Images take the names of their folders, or the "
            "labels of a labels.csv among them."
        )
    return labelled_images(user_path(source))


def _query(sources: Sequence[str], options: ReadOptions) -> Source:
    if any(map(_holds_images, paths := list(map(user_path, sources)))):
        return images_at(paths)
    if len(sources) > 1:
        raise InputError(
            f"Unexpected argument {sources[1]!r}. Only images, or folders of them, may follow "
            "--query; write every setting as --flag=value."
        )
    return read_contents(sources[0], "test", options, labelled=False) if sources else None


def _is_same_file(table: Contents, other: Source) -> bool:
    files = other.origin.files if isinstance(other, Contents) else ()
    return bool(table.origin.files and files) and table.origin.files[0].samefile(files[0])


def find_sources(
    inputs: Inputs,
    queries: Sequence[str],
    options: ReadOptions,
    saved: FeatureSet | None,
    *,
    only_supports: bool,
) -> Sources:
    """Reads feature files and lists images. `saved` are a model's supports.

    A table that comes without queries holds them too, unless `only_supports` will do.
    """
    support = _support(inputs.support, options) if inputs.support else saved and saved.contents
    query, base = _query(queries, options), None
    if inputs.base_features:
        if not user_path(inputs.base_features).exists():
            raise InputError(f"{inputs.base_features} does not exist. Correct --base_features.")
        base = read_contents(inputs.base_features, "train", options, labelled=False)
    parts: list[Any] = same_indices([support, query, base])
    table = parts[0]
    if isinstance(table, Contents) and not saved:
        alone = query is None and (not only_supports or has_blank_labels(table))
        if alone or (_is_same_file(table, query) and has_blank_labels(table)):
            parts[:2] = split_by_label(table)
    names = read_class_features(inputs.class_features) if inputs.class_features else None
    return Sources(parts[0], parts[1], parts[2], names)
