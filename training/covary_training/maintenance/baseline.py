"""`covary rebaseline`: new limits from an approved period, and what they gain and cost."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from covary.arrays import Floats
from covary.bundle import provenance, storage, versions
from covary.model import Model
from covary.names import listing
from covary.rows import Rows
from covary_training import monitoring
from covary_training.commissioning.periods import in_operation, segments
from covary_training.evaluation.files import DataFiles
from covary_training.findings import Finding
from covary_training.maintenance.comparison import Review, compared, fitness
from covary_training.maintenance.promotion import Sources, on_files, page
from covary_training.maintenance.trial import read_trial
from covary_training.pipeline import measured_rows, publish

LEAST_ROWS, ROWS_PER_TAG = 50, 3
CHECKED_ROWS = 20_000


def rebaseline(
    model: Model, approved: DataFiles, output: Path, check: DataFiles | None = None, config: Path | None = None
) -> Review:
    """Write a bundle with the same graphs, whose limits take the approved rows as normal, and its report.

    It is tried on those rows, and on the rows of `check`: by default, those of the same files from there on.
    `config` is the file that the model was trained with, which goes along.
    """
    draft, values = _with_new_limits(model, approved)
    _require_same_estimates(model, Model(draft), values)
    # Read first, so that a file that cannot be read leaves no bundle without its report.
    check = check or replace(approved, end=None)
    own, other = (read_trial(model, Model(draft), files) for files in (approved, check))
    evidence = own.on_every_row(None)
    fitted = compared(*own.models, evidence, f"On the {evidence.rows:,} approved rows, which flatter the new limits")
    # These rows cannot speak for the new limits, but they can speak against them.
    fitted.findings = [replace(f, text=f"Approved rows: {f.text}") for f in fitted.findings if f.level == "fail"]
    comparisons, remarks = [fitted], [*fitness(model)]
    if other.learned.any(axis=0).all():
        text = "No other rows were given, and limits that suit one period may alert through the next. "
        remarks.append(Finding("check", "no_evidence", text + "Try them on other rows, with --check or in shadow."))
    else:
        comparisons.append(on_files(other, Sources(check)))
    with versions.overwriting(output, "covary rebaseline"):
        review = Review(model, publish(draft, values, output), comparisons, remarks)
        storage.replace_file(output / storage.REPORT, page(review, output.resolve().name, "new baseline"))
        if config and config.is_file() and not (output / storage.CONFIG).exists():
            storage.replace_file(output / storage.CONFIG, config.read_bytes())
    return review


def _with_new_limits(model: Model, files: DataFiles) -> tuple[storage.Bundle, Floats]:
    manifest = model.manifest
    frame = pd.concat(files.frames(manifest))
    every = np.ones(len(frame), bool)
    rows = measured_rows(manifest, frame, every)
    running = model.schema.formula(manifest.running)(rows.values) != 0 if manifest.running else None
    usable = in_operation(pd.DataFrame(rows.values), every, running)[0]
    values = rows.values[usable]
    least = max(LEAST_ROWS, ROWS_PER_TAG * len(manifest.tags))
    if len(values) < least:
        raise ValueError(f"new limits need at least {least} running rows; the approved period has {len(values)}")
    settings = monitoring.MonitorSettings.model_validate(manifest.settings.get("monitor", {}))
    segment = segments(frame, usable, manifest.period)
    tags, learned, limits = monitoring.rebaseline(manifest, model.learned, values, segment, settings)
    learned_from = (*provenance.learned_from(manifest), provenance.record("limits", manifest, rows, usable))
    update = {"tags": tags, "limits": limits, "learned_from": learned_from, "parent": model.version}
    return replace(model.bundle, manifest=manifest.model_copy(update=update), learned=learned), values


def _require_same_estimates(old: Model, new: Model, values: Floats) -> None:
    """New limits would trust a sensor that the old ones repair, and the predictor has not learned its new reading."""
    before, after = (model.step(model.fresh_state(), Rows(values[-CHECKED_ROWS:]))[0] for model in (old, new))
    for t, target in enumerate(old.manifest.targets):
        shift = np.abs(after.estimates[:, t, 0] - before.estimates[:, t, 0])
        if np.mean(shift > target.error) > 0.25:
            tags = old.schema.named(((before.suspects > 0) & (after.suspects == 0)).mean(axis=0) > 0.25)
            raise ValueError(
                f"new limits would trust {listing(tags) or 'tags'} as they now read, and move {target.name} "
                "by more than its own error. Mend the sensor, use `covary unit accept-offset`, or train again"
            )
