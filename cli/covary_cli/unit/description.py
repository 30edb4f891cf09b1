"""How a unit stands, and what a new normal changes, as lines for a terminal."""

import math
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Literal

from covary.text import ALERT_NAMES, printable, table
from covary_cli.times import exact, to_the_second

if TYPE_CHECKING:
    from covary_service.v1.covary_pb2 import TagChange, Unit

_SIZED = ("offset", "drift")
_ENDS: tuple[Literal["low", "high"], ...] = ("low", "high")


def described(unit: "Unit") -> Iterator[str]:
    return map(printable, _lines(unit))


def acceptance(changes: Sequence["TagChange"]) -> Iterator[str]:
    for tag in changes:
        parts = [f"its accepted offset changes by {tag.offset:+.4g}"] if tag.offset else []
        if abs(tag.shift) > tag.limit_before / 10:
            parts.append(f"what it should read, given the others, moves by {tag.shift:+.3g}")
        parts += [f"its range's {end} end becomes {getattr(tag, end):.6g}" for end in _ENDS if tag.HasField(end)]
        if not math.isclose(tag.limit_before, tag.limit_after, rel_tol=0.1):
            parts.append(f"the least fault that names it goes from {tag.limit_before:.3g} to {tag.limit_after:.3g}")
        parts += ["it is trusted although it stands still"] * tag.rests
        yield printable(f"{tag.tag}: {'; '.join(parts)}")
    if not changes:
        yield "No tag's offset, range or sensitivity changes noticeably."


def _lines(unit: "Unit") -> Iterator[str]:
    from covary_cli.unit.history import command_words

    yield f"model version {unit.model_version}"
    if unit.HasField("last_row"):
        yield from _present(unit)
    if unit.state_lost:
        yield "state lost: check the bias and overrides, then send a lab result or run `covary unit confirm`"
    for bias in unit.biases:
        marks = " (frozen)" * bias.frozen + " (at its limit)" * bias.at_limit
        error = f"{bias.error:.4g}" if bias.HasField("error") else "not known yet"
        yield f"{bias.target}: bias {bias.bias:.6g}{marks}"
        yield f"  error against the lab {error}; in training {bias.expected_error:.4g}"
        if results := [(exact(r.sampled_at), f"{r.value:.6g}", r.outcome.replace("_", " ")) for r in bias.results]:
            yield from (f"  {line}" for line in table(("sampled at", "lab result", "outcome"), results))
    for tag, expiry in sorted(unit.overrides.out_of_service.items()):
        yield f"{tag}: out of service until {to_the_second(expiry)}"
    for tag, offset in sorted(unit.overrides.offsets.items()):
        yield f"{tag}: accepted offset {offset:.6g}"
    for done in unit.commands:
        yield f"{to_the_second(done.when)}  {command_words(done)}"


def _present(unit: "Unit") -> Iterator[str]:
    from covary_cli.unit.history import cause_words, citation_words, status_name
    from covary_service.v1.covary_pb2 import Reason

    row = unit.last_row
    codes = (Reason.Name(reason).removeprefix("REASON_").lower() for reason in row.reasons)
    reasons = ", ".join(ALERT_NAMES.get(code, code) for code in codes)
    yield f"last row {exact(row.time)}: {status_name(row.status)}" + f" ({reasons})" * bool(reasons)
    for target, estimate in sorted(row.estimates.items()):
        value = f"{estimate.value:.6g} (90% within {estimate.low:.6g} to {estimate.high:.6g})"
        yield f"{target}: estimate {'none' if math.isnan(estimate.value) else value}, {status_name(estimate.status)}"
    for entry in unit.alerts:
        raised = f"since {to_the_second(entry.time)}" + f" (event {entry.id})" * bool(entry.id)
        yield f"alert: {ALERT_NAMES[entry.event.kind]} {raised}, {cause_words(entry.event)}".rstrip(", ")
    if not unit.alerts:
        yield "no alert stands"
    for suspect in row.suspects:
        if suspect.tag not in unit.overrides.out_of_service:
            parts = [suspect.fault.replace("_", " ") + f" of {suspect.offset:+.4g}" * (suspect.fault in _SIZED)]
            parts += [f"{suspect.probability:.0%} likely"] * (suspect.probability < 1)
            parts += [f"should read {suspect.corrected:.6g}"] * math.isfinite(suspect.corrected)
            yield f"{suspect.tag}: suspect, {', '.join(parts)}"
    if unit.HasField("known_fault"):
        yield f"known fault: {citation_words(unit.known_fault)}"
