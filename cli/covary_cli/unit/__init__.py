"""`covary unit`: look at a running unit, and act on it. Each module adds its subcommands when it is imported."""

from covary_cli.unit import lab_results, labels, looking, overrides
from covary_cli.unit.subcommands import group

__all__ = ["group", "lab_results", "labels", "looking", "overrides"]
