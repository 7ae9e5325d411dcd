"""Summaries of per-episode figures."""

from typing import NamedTuple

import numpy as np


class Estimate(NamedTuple):
    """A mean over episodes.

    Attributes:
        mean: None if no episode has a value.
        ci95: Half the width of the 95% interval; None for fewer than two values.
        undefined: How many episodes had no value and were left out.
    """

    mean: float | None
    ci95: float | None
    undefined: int


def estimate(values: np.ndarray) -> Estimate:
    """The mean of (E,) values ± 1.96 σ / √E, σ with divisor E as in the papers. NaN is left out."""
    defined = values[~np.isnan(values)].astype(np.float64)
    count = len(defined)
    return Estimate(
        mean=float(defined.mean()) if count else None,
        ci95=float(1.96 * defined.std() / np.sqrt(count)) if count > 1 else None,
        undefined=len(values) - count,
    )
