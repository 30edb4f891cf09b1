"""Benchmarks, run from a checkout; docs/benchmarks.md lists them."""
