"""Solvers that minimise the noHub losses over points on the unit sphere."""

from hubjax.solvers.adam import solve_adam

__all__ = ["solve_adam"]
