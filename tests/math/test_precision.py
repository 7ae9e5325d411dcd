"""A CPU ignores the precision of a product, so these read it in the program for a GPU."""

import functools
import re

import jax
import numpy as np
import pytest

import hubjax
from hubjax.core.methods import Method
from tests.helpers import ROOT, context, episode

X, LABELS, _ = episode([2] * 4, [8] * 4)
SQUARE, Y = np.eye(40, dtype=np.float32), X[:, :4]
ARGUMENTS = {
    "affinity.joint_probabilities": (X, 5.0),
    "affinity.search_sharpness": (SQUARE, 5.0),
    "losses.lsp_loss": (X, SQUARE, 0.5),
    "losses.uniformity_loss": (X, 0.5),
    "losses.nohub_loss": (X, SQUARE),
    "losses.nohub_s_loss": (X, SQUARE, LABELS),
    "losses.similarities": (X, 0.5),
    "losses.kl_divergence": (X, SQUARE, 0.5),
    "losses.renyi_entropy": (X, 0.5),
    "solvers.solve_adam": (X, SQUARE),
    "solvers.solve_lowrank": (X, SQUARE),
    "laplacian.neighbour_graph": (X,),
    "laplacian.rectify_prototypes": (X, X[:4]),
    "laplacian.energy": (Y, Y, SQUARE, 0.5),
    "laplacian.bound": (Y, Y, Y, SQUARE, 0.5),
    "laplacian.update": (Y, Y, SQUARE, 0.5),
    "laplacian.solve": (Y, SQUARE, 0.5),
    "hubness.measure_hubness": (X,),
    "hubness.k_occurrence": (X,),
}


def products_are_pinned(function, *arguments):
    """For each product in the function's program, whether it asks for the highest precision."""
    with jax.default_matmul_precision("default"):
        program = jax.jit(function).trace(*arguments).lower(lowering_platforms=("cuda",)).as_text()
    return ["[HIGHEST, HIGHEST]" in line for line in re.findall("dot_general.*", program)]


def test_a_plain_product_is_noticed_and_no_documented_function_is_left_out():
    assert products_are_pinned(lambda x: x @ x.T, X) == [False]
    table = (ROOT / "docs/api.md").read_text().split("## Mathematics")[1].split("\n## ")[0]
    assert set(re.findall(r"\| `(\w+)\(", table)) == {name.split(".")[1] for name in ARGUMENTS}


@pytest.mark.parametrize("name", ARGUMENTS)
def test_a_public_function_pins_its_precision(name):
    function = functools.reduce(getattr, name.split("."), hubjax)
    pinned = products_are_pinned(function, *ARGUMENTS[name])
    assert all(pinned)
    assert pinned or name == "affinity.search_sharpness"


@pytest.mark.parametrize("name", Method.registered())
def test_a_method_pins_its_precision(name):
    method = Method.named(name)
    given = context(4, class_features=X[:4] if getattr(method, "needs_names", False) else None)
    assert all(products_are_pinned(method, X, LABELS, given))
