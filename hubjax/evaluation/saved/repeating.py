"""Tells whether saved episodes still give their figures.

Settings, revisions and a plugin's source do not show every change: a method may read a checkpoint,
or call a library. So before anything saved is reused, some of its episodes are computed again.
"""

import numpy as np

from hubjax.evaluation import runner
from hubjax.evaluation.measurements import Measurements, RowMeasurements
from hubjax.evaluation.plan import Plan
from hubjax.evaluation.variants import RowId

# A few large episodes say as much as many small ones, and take far longer.
_POINTS_AT_EACH_END, _MAX_EPISODES_AT_EACH_END = 5000, 8

# Another processor or batch size rounds differently. For most methods that moves a figure by less
# than this many points, except in the odd episode where it flips a prediction or a neighbour.
_ROUNDING = 0.05
_SHARE_OF_ODD_EPISODES = 0.25


def episodes_to_repeat(saved: int, points: int) -> list[range]:
    """Picks the first and the last few of so many saved episodes, which may be of two runs."""
    few = min(max(_POINTS_AT_EACH_END // points, 1), _MAX_EPISODES_AT_EACH_END)
    return [range(saved)] if saved <= 2 * few else [range(few), range(saved - few, saved)]


def _compared_figures(row: RowMeasurements) -> dict[str, np.ndarray]:
    """Lists the figures to compare, by title. The last changes even where no prediction does."""
    figures = {"accuracy": row.accuracy}
    if row.detection:
        figures["AUROC"] = row.detection.auroc
    figures["mean probability of the true class"] = row.true_probability
    return figures


def _describe_change(
    id: RowId, numbers: np.ndarray, saved: Measurements, again: Measurements, nudged: Measurements
) -> str | None:
    """Says how a row's figures have changed; None if rounding explains them.

    Args:
        id: The row's.
        numbers: The episodes that were computed again.
        saved: The measurements of all saved episodes.
        again: Those of `numbers`, computed now.
        nudged: The same with other rounding, which shows how far that alone moves this row.
    """
    saved_figures, new_figures, nudged_figures = (
        _compared_figures(found.rows[id]) for found in (saved, again, nudged)
    )
    for title in saved_figures:
        then, now = saved_figures[title][numbers], new_figures[title]
        rounding = max(_ROUNDING, 2 * np.abs(nudged_figures[title] - now).max())
        changed = np.abs(now - then) > rounding  # False where none was saved, which is NaN.
        if changed.sum() > _SHARE_OF_ODD_EPISODES * np.isfinite(then).sum():
            first = changed.argmax()
            return (
                f"{id} gives other figures now in {changed.sum()} of the {len(numbers)} saved "
                f"episodes that were computed again: in episode {numbers[first]}, its {title} was "
                f"{then[first]:.2f}% and is {now[first]:.2f}%."
            )
    return None


def first_change(plan: Plan, saved: Measurements) -> str | None:
    """Computes a few episodes of a plan's saved rows again, and describes any change."""
    if not saved.rows:
        return None
    plan = plan.with_variants(variant for variant in plan.variants if variant.id in saved.rows)
    features = plan.data.features.features
    parts = episodes_to_repeat(saved.episodes, plan.task.points)
    numbers = np.concatenate(parts)
    again = runner.compute_locally(plan, features, parts)
    suspects = [id for id in saved.rows if _describe_change(id, numbers, saved, again, again)]
    if not suspects:
        return None
    # Some methods amplify rounding, as alpha_am does over its 1,000 steps. To see how much, change
    # the last binary digit of every feature.
    nudged = runner.compute_locally(plan, np.nextafter(features, np.float32(0)), parts)
    for id in suspects:
        if change := _describe_change(id, numbers, saved, again, nudged):
            return change
    return None
