"""Everything that a run can be told. The flags of `hubjax evaluate` come from these fields."""

import os
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Literal

from hubjax.core.methods import Classifier, Embedding
from hubjax.core.parameters import parameter
from hubjax.features import FeatureSource, ReadOptions

DEFAULT_WAYS, DEFAULT_EPISODES = 5, 10_000


class Settings(ReadOptions):
    """The settings of one evaluation."""

    features: FeatureSource = parameter(
        default="digits", help="A folder with train, val and test splits, one file, or digits."
    )
    split: Literal["test", "val", "train"] = parameter(
        default="test", help="The split of a folder to draw episodes from."
    )
    base_features: FeatureSource | None = parameter(
        default=None,
        help="Base-class features, if not the train split of the features. With none, methods "
        "use each episode's own statistics.",
    )
    embeddings: str | Embedding | Sequence[str | Embedding] = parameter(
        default="cl2,nohub,nohub_s", help="Embeddings, separated by commas, or all."
    )
    classifiers: str | Classifier | Sequence[str | Classifier] = parameter(
        default="simpleshot,laplacianshot", help="Classifiers, separated by commas, or all."
    )
    parameters: Mapping[str, Any] | None = parameter(
        default=None, help='Hyper-parameters of the methods given by name: {"nohub.alpha": 0.3}.'
    )
    sweep: str | Sequence[str] | Mapping[str, Iterable[Any]] | None = parameter(
        default=None,
        help="METHOD.FIELD=v1,v2,..., ways=... or shots=...: report every value. Repeat the flag "
        "for all combinations; an empty one cancels those before it.",
    )
    tune: str | Sequence[str] | Mapping[str, Iterable[Any]] | None = parameter(
        default=None,
        help="METHOD.FIELD=v1,v2,...: for each pair of methods, use the value that is best on the "
        "val split. Repeatable.",
    )
    tune_episodes: int = parameter(default=500, at_least=1, help="Episodes of val for tuning.")
    protocol: Literal["balanced", "dirichlet", "effective", "whole"] = parameter(
        default="balanced",
        help="Equal queries for each class; random class shares; queries from only a few of the "
        "classes; or all the data as one task.",
    )
    ways: int | None = parameter(
        default=None,
        at_least=2,
        help=f"Classes in an episode. If unset: {DEFAULT_WAYS}, or all under effective.",
    )
    shots: int = parameter(default=1, at_least=1, help="Labelled examples of each class.")
    queries: int = parameter(
        default=15, at_least=1, help="Unlabelled examples of each class, on average."
    )
    concentration: float = parameter(
        default=2.0, at_least=0.05, help="Under dirichlet: lower makes the classes less even."
    )
    effective_ways: int = parameter(
        default=5, at_least=1, help="Under effective: the classes that the queries come from."
    )
    support_fraction: float = parameter(
        default=0.2, above=0, below=1, help="Under whole: the labelled share of each class."
    )
    episodes: int | None = parameter(
        default=None,
        at_least=1,
        below=2**31,
        help=f"How many episodes. If unset: {DEFAULT_EPISODES}, or all those of an episode file.",
    )
    seed: int = parameter(
        default=0, at_least=0, below=2**32, help="Seeds the episodes and any random starts."
    )
    episode_file: str | os.PathLike[str] | None = parameter(
        default=None,
        help="Replay an .npz with support (E, n_S) and query (E, n_Q) row indices, in place of "
        "the protocol, ways, shots and queries.",
    )
    class_prior: str | Mapping[Any, float] | None = parameter(
        default=None,
        help="How common each class is among the queries, for the classifiers that balance them: "
        "LABEL:WEIGHT,LABEL:WEIGHT,... with every label of the features.",
    )
    baseline: str | None = parameter(
        default=None,
        help="The row that the others are compared with. If unset: cl2/simpleshot, if it runs.",
    )
    published: str | None = parameter(
        default=None,
        help="Declares that the features are those of a paper, such as nohub/tiered_resnet18. "
        "Reports then show its figures beside yours.",
    )
    memory_gib: float | None = parameter(
        default=None,
        above=0,
        help="Refuse a method that needs more working memory. If unset: 75% of the device's.",
    )
    batch_size: int | None = parameter(
        default=None,
        at_least=1,
        help="Episodes on each device at a time. If unset, it is sized for the device.",
    )
    output_dir: str | os.PathLike[str] | None = parameter(
        default=None,
        help="Where results go. If unset, the command names a folder under results/; if empty, "
        "it saves nothing.",
    )
    save_predictions: bool = parameter(default=False, help="Keep the predicted labels.")
    overwrite: bool = parameter(
        default=False, help="Replace results of other settings or data in the output folder."
    )
