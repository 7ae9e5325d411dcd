"""Tables and figures from saved results. Nothing is computed again."""

from hubjax.reports.writing import write_report

__all__ = ["write_report"]
