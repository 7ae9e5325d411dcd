"""An embedding followed by a classifier: what both `evaluate` and `predict` run."""

import dataclasses
from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

import jax
from jax import Array

from hubjax.core.base import BaseSet
from hubjax.core.context import NO_NAMES, Context, Task
from hubjax.core.methods import Classifier, Embedding, Method
from hubjax.core.records import Classified, Embedded
from hubjax.errors import InputError
from hubjax.runtime.compiling import matmul_precision

T = TypeVar("T")


class Episode(NamedTuple):
    """All that a method may know of one episode.

    Attributes:
        points: (n, d) supports, then queries.
        support_labels: (n_S,) classes in [0, K).
        prior: (K,) class shares, if the user gave them.
        seed: The run's seed and the episode's number, which decide its random keys.
        class_features: (K, d), if the user gave any.
        present: (n,) which points are not padding, if any are.
    """

    points: Any
    support_labels: Any
    prior: Any
    seed: tuple[Any, Any]
    class_features: Any = None
    present: Any = None


def _call(function: Callable[..., T], stream: int, context: Context, episode: Episode) -> T:
    seed, number = episode.seed
    key = jax.random.fold_in(jax.random.fold_in(jax.random.key(seed), stream), number)
    own = {name: getattr(episode, name) for name in ("prior", "class_features", "present")}
    context = dataclasses.replace(context, key=key, **own)
    with jax.default_matmul_precision(matmul_precision()):  # For the plain `@` in users' methods.
        return function(episode.points, episode.support_labels, context)


def embed_episode(embedding: Embedding, context: Context, episode: Episode) -> Embedded:
    """Embeds an episode's points, and checks the type and shape of the result."""
    result = _call(embedding, 0, context, episode)
    if not isinstance(result, Embedded) or result.points.shape[:-1] != episode.points.shape[:-1]:
        raise InputError(f"{embedding.name} must return hubjax.Embedded with a row per point.")
    return result


def embed_classes(embedding: Embedding, context: Context, episode: Episode) -> Array | None:
    """Embeds an episode's class features, if it has any. Zeros stay zeros."""
    if (given := episode.class_features) is None:
        return None
    return _call(embedding.embed_classes, 0, context, episode) * given.any(1, keepdims=True)


def classify_episode(
    classifier: Classifier, context: Context, episode: Episode
) -> tuple[Classified, Array]:
    """Classifies an episode's queries and scores their novelty. XLA drops what goes unused."""
    result, novelty = _call(classifier.with_novelty, 1, context, episode)
    shape = (len(episode.points) - len(episode.support_labels), context.ways)
    if not isinstance(result, Classified) or result.probabilities.shape != shape:
        raise InputError(
            f"{classifier.name} must return hubjax.Classified with probabilities of shape {shape}."
        )
    return result, novelty


def too_large(task: Task, needed: int, memory: int) -> str:
    """Words the refusal of work that needs more than `memory` bytes."""
    return (
        f"one task of {task.points:,} points needs about {needed / 2**30:.3g} GiB, and the limit "
        f"(memory_gib) is {memory / 2**30:.3g} GiB. Raise that or use fewer points."
    )


def _why_unsuited(method: Method, task: Task) -> str | None:
    """Says what a method lacks, or cannot take, of supports and class features."""
    if method.needs_supports and not task.all_supported:
        return "it needs supports of every class. Give some, or use a method such as anchored."
    if isinstance(method, Classifier) and method.needs_names and not task.all_named:
        return f"it {NO_NAMES}"
    if isinstance(method, Embedding) and task.has_names and not method.keeps_axes:
        return "it changes the axes, so class features cannot follow. Use l2, or drop them."
    return None


def why_refused(method: Method, task: Task, memory: int) -> str | None:
    """Says why a method cannot run on a task within `memory` bytes; None if it can."""
    if reason := _why_unsuited(method, task):
        return reason
    if (needed := method.working_bytes(task)) <= memory:
        return method.obstacle(task)
    lightest = "The methods that need least are cl2 with simpleshot or laplacianshot."
    return f"{too_large(task, needed, memory)} {lightest}"


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class Pipeline:
    """An embedding, and the classifier that gets its points."""

    embedding: Embedding
    classifier: Classifier

    @property
    def methods(self) -> tuple[Embedding, Classifier]:
        """Both, in the order in which they run."""
        return self.embedding, self.classifier

    @property
    def name(self) -> str:
        """`EMBEDDING/CLASSIFIER`."""
        return f"{self.embedding.name}/{self.classifier.name}"

    @property
    def takes_padding(self) -> bool:
        """Whether both methods do."""
        return all(method.takes_padding for method in self.methods)

    def check(self, task: Task, memory: int) -> None:
        """Raises an error unless both methods can run on the task within `memory` bytes."""
        for method in self.methods:
            if reason := why_refused(method, task, memory):
                raise InputError(f"{method.name} cannot run: {reason}")

    def notes(self, task: Task) -> list[str]:
        """Collects what the two methods have to say about a task."""
        tasks = task, dataclasses.replace(task, new_axes=not self.embedding.keeps_axes)
        pairs = zip(self.methods, tasks, strict=True)
        return [f"{method.name}: {note}" for method, own in pairs for note in method.notes(own)]

    def contexts(self, base: BaseSet, ways: int, history: bool = False) -> tuple[Context, Context]:
        """Returns each method's context, with the base statistics that it asks for."""
        first, second = (method.base_statistics() for method in self.methods)
        context = Context(ways=ways, base=base.statistics({*first, *second}), history=history)
        return context.keeping(first), self.embedding.context_after(context).keeping(second)

    def __call__(
        self, contexts: tuple[Context, Context], episode: Episode
    ) -> tuple[Classified, Array]:
        """Embeds an episode's points, classifies its queries and scores their novelty."""
        points = embed_episode(self.embedding, contexts[0], episode).points
        names = embed_classes(self.embedding, contexts[0], episode)
        embedded = episode._replace(points=points, class_features=names)
        return classify_episode(self.classifier, contexts[1], embedded)
