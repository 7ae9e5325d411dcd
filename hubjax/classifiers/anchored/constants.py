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


class NameConstants(NamedTuple):
    """Those of a task with class features, fitted together by gradient descent.

    The batch's breadth is the perplexity of its class shares, as a share of the classes on offer.

    Attributes:
        lean_variance: How much a name's mean score counts in the scores' spread.
        doubt: How fast belief in the names falls when they misname the supports.
        centring: The share of a name's mean score that is taken off.
        first_names, first_means: The weights of the names and the supports at the start.
        names: The weight of the names, with the powers of the size and the breadth.
        means: The weight of the class means, with the power of the size.
        peers: The other members at which a class mean counts half, with the power of the size.
        voters: The queries at which the neighbours' vote counts half.
        prior: The weight of the log class counts, with the power of the perplexity.
        balance: How far the classes are evened out when they look equal.
        even, steepness: The share of the classes at which they begin to, and how suddenly.
        damping: How far an assignment moves in a round.
        lift, trust, vote, stray_vote, absent_queries, confidence: As in `Constants`.
    """

    lean_variance: float = 0.047
    doubt: float = 3.0
    centring: float = 0.65
    first_names: float = 1.0
    first_means: float = 2.4
    names: float = 1.7
    names_size_power: float = 0.49
    breadth_power: float = 0.73
    means: float = 0.54
    size_power: float = 0.31
    peers: float = 4.6
    peers_size_power: float = 1.6
    voters: float = 13.0
    prior: float = 1.8
    prior_power: float = 0.72
    balance: float = 0.6
    even: float = 0.84
    steepness: float = 12.0
    damping: float = 0.37
    lift: float = 0.021
    trust: float = 0.41
    vote: float = 2.0
    stray_vote: float = 0.13
    absent_queries: float = 0.096
    confidence: float = 1.35
