"""`covary train`: files in, a bundle out."""

import math
from collections import deque
from collections.abc import Callable, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from covary.arrays import Bools, Floats
from covary.bundle import provenance, storage, versions
from covary.bundle.graphs import GraphSession
from covary.bundle.manifest import Calculated, Limits, Manifest
from covary.bundle.storage import CONFIG, REPORT
from covary.checks.feed import fit_pace_limit
from covary.engine import Engine
from covary.frames import seconds, to_rows
from covary.model import Model, load
from covary.names import folded
from covary.prediction import lag_errors, lags
from covary.rows import Rows
from covary.schema import Schema
from covary_tables import ReadOptions, Table, read, read_units
from covary_tables.options import span_seconds
from covary_training.commissioning import PlantHistory, commission
from covary_training.commissioning.history import SMALLEST
from covary_training.commissioning.periods import segments
from covary_training.commissioning.proposed_config import write_proposed
from covary_training.commissioning.units import Units, stacked
from covary_training.config import Config, TagConfig, TargetConfig, load_config, validated
from covary_training.evaluation.assessment import assess_monitor, assess_target
from covary_training.evaluation.files import no_rows, within
from covary_training.evaluation.replay import Replay
from covary_training.findings import gravest_first, verdict_code
from covary_training.kernels import finish_compiling
from covary_training.monitoring import fit_monitor, monitor_graph
from covary_training.numerics.blas import single_blas_thread
from covary_training.numerics.series import thinned
from covary_training.progress import reached
from covary_training.run import Trained
from covary_training.soft_sensor import ModelSettings, predict_graph
from covary_training.target_models import TargetModel, fit_target, repaired_inputs

LAB_WINDOW_SECONDS, LAB_WINDOW_ROWS = 2 * 86400, 2048  # the default is the longer of these
SELF_TEST_ROWS, LAG_ERROR_ROWS = 6, 200

Progress = Callable[[str], None]


class NotFitToDeploy(ValueError):
    """The verdict is FAIL, so no bundle was written. `trained` holds the whole run, and `findings` the reasons."""

    def __init__(self, trained: Trained) -> None:
        self.trained, self.findings = trained, trained.findings
        failures = " ".join(finding.text for finding in trained.findings if finding.level == "fail")
        see = f" See {trained.report_file}." if trained.report_file else ""
        super().__init__(f"Not fit to deploy, so no model was written to {trained.folder}. {failures}{see}")


@single_blas_thread()
def train(
    files: str | Path | Sequence[str | Path],
    targets: Sequence[str] = (),
    *,
    output: str | Path,
    time: str | None = None,
    ignore: Sequence[str] = (),
    config: str | Path | Config | None = None,
    model: str | None = None,
    unit_column: str | None = None,
    reading: Mapping[str, Any] | None = None,
    start: str | None = None,
    end: str | None = None,
    report: bool = True,
    force: bool = False,
    hold_out: float = 0.0,
    parent: str | None = None,
    progress: Progress = lambda _: None,
    understood: Progress = lambda _: None,
) -> Trained:
    """Learn a model and write its bundle to `output`. With no target it only validates sensors.

    The other arguments add to `config`. `reading` takes the fields of `covary_tables.ReadOptions`.
    `model` is the kind to serve alone. `unit_column` tells like units apart; if no file has it, each is a unit.
    `start` and `end` are `--from` and `--to`. They belong to these files, so a retrain does not inherit them.
    `understood` is told how the files were read, before anything is learned from them.
    `hold_out` is the share of each unit's last rows to leave unseen. `parent` is the version that this one follows.
    A FAIL verdict raises `NotFitToDeploy` and leaves any model in `output` as it is, unless `force` is given.
    """
    paths = tuple(map(Path, [files] if isinstance(files, str | Path) else files))
    folder = Path(output)
    if folder.is_file():
        raise ValueError(f"{folder} is a file; a bundle is a folder")
    versions.refuse_repository(folder)
    if not 0 <= hold_out < 1:
        raise ValueError(f"hold_out is {hold_out}; it must be a share from 0 to under 1")
    settings = _combined(config, targets, ignore, {**(reading or {}), **({"time": time} if time else {})})
    if model:
        kind = validated(ModelSettings, dict(settings.model) | {"kind": model}, "the request")
        settings = settings.model_copy(update={"model": kind})
    settings = settings.model_copy(update={"unit_column": unit_column or settings.unit_column})
    reached("training", 0)
    progress(f"reading {', '.join(path.name for path in paths)}")
    options: dict[str, Any] = settings.reading
    how, sparse = ReadOptions(**options), list(settings.targets)
    if settings.unit_column:
        column, tables = read_units(paths, settings.unit_column, how, sparse=sparse)
        table, units = stacked(column, _chosen(tables, start, end, how.timezone, hold_out))
    else:
        table, units = _chosen({"": read(paths, how, sparse=sparse)}, start, end, how.timezone, hold_out)[""], Units()
    understood("\n".join(table.summary))
    history = commission(table, settings, units)
    manifest = _described(history)
    rows = measured_rows(manifest, history.table.frame, history.usable)
    learned_from = (provenance.record("training", manifest, rows, history.usable),)
    manifest = manifest.model_copy(update={"learned_from": learned_from, "parent": parent})
    running = rows.values if history.usable.all() else rows.values[history.usable]

    finish_compiling()
    reached("training", 0.1)
    progress(f"learning how {len(history.tags):,} tags move together over {len(running):,} rows")
    segment = segments(history.table.frame, history.usable, history.period, units.starts)
    labs = history.results[history.usable]
    monitor = fit_monitor(history.tags, running, segment, labs, settings.alerting, settings.monitor, progress)
    manifest = manifest.model_copy(update={"tags": monitor.tags, "limits": monitor.limits})
    manifest = manifest.model_copy(update={"calculated": _calculated(manifest, settings, running)})
    manifest = manifest.model_copy(update={"pace_limit": fit_pace_limit(monitor.tags, running, segment)})
    test_rows = running[-SELF_TEST_ROWS:].copy()
    del running
    graphs, inputs = {"monitor": monitor_graph(monitor.nlfa)}, None
    target_models, findings = list[TargetModel](), list(history.findings)
    reached("training", 0.4 if history.rules else 0.8)
    engine = Engine(manifest, monitor.learned)
    replay = Replay(engine, history)
    if not history.rules:
        deque(replay.run(rows), maxlen=0)
    else:
        inputs, results = repaired_inputs(engine, history, replay.run(rows))
        paired = inputs.history_rows[inputs.steps == 1]
        paired = paired[thinned(len(paired), LAG_ERROR_ROWS)]
        pairs = rows.values[paired - 1], rows.values[paired]
        del rows
        for t in range(len(history.rules)):
            target_models.append(fit_target(engine, history, t, inputs, results, progress))
            findings += assess_target(history, inputs, target_models[-1])
            reached("training", 0.4 + 0.5 * (t + 1) / len(history.rules))
        features, graphs["predict"] = predict_graph([fitted.sensor for fitted in target_models])
        manifest = manifest.model_copy(update={"features": features, "targets": tuple(e.target for e in target_models)})
        errors = lag_errors.measure(Schema(manifest), GraphSession(graphs["predict"]), *pairs)
        errors = errors.model_copy(update={"far_moves": inputs.changes(errors.moves, lags.depth(features) - 1)})
        manifest = manifest.model_copy(update={"lag_errors": errors})
    findings = gravest_first([*findings, *assess_monitor(manifest, monitor)])

    verdict = verdict_code(findings)
    manifest = manifest.model_copy(update={"verdict": verdict, "forced": force and verdict == "fail"})
    draft, refused = storage.Bundle(manifest, monitor.learned, graphs), verdict == "fail" and not force
    with nullcontext() if refused else versions.overwriting(folder, "covary train"):
        if refused:
            written, report_file, config_file = Model(draft), _failed_file(folder, REPORT), _failed_file(folder, CONFIG)
            report_file.parent.mkdir(parents=True, exist_ok=True)
        else:
            progress(f"writing {folder}")
            _failed_file(folder, REPORT).unlink(missing_ok=True)  # it would be taken for this model's
            written, report_file, config_file = publish(draft, test_rows, folder), folder / REPORT, folder / CONFIG
        report_file.unlink(missing_ok=True)  # it describes an earlier run
        trained = Trained(
            model=written,
            folder=folder,
            files=paths,
            start=start,
            end=end,
            history=history,
            monitor=monitor,
            replay=replay,
            inputs=inputs,
            target_models=tuple(target_models),
            findings=tuple(findings),
            config_file=write_proposed(history, findings, config_file),
            report_file=report_file if report else None,
        )
        if report:
            from covary_training.report.training import write_training_report  # matplotlib takes half a second to load

            write_training_report(trained, report_file)
    reached("training", 1)
    if refused:
        raise NotFitToDeploy(trained)
    return trained


def _failed_file(folder: Path, name: str) -> Path:
    """Apart from the files of a model in the folder. No folder is made, since a server would take it for a model."""
    return folder / f"failed-{name}" if folder.is_dir() else folder.with_name(f"{folder.name}.failed-{name}")


def publish(draft: storage.Bundle, rows: Floats, folder: Path) -> Model:
    """Add a self-test on the last of `rows`, write the bundle, and open it as any user would."""
    manifest = Manifest.model_validate_json(draft.manifest.model_dump_json())
    tested = manifest.model_copy(
        update={"self_test": Model(replace(draft, manifest=manifest)).self_test(rows[-SELF_TEST_ROWS:])}
    )
    storage.write(replace(draft, manifest=tested), folder)
    return load(folder)


def measured_rows(manifest: Manifest, frame: pd.DataFrame, usable: Bools) -> Rows:
    """With NaN for what the engine would refuse as a code or as beyond the instrument, and on rows not `usable`."""
    rows = to_rows(Schema(manifest), frame)
    rows.values[~usable] = np.nan
    for tag, column in zip(manifest.tags, rows.values.T, strict=True):
        low = -np.inf if tag.instrument_low is None else tag.instrument_low
        high = np.inf if tag.instrument_high is None else tag.instrument_high
        column[np.isin(column, tag.sentinels) | (column < low) | (column > high)] = np.nan
        column[np.abs(column) < SMALLEST] = 0.0  # as a filter leaves a flow that has stopped
        if np.isnan(column).all():
            raise ValueError(f"tag {tag.name!r} has no value that is within its range and not a sentinel code")
    return rows


def earlier_rows(frame: pd.DataFrame, hold_out: float) -> pd.DataFrame:
    return frame.iloc[: math.ceil((1 - hold_out) * len(frame))]


def _chosen(
    tables: Mapping[str, Table], start: str | None, end: str | None, timezone: str | None, hold_out: float
) -> dict[str, Table]:
    """The rows to learn from, for each unit that has any."""
    frames = {name: earlier_rows(within(each.frame, start, end, timezone), hold_out) for name, each in tables.items()}
    if not (chosen := {name: replace(tables[name], frame=frame) for name, frame in frames.items() if len(frame)}):
        raise no_rows(start, end)
    return chosen


def _combined(
    config: str | Path | Config | None, targets: Sequence[str], ignore: Sequence[str], reading: dict[str, Any]
) -> Config:
    base = config if isinstance(config, Config) else load_config(Path(config)) if config else Config()
    named = {folded(name) for name in base.targets}
    added = {
        name: TargetConfig()
        for name in ([targets] if isinstance(targets, str) else targets)
        if folded(name) not in named
    }
    overridden = {folded(name) for name in (*added, *ignore)}
    tags = {name: tag for name, tag in base.tags.items() if folded(name) not in overridden}
    tags |= {name: TagConfig(role="ignored") for name in ignore}
    reading = {key: list(value) if isinstance(value, tuple) else value for key, value in reading.items()}
    merged = {"targets": base.targets | added, "tags": tags, "reading": base.reading | reading}
    return validated(Config, dict(base) | merged, "the request")


def _described(history: PlantHistory) -> Manifest:
    """All of the manifest that is known before any fit."""
    config, frame = history.config, history.table.frame
    window = config.lab_window or max(LAB_WINDOW_ROWS, math.ceil(LAB_WINDOW_SECONDS / (history.period or math.inf)))
    if isinstance(window, str):
        if history.period is None:
            raise ValueError("rows have no fixed period here, so give lab_window as a number of rows")
        window = math.ceil(span_seconds(window) / history.period)
    times = seconds(frame.index)[history.usable] if isinstance(frame.index, pd.DatetimeIndex) else None
    return Manifest(
        tags=history.tags,
        unused={name: p.role for name, p in history.proposals.items() if p.role == "lab" or p.role == "ignored"}
        | ({history.units.column: "ignored"} if history.units.column else {}),
        running=config.running,
        time_column=history.table.time_column,
        unit_column=history.units.column,
        period=history.period,
        trained_on=None if times is None else (times.min(), times.max()),
        lab_window=window,
        alerting=config.alerting,
        limits=Limits(),
        reading=config.reading,
        settings=config.model_dump(mode="json", exclude_defaults=True),
        fingerprint=storage.checksum(pd.util.hash_pandas_object(frame).to_numpy().tobytes()),
    )


def _calculated(manifest: Manifest, config: Config, values: Floats) -> tuple[Calculated, ...]:
    schema, found = Schema(manifest), []
    for name, formula in config.calculated.items():
        column = schema.formula(formula)(values)
        if np.isnan(column).all():
            raise ValueError(f"calculated tag {name!r} has no finite value on any row")
        found.append(Calculated(name=name, formula=formula, typical=float(np.nanmedian(column))))
    return tuple(found)
