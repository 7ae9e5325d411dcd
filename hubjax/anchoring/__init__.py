"""The mathematics of `anchored`, this project's own classifier; see docs/anchored.md."""

from hubjax.anchoring.evidence import gather_evidence, inductive_scores, without_nuisance
from hubjax.anchoring.inference import calibrate, infer
from hubjax.anchoring.weights import Weights

__all__ = [
    "Weights",
    "calibrate",
    "gather_evidence",
    "inductive_scores",
    "infer",
    "without_nuisance",
]
