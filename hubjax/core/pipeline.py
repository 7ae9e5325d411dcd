"""An embedding followed by a classifier: what both `evaluate` and `predict` run."""

import dataclasses
from collections.abc import Iterable
from typing import Any, NamedTuple

import jax

from hubjax.core.base import BaseSet
from hubjax.core.context import Context, Task
from hubjax.core.methods import Classifier, Embedding, Method
from hubjax.core.records import Classified, Embedded
from hubjax.errors import InputError
from hubjax.runtime.compiling import matmul_precision


class Episode(NamedTuple):
    """All that a method may know of one episode.

    Attributes:
        points: (n, d) supports, then queries.
        support_labels: (n_S,) classes in [0, K).
        prior: (K,) class shares, if the user gave them.
        seed: The run's seed and the episode's number, which decide its random keys.
    """

    points: Any
    support_labels: Any
    prior: Any
    seed: tuple[Any, Any]


def apply(method: Embedding | Classifier, context: Context, episode: Episode) -> Any:
    """Calls a method on an episode, and checks the type and shape of what it returns."""
    points, labels, prior, (seed, number) = episode
    key = jax.random.fold_in(jax.random.key(seed), int(isinstance(method, Classifier)))
    context = dataclasses.replace(context, key=jax.random.fold_in(key, number), prior=prior)
    with jax.default_matmul_precision(matmul_precision()):  # For the plain `@` in users' methods.
        result = method(points, labels, context)
    if isinstance(method, Embedding):
        if not isinstance(result, Embedded) or result.points.shape[:-1] != points.shape[:-1]:
            raise InputError(f"{method.name} must return hubjax.Embedded with a row per point.")
        return result
    shape = (len(points) - len(labels), context.ways)
    if not isinstance(result, Classified) or result.probabilities.shape != shape:
        raise InputError(
            f"{method.name} must return hubjax.Classified with probabilities of shape {shape}."
        )
    return result


def too_large(task: Task, needed: int, memory: int) -> str:
    """Words the refusal of work that needs more than `memory` bytes."""
    return (
        f"one task of {task.points:,} points needs about {needed / 2**30:.3g} GiB, and the limit "
        f"(memory_gib) is {memory / 2**30:.3g} GiB. Raise that or use fewer points."
    )


def why_refused(method: Method, task: Task, memory: int) -> str | None:
    """Says why a method cannot run on a task within `memory` bytes; None if it can."""
    if (needed := method.working_bytes(task)) <= memory:
        return method.obstacle(task)
    lightest = "The methods that need least are cl2 with simpleshot or laplacianshot."
    return f"{too_large(task, needed, memory)} {lightest}"


def method_notes(methods: Iterable[Method], task: Task) -> list[str]:
    """Collects what the methods have to say about a task, without repeats."""
    return list(dict.fromkeys(f"{m.name}: {note}" for m in methods for note in m.notes(task)))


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

    def check(self, task: Task, memory: int) -> None:
        """Raises an error unless both methods can run on the task within `memory` bytes."""
        for method in self.methods:
            if reason := why_refused(method, task, memory):
                raise InputError(f"{method.name} cannot run: {reason}")

    def contexts(self, base: BaseSet, ways: int, history: bool = False) -> tuple[Context, Context]:
        """Returns each method's context, with the base statistics that it asks for."""
        first, second = (method.base_statistics() for method in self.methods)
        context = Context(ways=ways, base=base.statistics({*first, *second}), history=history)
        return context.keeping(first), self.embedding.context_after(context).keeping(second)

    def __call__(self, contexts: tuple[Context, Context], episode: Episode) -> Classified:
        """Embeds an episode's points, and classifies its queries."""
        points = apply(self.embedding, contexts[0], episode).points
        return apply(self.classifier, contexts[1], episode._replace(points=points))
