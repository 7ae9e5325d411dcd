"""Solvers that minimise the noHub losses over points on the unit sphere."""

from hubjax.solvers.adam import solve_adam
from hubjax.solvers.lowrank import solve_lowrank

__all__ = ["solve_adam", "solve_lowrank"]
