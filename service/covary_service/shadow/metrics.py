"""A shadow's own metrics. No alert rule reads them, and a server without a shadow has none."""

from collections.abc import Iterator

from prometheus_client.core import Metric
from prometheus_client.registry import Collector

from covary.evidence import COUNTED, accuracy
from covary_service.observability.catalogue import SHADOW, family
from covary_service.shadow.run import ShadowRun
from covary_service.shadow.runs import Shadows

_ROLES = ("live", "candidate")


class ShadowMetrics(Collector):
    def __init__(self, shadows: Shadows) -> None:
        self._shadows = shadows

    def collect(self) -> Iterator[Metric]:
        if not self._shadows.by_model:
            return
        families = {name.removeprefix("shadow_"): family(name) for name in SHADOW}
        for model, shadow in self._shadows.by_model.items():
            families["failed"].add_metric([model], bool(shadow.error))
            for name, labels, value in _samples(shadow.run) if shadow.run else ():
                families[name].add_metric([model, *labels], value)
        yield from families.values()


def _samples(run: ShadowRun) -> Iterator[tuple[str, tuple[str, ...], float]]:
    summary = run.summary
    evidence = summary.evidence
    yield "info", (run.candidate.version, run.live.version), 1
    yield "rows_total", (), evidence.rows
    for reason, rows in {**run.skipped, "learned": evidence.learned_rows}.items():
        yield "skipped_rows_total", (reason,), rows
    for role, counts in zip(_ROLES, evidence.counts.tolist(), strict=True):
        yield from (("outcome_rows_total", (role, kind), rows) for kind, rows in zip(COUNTED, counts, strict=True))
    for unit, estimates in summary.latest.items():
        yield from (("prediction", (unit, target), value) for target, value in estimates.items())
    for target, pairs in evidence.pairs.items():
        yield "lab_results", (target,), len(pairs)
        for role, error, inside in zip(_ROLES, *accuracy(pairs), strict=True) if len(pairs) else ():
            yield "lab_error", (target, role), error
            yield "lab_coverage", (target, role), inside
