"""Tells whether saved episodes still give their figures.

Settings, revisions and a plugin's source do not show every change: a method may read a checkpoint,
or call a library. So before anything saved is reused, some of its episodes are computed again.
"""

import copy
import dataclasses
from collections.abc import Callable, Sequence

import numpy as np

from hubjax.evaluation.measurements import Measurements
from hubjax.evaluation.plan import Plan

# A few large episodes say as much as many small ones, and take far longer.
_POINTS_AT_EACH_END, _MOST_AT_EACH_END = 5000, 8

# What is compared, all in per cent. The last one changes even where no prediction does.
_MEASURES = {
    "accuracy": "accuracy",
    "auroc": "AUROC",
    "true_probability": "mean probability of the true class",
}
# Another processor or batch size rounds differently. For most methods that moves a figure by less
# than this many points, except in the odd episode where it flips a prediction or a neighbour.
_ROUNDING = 0.05
_SHARE_OF_ODD_EPISODES = 0.25


def episodes_to_repeat(saved: int, points: int) -> list[range]:
    """Picks the first and the last few of so many saved episodes, which may be of two runs."""
    few = min(max(_POINTS_AT_EACH_END // points, 1), _MOST_AT_EACH_END)
    return [range(saved)] if saved <= 2 * few else [range(few), range(saved - few, saved)]


def _with_other_rounding(plan: Plan) -> Plan:
    """Changes the last binary digit of every feature."""
    data = copy.copy(plan.protocol.data)
    data.features = np.nextafter(data.features, np.float32(0))
    return dataclasses.replace(plan, protocol=dataclasses.replace(plan.protocol, data=data))


def _describe_change(
    row: str, numbers: np.ndarray, saved: Measurements, again: Measurements, nudged: Measurements
) -> str | None:
    """Says how a row's figures have changed; None if rounding explains them.

    Args:
        row: Its id.
        numbers: The episodes that were computed again.
        saved: The measurements of all saved episodes.
        again: Those of `numbers`, computed now.
        nudged: The same with other rounding, which shows how far that alone moves this row.
    """
    for measure, title in _MEASURES.items():
        if (key := f"{row}/{measure}") not in saved.per_episode:
            continue
        then, now = saved.per_episode[key][numbers], again.per_episode[key]
        rounding = max(_ROUNDING, 2 * np.abs(nudged.per_episode[key] - now).max())
        changed = np.abs(now - then) > rounding  # False where none was saved, which is NaN.
        if changed.sum() > _SHARE_OF_ODD_EPISODES * np.isfinite(then).sum():
            first = changed.argmax()
            return (
                f"{row} gives other figures now in {changed.sum()} of the {len(numbers)} saved "
                f"episodes that were computed again: in episode {numbers[first]}, its {title} was "
                f"{then[first]:.2f}% and is {now[first]:.2f}%."
            )
    return None


def first_change(
    plan: Plan,
    saved: Measurements,
    count: int,
    compute: Callable[[Plan, Sequence[range]], Measurements],
) -> str | None:
    """Computes a few of a plan's `count` saved episodes again, and describes any change."""
    parts = episodes_to_repeat(count, plan.task.points)
    numbers, again = np.concatenate(parts), compute(plan, parts)
    rows = [row.id for row in plan.variants]
    if not any(_describe_change(row, numbers, saved, again, again) for row in rows):
        return None
    # Some methods amplify rounding, as alpha_am does over its 1,000 steps.
    nudged = compute(_with_other_rounding(plan), parts)
    changes = (_describe_change(row, numbers, saved, again, nudged) for row in rows)
    return next(filter(None, changes), None)
