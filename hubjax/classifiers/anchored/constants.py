"""The constants of `anchored`. They were chosen on validation classes, and hold for all tasks."""

from typing import NamedTuple


class Constants(NamedTuple):
    """docs/anchored.md shows where each enters.

    Attributes:
        ridge: The ridge of the whitening, in units of √n over the points' typical cosine.
        locality: How fast a neighbour's weight rises with its cosine, in standard deviations.
        sharpness: The weight of the cosine to a class mean.
        lift: Added to cosines, so that a class at the task's centre still has a direction.
        trust: The weight of a query in a class mean, where a lone support has 1.
        vote: The weight of the log share of a point's neighbours that are in a class.
        stray_vote: The share that every class has in any case.
        persistence: How many supports it takes to change those two weights.
        absent_queries: The queries that every class is credited with, in the class shares.
        unevenness: The relative variance of the class shares below which they count as equal.
        first_temperature: The scores' factor at the start; it rises to 1.
        confidence: The scores' factor in the probabilities, if the queries changed no label.
    """

    ridge: float = 0.27
    locality: float = 2.8
    sharpness: float = 1.9
    lift: float = 0.07
    trust: float = 0.65
    vote: float = 1.25
    stray_vote: float = 0.001
    persistence: float = 50.0
    absent_queries: float = 0.08
    unevenness: float = 0.025
    first_temperature: float = 0.5
    confidence: float = 0.8
