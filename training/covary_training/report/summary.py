"""The few lines that end a training run."""

from collections.abc import Iterator

from covary.names import listing
from covary_training.findings import printed, verdict
from covary_training.run import Trained


def summary(trained: Trained) -> str:
    lines = "\n".join(_lines(trained))
    return "".join(char if char.isprintable() or char == "\n" else "?" for char in lines)  # names come from files


def _lines(trained: Trained) -> Iterator[str]:
    manifest, history = trained.model.manifest, trained.history
    yield from (f"Reading: {note}" for note in history.table.account)
    yield f"Learned from {history.usable.sum():,} of {len(history.usable):,} rows."
    for fitted in trained.target_models:
        target, sensor = fitted.target, fitted.sensor
        unit = f" {target.engineering_unit}" if target.engineering_unit else ""
        yield ""
        linear = f"{fitted.linear_error:.4g} for a linear model"
        yield f"{target.name}: held-out error {fitted.held_out_error:.4g}{unit}, against {linear}"
        for member in target.members:
            without = "" if member.error_without is None else f"  without it {member.error_without:.4g}"
            yield f"  {member.name:<12} error {member.error:<10.4g} weight {member.weight:.2f}{without}"
        yield f"  expect an error of {target.error:.4g}{unit} on later rows"
        used = sorted({feature.tag for feature in sensor.features}, key=lambda tag: -sensor.sensitivity.get(tag, 0.0))
        reach = max(feature.lag + feature.window - 1 for feature in sensor.features) if used else 0
        yield f"  uses {len(used)} tags, {f'up to {reach} rows back' if reach else 'no lags'}: {listing(used)}"
    factors, nodes = trained.monitor.learned.decoder.hidden.shape
    redundant = sorted((tag for tag in manifest.tags if tag.redundant), key=lambda tag: tag.rebuild_error)
    yield ""
    yield f"Monitor: NLFA with {factors} factors and {nodes or 'no'} sigmoidal nodes."
    if redundant:
        best, worst = redundant[0].rebuild_error, redundant[-1].rebuild_error
        yield f"  {len(redundant)} tags can be rebuilt, to within {best:.2g} to {worst:.2g} standard deviations"
    needed = [tag.live_name or tag.name for tag in manifest.tags]
    yield f"  {len(needed)} tags are needed online: {listing(needed, 30)}"
    yield ""
    yield f"Verdict: {verdict(trained.findings)}"
    yield from printed(trained.findings)
    yield ""
    if trained.model.version:
        forced = ", written by force" if manifest.forced else ""
        yield f"Bundle: {trained.folder} (version {trained.model.version}{forced})"
    yield f"Roles and settings: {trained.config_file}"
    if trained.report_file:
        yield f"Report: {trained.report_file}"
