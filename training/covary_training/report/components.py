"""A small spline model for reading, and tables of loadings."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from markupsafe import Markup

from covary.arrays import Floats
from covary.bundle.manifest import Feature, Manifest
from covary_training.evaluation.wording import span
from covary_training.mars import anova
from covary_training.mars.forward import SplineSettings
from covary_training.mars.projected import fit_projected
from covary_training.mars.sample import canonical_sample
from covary_training.report.canvas import padded
from covary_training.report.charts import THIRD, curve_chart, surface_chart
from covary_training.report.response import GRID, ResponseProbe, Surface, visited

MOST_TERMS, MOST_COMPONENTS, MOST_EFFECTS, MOST_COLUMNS, MOST_LINES = 31, 60, 3, 5, 10


@dataclass(frozen=True)
class Loadings:
    columns: list[str]
    lines: list[tuple[str, list[float]]]  # those that weigh most
    total: int


@dataclass(frozen=True)
class Components:
    terms: int
    r2: float
    curves: list[tuple[str, Markup]]
    surfaces: list[Surface]
    loadings: Loadings


def loadings(names: Sequence[str], columns: Sequence[str], weights: Floats) -> Loadings:
    """The first columns, and the heaviest lines of each in turn, so that a minor column is explained too."""
    weights = weights[:, :MOST_COLUMNS]
    ranked = dict.fromkeys(np.argsort(-np.abs(weights), axis=0, kind="stable").ravel().tolist())
    kept = sorted(list(ranked)[: MOST_LINES if len(names) > MOST_LINES + 3 else None], key=lambda j: -weights[j, 0])
    return Loadings(list(columns[:MOST_COLUMNS]), [(names[j], weights[j].tolist()) for j in kept], len(names))


def components(manifest: Manifest, probe: ResponseProbe) -> Components | None:
    """The largest curves and surfaces of a small PC-MARS model's ANOVA decomposition; None if it is a constant.

    A spline over the tags themselves would not do. Where they move together it shares their effect out in its own way,
    so its curve of a tag can contradict the deployed model's.
    """
    sample = canonical_sample(probe.table, probe.results[:, None])
    settings = SplineSettings(2, MOST_TERMS, order_tolerance=0.02)
    projection, fit, _ = fit_projected(sample, settings, "pca", MOST_COMPONENTS)
    names = [f"PC{k + 1}" for k in range(projection.loadings.shape[1])]
    if not (effects := anova.effects(fit, names, GRID, 2)):
        return None
    shown, seen = effects[:MOST_EFFECTS], dict(zip(names, projection.apply(probe.table).T, strict=True))
    lines = [(e.inputs[0], e.grids[0], e.values[:, 0]) for e in shown if len(e.inputs) == 1]
    limits = padded(np.zeros(1), *(y for _, _, y in lines), share=0.1)
    curves = [(name, curve_chart(x, y, limits, seen[name])) for name, x, y in lines]
    surfaces = []
    for effect in (e for e in shown if len(e.inputs) == 2):
        (across, up), (x, y) = effect.inputs, effect.grids
        z = np.where(visited(seen[across], seen[up], x, y), effect.values[:, :, 0].T, np.nan)
        surfaces.append(Surface(across, up, *surface_chart(x, y, z, THIRD, 160)))
    tags = [_label(manifest, feature) for feature in probe.fitted.sensor.features]
    used = list(dict.fromkeys(name for effect in effects for name in effect.inputs))
    table = loadings(tags, used, projection.loadings[:, [names.index(name) for name in used]])
    return Components(len(fit.spline.terms), fit.r2, curves, surfaces, table)


def _label(manifest: Manifest, feature: Feature) -> str:
    parts = [feature.tag]
    if feature.level is not None:
        parts[0] += f" = {next(tag for tag in manifest.tags if tag.name == feature.tag).levels[feature.level]}"
    if feature.window > 1:
        parts.append(f"mean of {span(feature.window, manifest.period)}")
    if feature.lag:
        parts.append(f"{span(feature.lag, manifest.period)} ago")
    return ", ".join(parts)
