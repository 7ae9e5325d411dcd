import numpy as np
import pytest

from hubjax.reports import curves


def draw(values):
    points = [curves._Point("data", "method", value, 50.0, 1.0) for value in values]
    figure = curves._draw_accuracy(points, "α", "Accuracy (%)")
    figure.draw_without_rendering()
    return figure.axes[0]


@pytest.mark.parametrize(
    ("values", "scale"),
    [
        ([0.001, 0.5, 0.999], "logit"),
        ([0.001, 0.1, 0.9], "log"),
        ([1, 3, 8, 20], "log"),
        ([0.1, 0.5, 0.9], "linear"),
        ([0, 0.5, 0.999], "linear"),  # A logit axis has no place for 0 or 1.
        ([0.1, 0.5, 1], "linear"),
        ([0.999], "linear"),
    ],
)
def test_the_scale_suits_the_values(values, scale):
    assert draw(values).get_xscale() == scale


def test_weights_near_zero_and_one_stay_apart():
    values = [0.001, 0.01, 0.5, 0.99, 0.999]
    plot = draw(values)
    pixels = plot.transData.transform([(value, 50) for value in values])[:, 0]
    assert np.diff(pixels).min() > 0.1 * plot.bbox.width
    assert {f"{value:g}" for value in values} <= {t.get_text() for t in plot.get_xticklabels()}
