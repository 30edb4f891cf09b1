"""The live page: a read-only view of every unit, on the metrics port."""
