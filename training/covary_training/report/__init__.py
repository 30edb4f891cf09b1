"""What training tells the engineer: a summary, and self-contained HTML reports of a run and of a scored period."""

from covary_training.report.period import write_period_report

__all__ = ["write_period_report"]
