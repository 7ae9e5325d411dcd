"""What solvers and methods return for one episode."""

from typing import NamedTuple

from jax import Array


class Diagnostics(NamedTuple):
    """How an iterative method ran. What does not apply is None.

    Attributes:
        steps: The number of steps taken.
        converged: Whether the method's own stopping test was met.
        history: The objective at each step, on request. After a stop the last value repeats.
        objective: Its value at the result.
    """

    steps: Array | None = None
    converged: Array | None = None
    history: Array | None = None
    objective: Array | None = None


class Embedded(NamedTuple):
    """An episode's (n, d) embedded points, in the order of the input."""

    points: Array
    diagnostics: Diagnostics = Diagnostics()


class Classified(NamedTuple):
    """A classifier's answer.

    Attributes:
        probabilities: (n_Q, ways), with rows that sum to 1.
        diagnostics: How the classifier ran.
        scores: (n_Q, ways) values in the same order as the probabilities, for a method whose
            probabilities can round to a tie.
    """

    probabilities: Array
    diagnostics: Diagnostics = Diagnostics()
    scores: Array | None = None

    @property
    def labels(self) -> Array:
        """The (n_Q,) predicted classes. Ties go to the lowest."""
        return (self.probabilities if self.scores is None else self.scores).argmax(-1)
