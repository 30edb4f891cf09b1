"""A bundle's predictor as a closed formula: Structured Text, a workbook or an equation. See docs/guides/export.md."""

from covary_training.export.exporting import NoCompactForm, export

__all__ = ["NoCompactForm", "export"]
