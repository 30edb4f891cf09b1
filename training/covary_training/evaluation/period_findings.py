"""The verdict on a scored period: did the model do what its training promised?

A CHECK costs an engineer's time, so it needs more than chance would give a healthy plant in a period of that length.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from covary.bundle.manifest import Manifest, Tag
from covary.events import Event
from covary.names import listing
from covary.rows import Reason
from covary.text import ALERT_NAMES
from covary_training.evaluation.alert_log import AlertLog, Told
from covary_training.evaluation.outcomes import TargetOutcome, Use
from covary_training.evaluation.suspect_log import Suspect
from covary_training.evaluation.tag_trust import critical_tags, is_checked
from covary_training.evaluation.wording import counted, failing, number, percent, reading, signed, span
from covary_training.findings import Finding, Level, gravest_first

LEAST_RESULTS = 10
WORSE, FAILING = 1.3, 2.0  # error over the expected error, in a long period
CHANCE, CHANCE_DEVIATIONS = 0.01, 3.0
MOST_LUCK = 1.5  # the factor by which few results may excuse an error
LEAST_COVERAGE = 0.8
FEW_FLAGGED = 0.1  # of the results
ALERT_SLACK = 3.0  # times the false-alert rate, and times the length of one false alert
GRAVE = 25.0  # see `alert_log.gravity`: twice the limit for 25 rows, or ten times for three
SHORT_ROWS = 1000  # the period for which that holds
MOST_UNTIMELY = 0.1
MOST_NAMED = 5


@dataclass(frozen=True)
class PeriodRecord:
    log: AlertLog
    suspects: Sequence[Suspect]
    outcomes: Sequence[TargetOutcome]
    absent: Sequence[str]  # tags with no value on any running row
    fed_back: bool  # whether lab results were fed back
    drift: float  # at the last row
    accepted: int  # how often something was taken as the new normal

    @property
    def manifest(self) -> Manifest:
        return self.log.model.manifest

    @property
    def chance_rows(self) -> float:
        """A length that few false alerts reach. One lasts about as long as the running means remember."""
        return ALERT_SLACK * (self.manifest.alerting.off_delay + 1 / (1 - self.manifest.limits.memory))

    def beyond_chance(self, rows: int, longest: int, gravity: float) -> bool:
        """Of alerts or faults with so many rows in all, given the longest and the gravest of them."""
        running = self.log.running
        usual = ALERT_SLACK * self.manifest.alerting.false_alert_rate * running
        often = rows > min(usual + self.chance_rows, running / 2)
        record = 1 + np.log10(max(running / SHORT_ROWS, 1))  # the worst of many false alerts grows with the log
        return bool(often or gravity > record * GRAVE or longest > record * 2 * self.chance_rows)

    def span(self, rows: int) -> str:
        return span(rows, self.manifest.period if self.log.timed else None)


def period_verdict(findings: Sequence[Finding]) -> str:
    levels = {finding.level for finding in findings}
    if failures := {finding.kind for finding in findings if finding.level == "fail"}:
        if failures <= {"process_upset", "extrapolation"}:  # the model's checks did their job
            return "For most of this period the plant did not read as it did in training."
        return "The model did not hold over this period."
    if "check" not in levels:
        return "The model held over this period."
    if any(finding.kind == "unverified" for finding in findings):
        return "The model’s accuracy could not be checked over this period."
    return "This period has points to check."


def period_findings(seen: PeriodRecord) -> list[Finding]:
    """The gravest first; within a level, instruments come before what they may have caused."""
    told = seen.log.episodes(None)
    findings = [*_availability(seen), *_suspects(seen, told), *_alerts(seen, told)]
    findings += _by_chance(seen, told, findings)
    for outcome in seen.outcomes:
        findings += [*_accuracy(seen, outcome), *_left_out(seen, outcome)]
    return gravest_first([*findings, *_ageing(seen)])


def _inspect_first(tags: Iterable[Tag]) -> str:
    """A model that is trained again on a sensor that reads wrong learns its error."""
    names = dict.fromkeys(tag.name for tag in tags if not is_checked(tag) and tag.related and tag.role != "setpoint")
    return f" First inspect {listing(names, MOST_NAMED)}, which the other tags cannot check." if names else ""


def _involved(seen: PeriodRecord, events: Iterable[Event]) -> list[Tag]:
    names = dict.fromkeys(involved.tag for event in events for involved in event.tags[:2])
    return [seen.manifest.tags[seen.log.model.schema.position(name)] for name in names]


def _accuracy(seen: PeriodRecord, outcome: TargetOutcome) -> Iterator[Finding]:
    name, pairs, trusted, expected = outcome.target.name, outcome.pairs, outcome.trusted, outcome.target.error
    if len(pairs) < LEAST_RESULTS:
        text = f"The estimate of {name} could be compared with {counted(len(pairs), 'lab result')}, "
        yield Finding("check", "unverified", text + f"and judging it takes {LEAST_RESULTS}.", (name,))
        return
    if pairs.error > WORSE * expected:
        from scipy.special import chdtri  # as slow to import as a small file is to score

        luck = min(float(np.sqrt(chdtri(outcome.independent, CHANCE) / outcome.independent)), MOST_LUCK)
        text = f"The error of {name} is {number(pairs.error)}, against {number(expected)} in training."
        level: Level = "fail" if pairs.error > FAILING * luck * expected else "check"
        inspect = _inspect_first(critical_tags(seen.manifest.tags, outcome.target))
        if pairs.error <= WORSE * luck * expected:
            level, text = "note", text + " So few results can differ that much by chance."
        elif len(trusted) >= LEAST_RESULTS and trusted.error <= WORSE * expected:
            # The model said when not to trust it, and was right.
            level = "note" if len(trusted) >= (1 - FEW_FLAGGED) * len(pairs) else "check"
            text += f" The excess lies on flagged rows: where the status was good, it is {number(trusted.error)}."
        elif pairs.offset**2 > 0.5 * pairs.error**2:
            text += f" Most of it is a steady offset of {signed(pairs.offset)}.{inspect}"
            text += "" if seen.fed_back else " Lab feedback can remove an offset that is real (try --lab-delay)."
        else:
            text += f"{inspect} If the sensors are sound and the plant has changed, train again on recent data."
        yield Finding(level, "error", text, (name,))
    if pairs.coverage < min(LEAST_COVERAGE, 0.9 - CHANCE_DEVIATIONS * np.sqrt(0.9 * 0.1 / outcome.independent)):
        text = f"Only {percent(pairs.coverage)} of the lab results for {name} fell inside its 90% interval."
        yield Finding("check", "coverage", text, (name,))


def _left_out(seen: PeriodRecord, outcome: TargetOutcome) -> Iterator[Finding]:
    target = outcome.target
    if slips := outcome.left_out(Use.IMPLAUSIBLE):
        named = (
            f"{lab:.15g} at {seen.log.when(place)} (estimated {number(estimate, 10 * target.error)})"
            for place, lab, estimate in zip(slips.places, slips.lab, slips.estimate, strict=True)
        )
        text = f"Left out as implausible, {counted(len(slips), 'lab result')} for {target.name}: {listing(named)}. "
        text += "Check the units, and any code for no result." if outcome.often_implausible else "Check the entry."
        text += " No later result shows whether the last is a slip or a real change." * outcome.ends_in_doubt
        yield Finding(
            "check" if outcome.ends_in_doubt or outcome.often_implausible else "note",
            "implausible",
            text,
            (target.name,),
        )
    if early := outcome.left_out(Use.WARMING_UP):
        text = f"Left out because the estimate was warming up, {counted(len(early), 'lab result')} for {target.name}. "
        yield Finding("note", "warming_up", text + f"The error there is {number(early.error)}.", (target.name,))
    if unmatched := outcome.left_out(Use.NO_ESTIMATE):
        text = f"Left out because the row had no estimate, {counted(len(unmatched), 'lab result')} for {target.name}."
        yield Finding("note", "no_estimate", text, (target.name,))


def _availability(seen: PeriodRecord) -> Iterator[Finding]:
    log = seen.log
    if not log.running:
        yield Finding("check", "unverified", "The unit was not running on any row, so nothing was judged.")
        return
    if stopped := log.rows - log.running:
        yield Finding("note", "not_running", f"The unit was not running on {percent(stopped / log.rows)} of the rows.")
    for reason, what in (
        (Reason.TOO_FEW_TAGS, "too few tags could be trusted to give any answer"),
        (Reason.DEAD_FEED, "the feed was dead: it repeated itself, or read 0"),
    ):
        if rows := log.reasons[reason]:
            share = min(rows / log.running, 1.0)
            level: Level = "fail" if share > 0.5 else "check" if share > 0.01 else "note"
            yield Finding(level, str(reason.name).lower(), f"On {counted(rows, 'row')} ({percent(share)}) {what}.")
    if seen.absent:
        text = f"The file has no value at all for {listing(seen.absent)}. Check the names and the export."
        yield Finding("check", "absent", text, tuple(seen.absent))
    untimely = sum(log.reasons[reason] for reason in (Reason.GAP, Reason.REPEATED, Reason.OUT_OF_ORDER)) / log.rows
    if untimely > MOST_UNTIMELY:
        text = f"{percent(untimely)} of the rows follow a gap, or repeat or go back in time. "
        yield Finding("check", "untimely", text + f"The model expects a row every {span(1, seen.manifest.period)}.")
    if clamped := log.reasons[Reason.BIAS_AT_LIMIT]:
        text = f"The lab bias was at its limit on {counted(clamped, 'row')}."
        text += _inspect_first(tag for each in seen.manifest.targets for tag in critical_tags(seen.manifest.tags, each))
        yield Finding("check", "bias_at_limit", text + " Check the lab method before you train again.")


def _suspects(seen: PeriodRecord, told: Sequence[Told]) -> Iterator[Finding]:
    grave = (
        worst for e, _, worst in told if worst.cause == "sensor_fault" and seen.beyond_chance(0, e.rows, e.gravity)
    )
    blamed = {event.tags[0].tag for event in grave}
    faulty = [
        s
        for s in seen.suspects
        if s.tag.name not in seen.absent
        and (s.tag.name in blamed or seen.beyond_chance(s.rows, 0, s.faults[0].gravity))
    ]
    for s in faulty[:MOST_NAMED]:
        fault = s.faults[0]
        text = f"{s.tag.name} {failing(fault.worst.cause)}"
        text += f" of {signed(fault.mean_error, s.tag.scale)} {s.tag.engineering_unit}".rstrip() * (
            fault.worst.cause == "offset"
        )
        text += f" from {seen.log.when(fault.start)}, and was suspect for {seen.span(fault.rows)}"
        text += ", up to the last row." if fault.standing else "."
        if fault.reading.measured is not None:
            text += f" At its worst it {reading(s.tag, fault.reading)}."
        if s.times > 1:
            text += f" It was named {counted(s.times, 'time')}, on {counted(s.rows, 'row')} in all"
            text += ", and still at the last row." if s.standing and not fault.standing else "."
        if not is_checked(s.tag) and fault.reading.measured is not None and "inconsistent" in fault.reading.causes:
            text += " It is used as it reads, so inspect it before you trust the estimates or train again."
        yield Finding("check", "suspect", text, (s.tag.name,))
    if others := [s.tag.name for s in faulty[MOST_NAMED:]]:
        yield Finding("check", "suspect", f"Also suspect: {listing(others)}.", tuple(others))


def _alerts(seen: PeriodRecord, told: Sequence[Told]) -> Iterator[Finding]:
    log = seen.log
    kinds = (
        ("process_upset", 0, log.unexplained, "The sensors disagreed, with none of them to blame,"),
        ("extrapolation", 1, int(log.alerting[1]), "The plant was outside the training range"),
    )
    for name, kind, rows, what in kinds:
        own = [each for each in told if each.episode.kind == kind and each.worst.cause != "sensor_fault"]
        longest = max((each.episode.rows for each in own), default=0)
        if rows and seen.beyond_chance(rows, longest, own[0].episode.gravity if own else 0.0):
            share = rows / log.running
            text = f"{what} on {counted(rows, 'row')} ({percent(share)})"
            if own:
                episode, _, worst = own[0]
                leading = listing(tag.name for tag in _involved(seen, [worst]))
                text += f", at worst from {log.when(episode.start)} for {seen.span(episode.rows)}"
                text += f", led by {leading}" * bool(leading)
            text += f".{_inspect_first(_involved(seen, (each.worst for each in own[:MOST_NAMED])))}"
            text += " If the readings are right and that operation is normal, train again with it included."
            yield Finding("fail" if share > 0.5 else "check", name, text)


def _by_chance(seen: PeriodRecord, told: Sequence[Told], found: Sequence[Finding]) -> list[Finding]:
    """What is left to say of the alerts, once `found` has been said."""
    kinds, findings = {finding.kind for finding in found}, []
    said = bool(kinds & {"suspect", "process_upset"}), "extrapolation" in kinds
    for episode, raised, _ in told:
        if episode.standing:
            text = (
                f"The alert of {seen.log.when(episode.start)} ({ALERT_NAMES[raised.kind]}) is still on at the last row."
            )
            findings.append(Finding("check" if said[episode.kind] else "note", "standing", text))
    if seen.log.raised.any() and not any(said):
        text = "The alerts were as brief and as weak as chance gives a healthy plant in a period of this length."
        findings.append(Finding("note", "chance_alerts", text))
    return findings


def _ageing(seen: PeriodRecord) -> Iterator[Finding]:
    if seen.drift > 1:
        text = f"The plant has moved from its training: drift ends at {number(seen.drift)}, and 1 is the limit."
        yield Finding("check", "drift", text + " If the sensors are sound, train again on recent data.")
    if seen.accepted:
        text = f"What had stood for long was accepted as the new normal {counted(seen.accepted, 'time')}."
        yield Finding("note", "accepted", text)
    if seen.log.timed and seen.manifest.trained_on:
        (first, last), places = seen.manifest.trained_on, seen.log.series.trace(0)
        if ((places.low <= last) & (places.high >= first)).any():
            text = f"This period overlaps that of training, {seen.log.when(first)} to {seen.log.when(last)}. "
            yield Finding("note", "overlap", text + "Rows that the model learned from flatter it.")
