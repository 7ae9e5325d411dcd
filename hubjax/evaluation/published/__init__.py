"""The figures and settings that the two papers publish. The CSV files name their sources."""

import csv
import functools
import importlib.resources
from collections.abc import Mapping
from typing import Any

from hubjax.errors import unknown_name

PAPERS = {"nohub": "Trosten et al., CVPR 2023", "laplacianshot": "Ziko et al., ICML 2020"}


@functools.cache
def _lines(paper: str) -> list[dict[str, str]]:
    text = (importlib.resources.files(__name__) / f"{paper}.csv").read_text(encoding="utf-8")
    return list(csv.DictReader(line for line in text.splitlines() if not line.startswith("#")))


def declarations() -> list[str]:
    """Lists the PAPER/FEATURES that a run can declare."""
    return list(dict.fromkeys(f"{p}/{line['features']}" for p in PAPERS for line in _lines(p)))


def check_declaration(declared: str | None) -> None:
    """Refuses a declaration that no paper has figures for."""
    if declared and declared not in declarations():
        raise unknown_name("published features", declared, declarations())


def find_line(declared: str, **columns: object) -> dict[str, str] | None:
    """Finds the published line for these features that has the given values, if there is one."""
    paper, _, features = declared.partition("/")
    wanted = {name: str(value) for name, value in {"features": features, **columns}.items()}
    return next((line for line in _lines(paper) if wanted.items() <= line.items()), None)


def has_figures(declared: str | None, protocol: Mapping[str, Any], split: str) -> bool:
    """Tells whether the paper reports on these features under this protocol."""
    if not declared or declared not in declarations() or split != "test":
        return False
    if protocol.get("open_set"):
        return False
    if "/inat" in declared:
        return protocol.get("support_fraction") == 0.2
    shape = (protocol["ways"], protocol["shots"], protocol["queries"])
    return protocol["protocol"] in ("balanced", "replay") and shape in ((5, 1, 15), (5, 5, 15))


def _nohub_s(features: str, shots: int) -> tuple[float, ...]:
    """Returns the perplexity, α, κ and ε with which the noHub authors ran noHub-S."""
    if shots == 1:
        return (40, 0.25, 0.5, 5) if features.startswith("tiered") else (45, 0.3, 0.5, 8)
    if features.endswith("resnet18"):
        return 45, 0.2, 0.5, 8
    return (35, 0.15, 0.2, 12) if features.startswith("tiered") else (30, 0.15, 0.2, 8)


def published_parameters(declared: str, shots: int) -> dict[str, Any]:
    """Lists the paper's hyper-parameters where our defaults differ. Ellipsis marks a tuned one."""
    paper, _, features = declared.partition("/")
    if paper == "nohub":
        keys = (f"nohub_s.{field}" for field in ("perplexity", "alpha", "kappa", "epsilon"))
        return {
            **dict(zip(keys, _nohub_s(features, shots), strict=True)),
            "rerep.query_step": 0,
            "alpha_tim.alpha": 2 if shots == 1 else 7,
            "laplacianshot.graph": "symmetric",
            "laplacianshot.steps": 50,
        }
    own: dict[str, Any] = {"variant": "original", "graph": "directed", "steps": 20, "lam": ...}
    if features.startswith("inat"):
        own |= {"rectify": False, "neighbours": 9, "lam": 1}
    return {f"laplacianshot.{field}": value for field, value in own.items()}
