"""The report of a training run."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
from markupsafe import Markup

from covary.arrays import Floats, Ints
from covary_training.commissioning.periods import row_times
from covary_training.commissioning.roles import columns_by_proposal
from covary_training.evaluation.assessment import Outlier, outliers
from covary_training.evaluation.buckets import Buckets
from covary_training.evaluation.pairs import Pairs
from covary_training.evaluation.wording import number
from covary_training.findings import verdict
from covary_training.numerics.rows import standardise
from covary_training.numerics.series import thinned
from covary_training.report.alerts import AlertView
from covary_training.report.canvas import RAMP, chart_style
from covary_training.report.charts import map_chart
from covary_training.report.components import Components, Loadings, components, loadings
from covary_training.report.page import write_page
from covary_training.report.response import Response, new_probe, response
from covary_training.report.sensors import LOSSES, sensors
from covary_training.run import Trained
from covary_training.soft_sensor.uncertainty import width_factors
from covary_training.target_models import TargetModel
from covary_training.vif import vif

MAP_ROWS = 1500


@dataclass(frozen=True)
class TargetView:
    fitted: TargetModel
    pairs: Pairs
    outliers: list[Outlier]
    response: Response
    components: Components | None


@dataclass(frozen=True)
class FactorMap:
    coloured_by: str | None  # a target, or None for time
    chart: Markup
    edges: list[str]


def write_training_report(trained: Trained, path: Path) -> None:
    manifest, history, nlfa = trained.model.manifest, trained.history, trained.monitor.nlfa
    replay, alerts = trained.replay, AlertView(trained.replay.log)
    sample = replay.repaired[:, [tag.related for tag in manifest.tags]]
    names = [tag.name for tag in manifest.tags if tag.related]
    z = nlfa.standardised(sample)
    shares = nlfa.reconstruction.saliency(z, np.ones(len(z)))  # the targets have no say in the factors
    saliency = dict(zip(names, shares.tolist(), strict=True))
    missing = replay.missing / history.usable.sum()
    tags = sensors(manifest, missing, history.intervals, _inflation(names, sample), saliency)
    factors = nlfa.network.encode(z)
    unused = Buckets(np.logical_or)
    unused.add(~history.usable)
    with chart_style():
        write_page(
            path,
            "training.html",
            name=trained.folder.resolve().name,
            files=[path.name for path in trained.files],
            model=trained.model,
            verdict=verdict(trained.findings),
            findings=trained.findings,
            history=history,
            utc=getattr(history.table.frame.index, "tz", None) is not None,
            targets=[_target(trained, fitted, replay.log.timed) for fitted in trained.target_models],
            roles=columns_by_proposal(history.proposals),
            log=replay.log,
            alerts=alerts,
            unused=alerts.timeline.stretches(unused.values),
            sensors=tags,
            by_harm=sorted(tags, key=lambda s: (LOSSES.index(s.loss), -s.harm, -s.tag.rebuild_error)),
            maps=_maps(trained, factors),
            correlations=_correlations(names, sample, factors),
        )


def _places(trained: Trained) -> Floats:
    frame = trained.history.table.frame
    return row_times(frame) if trained.replay.log.timed else np.arange(len(frame), dtype=np.float64)


def _validated_rows(trained: Trained, fitted: TargetModel) -> Ints:
    """The rows of the history whose lab results were learned."""
    assert trained.inputs is not None
    return trained.inputs.history_rows[fitted.sensor.rows]


def _target(trained: Trained, fitted: TargetModel, timed: bool) -> TargetView:
    assert trained.inputs is not None
    target, sensor = fitted.target, fitted.sensor
    scatter = width_factors(target.scatter, sensor.held_out)
    band = sensor.held_out + np.array([[0.0], [-target.half_width], [target.half_width]]) * scatter
    value, low, high = np.clip(np.exp(band) if target.log else band, target.minimum, target.maximum)
    places = _places(trained)[_validated_rows(trained, fitted)]
    pairs = Pairs(places, fitted.results[sensor.rows], value, low, high, timed)
    probe = new_probe(trained.inputs, fitted)
    signs = dict[str, str](trained.history.config.targets[target.name].gains)
    manifest = trained.model.manifest
    readable = components(manifest, probe)
    return TargetView(
        fitted, pairs, outliers(trained.history, trained.inputs, fitted), response(manifest, probe, signs), readable
    )


def _inflation(names: list[str], sample: Floats) -> dict[str, float]:
    """With no more rows than tags, every tag is an exact mix of the others and VIF says nothing."""
    return dict(zip(names, vif(sample).tolist(), strict=True)) if 1 < len(names) < len(sample) - 1 else {}


def _correlations(names: list[str], sample: Floats, factors: Floats) -> Loadings:
    x, v = standardise(sample)[0], standardise(factors)[0]
    return loadings(names, [f"factor {k + 1}" for k in range(v.shape[1])], x.T @ v / len(x))


def _maps(trained: Trained, factors: Floats) -> list[FactorMap]:
    """The first two factors, coloured by time and by the first target. A lone factor is drawn against the row."""
    replay = trained.replay
    x, y = (factors[:, 0], factors[:, 1]) if factors.shape[1] > 1 else ((replay.rows + 1).astype(float), factors[:, 0])
    shades: dict[str | None, Floats] = {None: _places(trained)[replay.rows]}
    for fitted in trained.target_models[:1]:
        learned = pd.Series(fitted.results[fitted.sensor.rows], _validated_rows(trained, fitted))
        shades[fitted.target.name] = learned.reindex(replay.rows).to_numpy()
    maps = []
    for name, shade in shades.items():
        known = np.flatnonzero(np.isfinite(shade))
        known = known[thinned(len(known), MAP_ROWS)]
        edges = np.quantile(shade[known], np.linspace(0, 1, len(RAMP) + 1))
        chart = map_chart(x[known], y[known], np.searchsorted(edges[1:-1], shade[known]))
        ends = [replay.log.when(edge) for edge in edges[[0, -1]]] if name is None else []
        maps.append(FactorMap(name, chart, ends or [number(edge, np.ptp(edges)) for edge in edges]))
    return maps
