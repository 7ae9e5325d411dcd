"""The constants of `anchored`. `python -m benchmarks.main --part=fit` fits them on val splits."""

from typing import NamedTuple

import numpy as np

# The shots, ways and queries a class of the usual task, and the range of those that were fitted.
_USUAL, _SMALLEST, _LARGEST = (1, 5, 15), (1, 2, 3), (15, 40, 60)


class Scale(NamedTuple):
    """A weight that follows a power law in the task's sizes."""

    usual: float
    shots: float = 0.0
    ways: float = 0.0
    queries: float = 0.0

    def at(self, ways: int, supports: int, queries: int) -> float:
        """Its value for a task. Beyond the fitted sizes it stays as at their edge."""
        sizes = np.clip([supports / ways, ways, queries / ways], _SMALLEST, _LARGEST) / _USUAL
        shots, classes, unlabelled = sizes.tolist()
        return self.usual * shots**self.shots * classes**self.ways * unlabelled**self.queries


class Weights(NamedTuple):
    """docs/anchored.md says where each enters."""

    hubless: Scale = Scale(8.17, -0.104, -0.0345, 0.259)
    whitened: Scale = Scale(8.37, 0.425, 0.153, -0.683)
    graph: Scale = Scale(5.0, -0.341, -0.162, -0.656)
    anchor: Scale = Scale(2.11, 1.08, 0.589, 0.0208)
    shares: Scale = Scale(1.21, -0.309, -0.227, 0.051)
    softness: float = 0.946
    rate: float = 0.369
    first_sharpness: float = 0.148
    balanced_sharpness: float = 1.65
    balance_odds: Scale = Scale(0.000865, 0.331, 2.03, -0.157)
    balance_cost: float = 3.42
    balance_doubt: float = 0.782
    lopsided_sharpness: Scale = Scale(15.9, 0.151, 0.35, 0.0074)
    lopsided_odds: Scale = Scale(0.0442, 0.749, -1.71, -1.14)
    lopsided_spread: float = 3.14
    lopsided_unevenness: float = 7.09
    calibration: float = 0.599
