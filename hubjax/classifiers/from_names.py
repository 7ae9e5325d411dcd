"""What the classifiers that start from class features share. Arrays are (K, points)."""

from collections.abc import Callable
from typing import ClassVar, NamedTuple, TypeVar

import jax
import jax.numpy as jnp
from jax import Array

from hubjax.core.context import NO_NAMES, Context, Task
from hubjax.core.methods import Classifier
from hubjax.core.parameters import parameter
from hubjax.errors import InputError
from hubjax.laplacian import minimise_bound
from hubjax.math.geometry import distance_block_rows, matmul, normalize, subtract_max
from hubjax.math.graphs import cosine_graph, propagator

Model = TypeVar("Model")

VARIANCE_FLOOR = 1e-10
_LIKELIHOOD_TEMPERATURE = 50
_MAX_DENSE_QUERIES = 256


class NamedEpisode(NamedTuple):
    """An episode on the unit sphere.

    Attributes:
        support: (n_S, d).
        members: (K, n_S) one-hot classes of the supports.
        query: (n_Q, d).
        class_features: (K, d) rows t_k, usually the text features of the classes' names.
        logits: (K, n_Q) τ z_i·t_k, shifted so that each query's largest is 0.
    """

    support: Array
    members: Array
    query: Array
    class_features: Array
    logits: Array

    @property
    def zero_shot(self) -> Array:
        """(K, n_Q) probabilities ŷ."""
        return jax.nn.softmax(self.logits, axis=0)


class FromNames(Classifier):
    """A classifier that needs the features of every class, and no supports."""

    takes_names: ClassVar[bool] = True
    needs_names: ClassVar[bool] = True
    needs_supports: ClassVar[bool] = False
    uses_supports: ClassVar[bool] = True

    temperature: float = parameter(
        default=100.0, above=0, help="τ, which multiplies the cosines to the class features."
    )

    def episode(self, z: Array, support_labels: Array, context: Context) -> NamedEpisode:
        """Scales points and class features to unit length, and computes the zero-shot logits."""
        if context.class_features is None:
            raise InputError(f"{self.name} {NO_NAMES}")
        support, query = jnp.split(normalize(z), [len(support_labels)])
        members = jax.nn.one_hot(support_labels, context.ways, dtype=z.dtype, axis=0)
        class_features = normalize(context.class_features)
        logits = self.temperature * subtract_max(matmul(class_features, query.T), axis=0)
        return NamedEpisode(support, members, query, class_features, logits)

    def notes(self, task: Task) -> list[str]:
        if task.supports > 0 and not self.uses_supports:
            return ["it does not use the supports."]
        return []

    def working_bytes(self, task: Task) -> int:
        return super().working_bytes(task) + 16 * task.ways * (task.points + task.dimensions)


class GraphFromNames(FromNames):
    """Alternates between fitting the classes and assigning the queries, as TransCLIP does.

    An assignment step is LaplacianShot's bound update on the cosine graph W of the queries:

        u_i ← softmax(λ ln ŷ_i + ℓ_i / 50 + ((W + Wᵀ) U)_i / (2 · neighbours))
    """

    neighbours: int = parameter(
        default=3, at_least=1, help="Neighbours of each query in the graph."
    )
    rounds: int = parameter(default=10, at_least=0, help="How often the classes are fitted.")

    def neighbour_sums(self, query: Array) -> Callable[[Array], Array]:
        """Builds the queries' graph W, and returns the function U ↦ (W + Wᵀ) U / 2."""
        sparse = len(query) > _MAX_DENSE_QUERIES
        return propagator(cosine_graph(query, self.neighbours, sparse=sparse))

    def alternate(
        self,
        start: tuple[Array, Model],
        text: Array,
        sum_neighbours: Callable[[Array], Array],
        likelihood: Callable[[Model], Array],
        fit: Callable[[Array], Model],
        steps: int,
    ) -> tuple[Array, Model]:
        """Assigns the queries, and then `rounds` times refits the model and assigns them again.

        Args:
            start: The first (K, n_Q) assignment, and the first model of the classes.
            text: (K, n_Q) the zero-shot term λ ln ŷ.
            sum_neighbours: Sums an assignment over each query's neighbours.
            likelihood: Gives the queries' (K, n_Q) log likelihoods ℓ under a model.
            fit: Fits a model to an assignment.
            steps: The number of updates in each assignment.
        """

        def advance(i: Array, state: tuple[Array, Model]) -> tuple[Array, Model]:
            u, model = state
            model = jax.lax.cond(i > 0, fit, lambda _: model, u)
            unary = -text - likelihood(model) / _LIKELIHOOD_TEMPERATURE

            def step(_: Array, u: Array) -> Array:
                return minimise_bound(sum_neighbours(u), unary, 1 / self.neighbours)[0]

            return jax.lax.fori_loop(0, steps, step, u), model

        return jax.lax.fori_loop(0, self.rounds + 1, advance, start)

    def working_bytes(self, task: Task) -> int:
        return super().working_bytes(task) + 12 * task.points * distance_block_rows(task.points)


def winner_counts(assignment: Array) -> Array:
    """Counts, for each class, the queries that find it likeliest; (K, n_Q) -> (K, 1)."""
    ways = len(assignment)
    return jnp.zeros(ways, assignment.dtype).at[assignment.argmax(0)].add(1)[:, None]
