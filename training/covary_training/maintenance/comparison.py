"""Whether a candidate is fit, and no worse than the live model: the figures side by side, and what follows from them.

A `fail` finding says that it is unfit or worse, and a `check` that something could not be compared. Either bars it.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import astuple, dataclass, field, replace

import numpy as np

from covary.arrays import Floats
from covary.bundle.manifest import Tag
from covary.evidence import COUNTED, Evidence, accuracy
from covary.model import Model
from covary.names import listing
from covary.text import ALERT_NAMES
from covary_training.evaluation.assessment import LEAST_SAMPLES
from covary_training.findings import Finding, gravest_first, verdict_code
from covary_training.maintenance.sensitivity import Sensitivity, smallest_faults

LEAST_ROWS = 100
# How far a candidate may fall behind and still be no worse. Two fits to one plant differ by about so much.
ERROR_MARGIN, FAULT_MARGIN, TIME_MARGIN = 0.05, 0.3, 0.1  # shares of the live model's figure
COVERAGE_POINTS, TIME_POINTS = 0.05, 0.01
NOMINAL_COVERAGE = 0.9
GROSS = 20.0  # median misses. One mistyped lab value would otherwise make any two errors alike
TRUSTED = "newly_trusted"

_NAMES = {
    "good": "good rows",
    "uncertain": "uncertain rows",
    "bad": "bad rows",
    "collinearity": "alert: " + ALERT_NAMES["collinearity"],
    "extrapolation": "alert: " + ALERT_NAMES["extrapolation"],
    "alert": "time in alert",
    "suspect": "time with a suspect",
    "doubt": "time in other doubt",
}
_JUDGED = {
    "bad": "gives no answer",
    "alert": "is in alert",
    "suspect": "suspects a sensor",
    "doubt": "doubts the feed, the pace of the rows or its lab bias",
}
_RECOMMENDATIONS = {
    "pass": "Promote the candidate: it is fit, and no worse than the live model.",
    "check": "Keep the live model: the comparison could not show that the candidate is no worse.",
    "fail": "Keep the live model: the candidate is unfit, or worse.",
}


@dataclass(frozen=True)
class Figure:
    name: str
    live: str
    candidate: str
    worse: bool = False


@dataclass
class Comparison:
    """On one set of rows."""

    title: str
    figures: list[Figure] = field(default_factory=list)
    faults: list[Figure] = field(default_factory=list)  # by tag
    findings: list[Finding] = field(default_factory=list)

    def lines(self) -> Iterator[str]:
        table = [Figure("", "live", "candidate"), *self.figures]
        if self.faults:
            table += [Figure("smallest detectable fault", "", "")]
            table += [replace(figure, name=f"  {listing([figure.name])}") for figure in self.faults]
        name, live, candidate = (max(len(astuple(figure)[k]) for figure in table) for k in range(3))
        yield f"{self.title}:"
        for f in table if self.figures else ():
            yield f"  {f.name:{name}}  {f.live:>{live}}  {f.candidate:>{candidate}}{'  worse' * f.worse}".rstrip()


@dataclass(frozen=True)
class Review:
    live: Model | None  # None if there is none, or it does not load
    candidate: Model
    comparisons: Sequence[Comparison]
    remarks: Sequence[Finding]  # what holds whatever the rows

    @property
    def findings(self) -> list[Finding]:
        return gravest_first(dict.fromkeys([*self.remarks, *(f for each in self.comparisons for f in each.findings)]))

    @property
    def passed(self) -> bool:
        return verdict_code(self.findings) == "pass"

    @property
    def recommendation(self) -> str:
        if self.passed and not self.live:
            return "Promote the candidate: it is fit, and there is no live model to compare it with."
        return _RECOMMENDATIONS[verdict_code(self.findings)]

    def reasons(self) -> Iterator[str]:
        return (f"{finding.level.upper():5}  {finding.text}" for finding in self.findings)

    def lines(self) -> list[str]:
        versions = f"Live version {self.live.version}, candidate" if self.live else "Candidate"
        tables = (line for comparison in self.comparisons for line in comparison.lines())
        return [f"{versions} version {self.candidate.version}.", *tables, *self.reasons(), self.recommendation]

    def facts(self) -> dict[str, object]:
        """What `lines` says, for a program."""
        return {
            "live": self.live.version if self.live else None,
            "candidate": self.candidate.version,
            "promote": self.passed,
            "findings": self.findings,
            "comparisons": self.comparisons,
        }


def compared(live: Model, candidate: Model, evidence: Evidence, title: str) -> Comparison:
    comparison = Comparison(title)
    judged = evidence.rows - int(evidence.counts[:, COUNTED.index("bad")].min())
    if judged < LEAST_ROWS:
        text = f"There are {judged:,} running rows that neither model has learned; a comparison needs {LEAST_ROWS}."
        comparison.findings.append(Finding("check", "too_few_rows", text))
        return comparison
    _times(comparison, evidence, judged)
    for target in (name for name in live.schema.targets if name in candidate.schema.targets):
        _estimates(comparison, target, evidence.pairs.get(target, np.empty((0, 7))))
    _faults(comparison, live, candidate, evidence)
    return comparison


def fitness(candidate: Model) -> Iterator[Finding]:
    match candidate.manifest.verdict:
        case "fail":
            yield Finding("fail", "unfit", "The candidate failed in training, and was written by force.")
        case "check":
            yield Finding("note", "open_points", "The candidate's training report has points marked CHECK.")
        case None:
            yield Finding("note", "no_verdict", "The candidate does not record its training verdict.")


def differences(live: Model, candidate: Model) -> Iterator[Finding]:
    """What callers would notice. Where only one model has a tag or a target, there is nothing to compare."""
    old, new = ([tag.live_name or tag.name for tag in model.manifest.tags] for model in (live, candidate))
    dropped, was, now = [name for name in old if name not in new], live.schema.targets, candidate.schema.targets
    for names, text in (
        ([name for name in new if name not in old], "needs tags that the live model does not take"),
        ([name for name in dropped if not candidate.schema.knows(name)], "would refuse calls that name"),
        ([name for name in dropped if candidate.schema.knows(name)], "no longer checks"),
        ([name for name in was if name not in now], "does not estimate"),
        ([name for name in now if name not in was], "has targets that the live model lacks"),
    ):
        if names:
            yield Finding("check", "different", f"The candidate {text}: {listing(names)}.", tuple(names))
    if old != new and sorted(old) == sorted(new):
        text = "The tags come in another order, which matters to callers that send one unnamed tensor."
        yield Finding("check", "different", text)
    periods = live.manifest.period, candidate.manifest.period
    if periods[0] and periods[1] and not math.isclose(periods[0], periods[1], rel_tol=0.01):
        text = f"The candidate expects a row every {periods[1]:g} s, and the live model every {periods[0]:g} s."
        yield Finding("check", "different", text)


def _times(comparison: Comparison, evidence: Evidence, judged: int) -> None:
    for kind, (old, new) in zip(COUNTED, evidence.counts.T.tolist(), strict=True):
        worse = kind in _JUDGED and new > old + TIME_MARGIN * min(old, judged) + TIME_POINTS * judged
        figure = Figure(_NAMES[kind], f"{old / evidence.rows:.1%}", f"{new / evidence.rows:.1%}", worse)
        comparison.figures.append(figure)
        if worse:
            text = f"The candidate {_JUDGED[kind]} on {figure.candidate} of the rows, against {figure.live}."
            comparison.findings.append(Finding("fail", kind, text))


def _estimates(comparison: Comparison, target: str, pairs: Floats) -> None:
    if len(pairs) < LEAST_SAMPLES:
        text = f"{target} has {len(pairs)} lab results on these rows; comparing its error needs {LEAST_SAMPLES}."
        comparison.findings.append(Finding("check", "too_few_results", text, (target,)))
        return
    misses = np.abs(pairs[:, 1::3] - pairs[:, :1])
    if (gross := misses.min(axis=1) > GROSS * np.median(misses, axis=0).max()).any():
        text = f"Lab results of {target} that are far from both estimates, and so left out: {gross.sum():,}."
        comparison.findings.append(Finding("note", "outliers", text, (target,)))
    pairs = pairs[~gross]
    errors, inside = accuracy(pairs)

    def figure(name: str, form: str, both: Floats, worse: bool = False) -> Figure:
        comparison.figures.append(Figure(f"{target} {name}", format(both[0], form), format(both[1], form), bool(worse)))
        return comparison.figures[-1]

    figure("lab results", ",", np.full(2, len(pairs)))
    if (f := figure("error", ".4g", errors, errors[1] > (1 + ERROR_MARGIN) * errors[0])).worse:
        text = f"The candidate's error of {target} is {f.candidate}, against {f.live}."
        comparison.findings.append(Finding("fail", "error", text, (target,)))
    figure("mean offset", "+.3g", np.mean(pairs[:, 1::3] - pairs[:, :1], axis=0))
    least = min(inside[0], NOMINAL_COVERAGE) - COVERAGE_POINTS
    if (f := figure("inside interval", ".0%", inside, inside[1] < least)).worse:
        text = f"The candidate's 90% interval holds {f.candidate} of the results of {target}, against {f.live}."
        comparison.findings.append(Finding("fail", "coverage", text, (target,)))
    figure("interval width", ".4g", np.median(pairs[:, 3::3] - pairs[:, 2::3], axis=0))


def _faults(comparison: Comparison, live: Model, candidate: Model, evidence: Evidence) -> None:
    tags = [t for t in live.manifest.tags if t.related and t.role != "setpoint" and t.name in candidate.schema.tags]
    scales = {tag.name: tag.scale for tag in tags}
    old, new = (
        smallest_faults(model, [both[k] for both in evidence.stretches], scales)
        for k, model in enumerate((live, candidate))
    )
    for tag in tags:
        j = live.schema.position(tag.name)
        if tag.name not in old or not any(np.isfinite(rows.values[:, j]).any() for rows, _ in evidence.stretches):
            continue
        was, now = old[tag.name], new[tag.name]
        worse = now.size > (1 + FAULT_MARGIN) * was.size
        comparison.faults.append(Figure(tag.name, _shown(was, tag), _shown(now, tag), worse))
    if trusted := [name for name in old if old[name].suspect and not new[name].suspect]:
        text = f"The live model suspects {listing(trusted)} on most rows, and the candidate takes that for normal. "
        comparison.findings.append(Finding("note", TRUSTED, text + "Make sure that it reads right.", tuple(trusted)))
    if untried := [name for name in scales if name not in {figure.name for figure in comparison.faults}]:
        text = f"These rows have too few values to try a fault on {listing(untried)}."
        comparison.findings.append(Finding("check", "untried", text, tuple(untried)))
    if both := [f.name for f in comparison.faults if old[f.name].suspect and new[f.name].suspect]:
        text = f"Both models suspect {listing(both)} on most of these rows, so a fault cannot be tried there."
        comparison.findings.append(Finding("check", "untried", text, tuple(both)))
    if blunter := [figure for figure in comparison.faults if figure.worse]:
        sizes_text = listing(f"{f.name} ({f.candidate}, against {f.live})" for f in blunter)
        text = f"The candidate needs a larger fault before it notices one on {sizes_text}."
        comparison.findings.append(Finding("fail", "sensitivity", text, tuple(f.name for f in blunter)))


def _shown(found: Sensitivity, tag: Tag) -> str:
    if found.size < math.inf:
        return f"{found.size:.3g} {tag.engineering_unit}".strip()
    return "suspect already" if found.suspect else "none found"
