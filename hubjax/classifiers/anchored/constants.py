"""The constants of `anchored`. They were chosen on validation classes, and hold for all tasks."""

from typing import NamedTuple


class Constants(NamedTuple):
    """The constants of a task without class features.

    Attributes:
        ridge: The ridge of the whitening, in units of √n divided by the points' typical cosine.
        locality: How fast a link's weight rises with its cosine, per standard deviation.
        sharpness: The weight in a score of the cosine to the class mean.
        cosine_offset: Added to cosines, so that a class at the task's centre still has a direction.
        query_weight: The weight of a query in a class mean, where a class's only support has 1.
        vote_weight: The weight in a score of the log share of neighbours that are in the class.
        vote_smoothing: Added to that share before the logarithm.
        weight_penalty: The L2 penalty that holds those two weights near their values here while
            they are refitted on the supports. About this many supports can outweigh it.
        pseudo_count: Added to each class's count of queries when its share is estimated.
        unevenness: The relative variance of the class shares below which they count as equal.
        first_temperature: The factor on the scores at the start. It rises to 1 over the rounds.
        confidence: The factor on the final scores in the softmax, if the rounds changed no label.
    """

    ridge: float = 0.27
    locality: float = 2.8
    sharpness: float = 1.9
    cosine_offset: float = 0.07
    query_weight: float = 0.65
    vote_weight: float = 1.25
    vote_smoothing: float = 0.001
    weight_penalty: float = 50.0
    pseudo_count: float = 0.08
    unevenness: float = 0.025
    first_temperature: float = 0.5
    confidence: float = 0.8


class NameConstants(NamedTuple):
    """The constants of a task with class features, fitted together by gradient descent.

    Several weights are scaled by a power of one of these measures of the batch:

    - size: its number of points, divided by 64;
    - perplexity: exp(entropy) of its class shares, which is its effective number of classes;
    - breadth: that perplexity, divided by the number of classes on offer.

    Attributes:
        bias_variance: How much a name's bias (its mean score) counts in the scores' variance.
        reliability_slope: How fast the names lose weight when they misclassify the supports.
        centring: The share of a name's bias that is subtracted from its scores.
        initial_name_weight, initial_mean_weight: The weights of the names and of the supports'
            means in the first assignment.
        name_weight, name_size_power, breadth_power: In the rounds, the names' weight is
            name_weight · size^-name_size_power · breadth^breadth_power.
        mean_weight, mean_size_power: The class means' is mean_weight · size^mean_size_power.
        half_weight_members, members_size_power: A class mean gets half of that weight when it has
            half_weight_members · size^-members_size_power other members.
        half_weight_queries: The number of queries at which the neighbours' vote gets half weight.
        prior_weight, prior_power: The log counts weigh prior_weight · perplexity^-prior_power.
        balance: How strongly the classes are balanced when they look equally common.
        balance_threshold, balance_slope: Balancing is switched on by a sigmoid, with this midpoint
            and slope, of the perplexity divided by the number of classes.
        damping: The share of the way to its new value that an assignment moves in a round.
        cosine_offset, query_weight, vote_weight, vote_smoothing, pseudo_count, confidence: As in
            `Constants`.
    """

    bias_variance: float = 0.047
    reliability_slope: float = 3.0
    centring: float = 0.65
    initial_name_weight: float = 1.0
    initial_mean_weight: float = 2.4
    name_weight: float = 1.7
    name_size_power: float = 0.49
    breadth_power: float = 0.73
    mean_weight: float = 0.54
    mean_size_power: float = 0.31
    half_weight_members: float = 4.6
    members_size_power: float = 1.6
    half_weight_queries: float = 13.0
    prior_weight: float = 1.8
    prior_power: float = 0.72
    balance: float = 0.6
    balance_threshold: float = 0.84
    balance_slope: float = 12.0
    damping: float = 0.37
    cosine_offset: float = 0.021
    query_weight: float = 0.41
    vote_weight: float = 2.0
    vote_smoothing: float = 0.13
    pseudo_count: float = 0.096
    confidence: float = 1.35
