"""Rows on which a formula can be tried with nothing but its bundle, and the bundle's own answers on them."""

from dataclasses import dataclass

import numpy as np

from covary.arrays import Floats
from covary.bundle.graphs import GraphSession
from covary.model import Model
from covary.prediction.lags import lagged

ROWS = 500


@dataclass(frozen=True)
class Probe:
    inputs: Floats  # (rows, tags and calculated tags)
    predictions: Floats  # (rows, targets) as the graph gives them


def probe(model: Model) -> Probe:
    """Mixtures of the bundle's test rows, so that tags keep their relation and their digits are all in use."""
    manifest, random = model.manifest, np.random.default_rng(0)
    assert manifest.self_test is not None
    known = np.array(manifest.self_test.values, dtype=np.float64)
    low, high, typical = np.array([(tag.low, tag.high, tag.typical) for tag in manifest.tags]).T
    known = np.where((low <= known) & (known <= high), known, typical)
    first, second = known[random.integers(len(known), size=(2, ROWS))]
    values = first + random.random((ROWS, 1)) * (second - first) * [not tag.levels for tag in manifest.tags]
    inputs = model.schema.with_calculated(values)
    features = lagged(manifest.features, model.schema.inputs, inputs, np.ones(ROWS, np.int64))
    return Probe(inputs, GraphSession(model.bundle.graphs["predict"])(features))
