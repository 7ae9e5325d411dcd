"""What `hubjax predict` is asked to read and to write."""

from collections.abc import Sequence
from typing import Literal

from hubjax.core.parameters import Configurable, parameter


class Inputs(Configurable):
    """What to label, and from what."""

    support: str | None = parameter(
        default=None, help="The labelled examples: a feature file, or class folders of images."
    )
    query: str | None = parameter(
        default=None,
        help="What to label: a feature file, a folder or an image; more images may follow. If "
        "unset, the rows of --support whose label is blank or -1.",
    )
    class_features: str | None = parameter(
        default=None,
        help="A feature file with one or more rows for each label, such as those of its name.",
    )
    corrections: Sequence[str] | None = parameter(
        default=None,
        help="Rows of name,label, or an edited output: they become supports. Repeatable.",
    )
    model: str | None = parameter(
        default=None,
        help="A file of --save_model, in place of --support. Flags overrule its settings.",
    )
    base_features: str | None = parameter(
        default=None, help="Features of other classes from the same backbone, if you have any."
    )
    skip_corrupt: bool = parameter(
        default=False, help="Leave out the images that cannot be read, and name them."
    )


class Outputs(Configurable):
    """What to find out, and where to put it."""

    output: str = parameter(
        default="predictions.csv",
        help="A .csv, .tsv or .xlsx file. An earlier file of that name is kept under another.",
    )
    page: str | None = parameter(
        default=None, help="An .html file on which to check and correct the labels."
    )
    suggest: int = parameter(
        default=0, at_least=0, help="How many queries to pick whose labels would help most."
    )
    check: bool = parameter(
        default=True,
        help="Estimate the accuracy and look for doubtful supports. It classifies five more times, "
        "with at most 900 of the queries.",
    )
    sort_into: str | None = parameter(
        default=None, help="A folder that gets the images in a subfolder for each class."
    )
    sort_as: Literal["link", "copy"] = parameter(
        default="link",
        help="A hard link takes no room, and is a copy where it cannot be made. Editing a linked "
        "image edits its original.",
    )
    save_model: str | None = parameter(
        default=None, help="A file for the supports, the settings and the backbone's identity."
    )
