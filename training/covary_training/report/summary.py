"""How a training run ends: the verdict and the next step first, in words or as data."""

import shlex
from collections.abc import Iterator
from typing import Any

from covary.names import listing
from covary.text import printable, table
from covary_training.findings import printed, verdict, verdict_code
from covary_training.run import Trained
from covary_training.target_models import TargetModel


def summary(trained: Trained, verbose: bool = False) -> Iterator[str]:
    return map(printable, _lines(trained, verbose))


def facts(trained: Trained) -> dict[str, Any]:
    manifest, history = trained.model.manifest, trained.history
    return {
        "verdict": verdict_code(trained.findings),
        "findings": trained.findings,
        "version": trained.model.version or None,
        "bundle": trained.folder if trained.model.version else None,
        "report": trained.report_file,
        "config": trained.config_file,
        "rows": len(history.usable),
        "rows_learned": history.usable.sum(),
        "reading": list(map(str, history.table.account)),
        "tags": _needed(trained),
        "rebuildable_tags": [tag.live_name or tag.name for tag in manifest.tags if tag.redundant],
        "targets": {
            fitted.target.name: {
                "expected_error": fitted.target.error,
                "held_out_error": fitted.held_out_error,
                "linear_error": fitted.linear_error,
                "tags": _used(fitted),
                "members": fitted.target.members,
            }
            for fitted in trained.target_models
        },
    }


def _lines(trained: Trained, verbose: bool) -> Iterator[str]:
    manifest, history = trained.model.manifest, trained.history
    yield f"Verdict: {verdict(trained.findings)}"
    yield from _next_step(trained)
    if trained.findings:
        yield from ("", *printed(trained.findings))
    yield ""
    yield f"Learned from {history.usable.sum():,} of {len(history.usable):,} rows."
    yield from (f"Reading: {note}" for note in history.table.account)
    for fitted in trained.target_models:
        yield from _target(fitted, verbose)
    rebuilt = sorted(tag.rebuild_error for tag in manifest.tags if tag.redundant)
    yield f"If a sensor fails, {len(rebuilt)} of the {len(manifest.tags)} tags can be rebuilt from the others."
    if verbose:
        factors, nodes = trained.monitor.learned.decoder.hidden.shape
        yield f"  The monitor is an NLFA with {factors} factors and {nodes or 'no'} sigmoidal nodes."
        if rebuilt:
            yield f"  It rebuilds them to within {rebuilt[0]:.2g} to {rebuilt[-1]:.2g} standard deviations."
    yield f"Tags needed online: {listing(_needed(trained), 30)}"
    yield ""
    if trained.model.version:
        forced = ", written by force" if manifest.forced else ""
        yield f"Bundle: {trained.folder} (version {trained.model.version}{forced})"
    yield f"Roles and settings: {trained.config_file}"
    if trained.report_file:
        yield f"Report: {trained.report_file}"


def _next_step(trained: Trained) -> Iterator[str]:
    code, folder = verdict_code(trained.findings), trained.folder
    if code != "pass":
        yield f"Next: settle the points marked {code.upper()}, in the data or the config file, and train again:"
        period = ["--from", trained.start] * bool(trained.start) + ["--to", trained.end] * bool(trained.end)
        words = ["covary", "train", *trained.files, *period, "--config", trained.config_file, "-o", folder]
        yield f"  {shlex.join(map(str, words))}"
    if code != "fail":
        yield f"{'Next:' if code == 'pass' else 'Or'} try it on later rows:"
        yield f"  {shlex.join(['covary', 'report', str(folder), 'LATER.csv', '-o', 'later.html'])}"


def _target(fitted: TargetModel, verbose: bool) -> Iterator[str]:
    target, used = fitted.target, _used(fitted)
    unit = f" {target.engineering_unit}".rstrip()
    yield f"{target.name}: expect an error of {target.error:.4g}{unit} on later rows."
    yield f"  In validation it was {fitted.held_out_error:.4g}, against {fitted.linear_error:.4g} for a linear model."
    reach = max((feature.lag + feature.window - 1 for feature in fitted.sensor.features), default=0)
    yield f"  It uses {len(used)} tags, {f'up to {reach} rows back' if reach else 'with no lags'}: {listing(used)}"
    if verbose and target.members:
        rows = (
            (m.name, f"{m.error:.4g}", f"{m.weight:.2f}", "" if m.error_without is None else f"{m.error_without:.4g}")
            for m in target.members
        )
        yield from (f"  {line}" for line in table(("member", "error", "weight", "blend without it"), rows))


def _used(fitted: TargetModel) -> list[str]:
    """The tags that move the estimate most come first."""
    tags = dict.fromkeys(feature.tag for feature in fitted.sensor.features)
    return sorted(tags, key=lambda tag: -fitted.sensor.sensitivity.get(tag, 0.0))


def _needed(trained: Trained) -> list[str]:
    return [tag.live_name or tag.name for tag in trained.model.manifest.tags]
