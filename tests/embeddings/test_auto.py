"""`auto` tells a table from an encoder's output by the columns' scales and the labels."""

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import load_wine

from hubjax import TransductiveClassifier
from hubjax.core.context import Context
from hubjax.embeddings.auto import Auto
from tests.helpers import apply, episode, unit


def is_taken_for_a_table(x, labels):
    points = apply(Auto(), x.astype(np.float32), labels, Context(ways=3)).points
    return not np.allclose(points, unit(x), atol=1e-5)


@pytest.mark.parametrize("shots", [1, 8])
def test_the_scales_decide_and_not_the_number_of_columns(shots):
    x, labels, _ = episode([shots] * 3, [20] * 3, 64)
    assert not is_taken_for_a_table(x, labels)
    assert is_taken_for_a_table(x * np.random.default_rng(0).lognormal(0, 3, 64), labels)


def test_the_labels_overrule_the_scales():
    x, labels, _ = episode([8] * 3, [20] * 3, 64)
    noise = np.random.default_rng(0).normal(size=x.shape)
    many_loud_columns = np.c_[100 * noise[:, :16], x[:, 16:]]
    assert is_taken_for_a_table(many_loud_columns, labels)
    centres = 20 * np.eye(3)[np.r_[labels, np.arange(60) % 3]]
    principal_components = np.c_[centres, noise[:, 3:] * np.geomspace(1, 0.1, 61)]
    assert not is_taken_for_a_table(principal_components + noise, labels)


def test_a_table_is_measured_in_median_deviations():
    x, labels = load_wine(return_X_y=True)
    deviations = x - np.median(x, axis=0)
    scales = [np.median(abs(column[column != 0])) for column in deviations.T]
    found = apply(Auto(), x.astype(np.float32), labels[:1], Context(ways=3)).points
    np.testing.assert_allclose(found, np.arcsinh(deviations / scales), atol=1e-4)


def test_one_irrelevant_column_in_large_units_costs_little(shared):

    table = pd.read_csv(shared / "cases/tables/large_units.csv", index_col="id")
    truth = pd.read_csv(shared / "cases/tables/truth.csv", index_col="id").label
    known = table.pop("label").dropna()
    scores = []
    for columns in (table, table.drop(columns="income")):
        model, items = TransductiveClassifier(), columns.drop(known.index)
        scores.append(model.fit(columns.loc[known.index], known).score(items, truth[items.index]))
    assert scores[0] > scores[1] - 0.02 > 0.8
