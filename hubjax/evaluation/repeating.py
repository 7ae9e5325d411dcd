"""Tells whether saved episodes still give their figures.

Settings, revisions and a plugin's source do not show every change: a method may read a checkpoint,
or call a library. So before anything saved is reused, some of its episodes are computed again.
"""

import numpy as np

from hubjax.evaluation.measurements import Measurements
from hubjax.evaluation.variants import Variant

# A few large episodes say as much as many small ones, and take far longer.
_POINTS_AT_EACH_END, _MOST_AT_EACH_END = 5000, 8

# What is compared, all in per cent. The last one changes even where no prediction does.
_MEASURES = {
    "accuracy": "accuracy",
    "auroc": "AUROC",
    "true_probability": "mean probability of the true class",
}
# Another processor rounds differently. That moves a figure by less than this many points, except
# in the odd episode where it flips a prediction or a neighbour.
_ROUNDING, _AMPLIFIED_ROUNDING = 0.05, 2.0
_SHARE_OF_ODD_EPISODES = 0.25


def episodes_to_repeat(saved: int, points: int) -> list[range]:
    """Picks the first and the last few of so many saved episodes, which may be of two runs."""
    few = min(max(_POINTS_AT_EACH_END // points, 1), _MOST_AT_EACH_END)
    return [range(saved)] if saved <= 2 * few else [range(few), range(saved - few, saved)]


def describe_change(
    row: Variant, saved: Measurements, again: Measurements, numbers: np.ndarray
) -> str | None:
    """Says how a row's figures have changed; None if rounding explains them.

    Args:
        row: The methods, and their id.
        saved: The measurements of all saved episodes.
        again: Those of some of the episodes, computed now.
        numbers: Which episodes those are.
    """
    is_amplified = any(method.amplifies_rounding for method in row.methods)
    rounding = _AMPLIFIED_ROUNDING if is_amplified else _ROUNDING
    for measure, title in _MEASURES.items():
        if (key := f"{row.id}/{measure}") not in saved.per_episode:
            continue
        then, now = saved.per_episode[key][numbers], again.per_episode[key]
        changed = np.abs(now - then) > rounding  # False where none was saved, which is NaN.
        if changed.sum() > _SHARE_OF_ODD_EPISODES * np.isfinite(then).sum():
            first = changed.argmax()
            return (
                f"{row.id} gives other figures now in {changed.sum()} of the {len(numbers)} "
                f"saved episodes that were computed again: in episode {numbers[first]}, its "
                f"{title} was {then[first]:.2f}% and is {now[first]:.2f}%."
            )
    return None
