"""`covary unit`: look at a running unit, and act on it."""

import functools
import math
import re
import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

import click

from covary.text import ALERT_NAMES, table
from covary_cli.options import connection_options, output_option, period_options, reading_options, unit_column_option
from covary_cli.output import json_option, tell
from covary_cli.times import SPAN, TIME_HELP, exact, read_span, read_time, to_the_second

if TYPE_CHECKING:
    from covary_service import Client
    from covary_service.v1.covary_pb2 import TagChange, Unit

_NOT_USED = {
    "too_late": "it was sampled before the oldest prediction that the unit still keeps. Check the date and time zone; "
    "if results do take this long, train with a longer `lab_window`",
    "no_prediction": "the unit has no estimate for the sampling time, as no row came then or that row was bad. "
    "Check the time and its zone; if that row has yet to be sent, send the result again after it",
    "implausible": "it is too far from the estimate, or outside the target's range. Check the value, and send the "
    "right one with the same sampling time. If it is right, take a new sample: two that agree count as a real change",
    "retracted": "this same result was retracted. To correct it, send the right value with the same sampling time",
}
_SIZED = ("offset", "drift")
_ENDS: tuple[Literal["low", "high"], ...] = ("low", "high")
_note = click.option("--note", default="", help="Why, for the log.")
_operator = click.option("--operator", envvar="COVARY_OPERATOR", help="Your name; by default, your login.")
_tag, _target = click.argument("tag"), click.argument("target")


@click.group("unit")
def group() -> None:
    """Look at a running unit, send it lab results, and give it commands."""


def _on_unit(action: Callable[..., "Unit | None"]) -> click.Command:
    """Make `action(client, model, unit, ...)` a subcommand that prints the unit that it returns."""

    @functools.wraps(action)
    def run(connection: dict[str, Any], operator: str | None, **arguments: Any) -> None:
        from covary_service import Client

        with Client(**connection, operator=operator) as client:
            if (unit := action(client, **arguments)) is not None:
                click.echo("\n".join(described(unit)))

    command = _operator(connection_options(run))
    command = click.argument("model")(click.argument("unit")(command))
    name = action.__name__.strip("_").replace("_", "-")
    # Unknown options pass as arguments, so that an amount may be negative.
    return group.command(name, context_settings={"ignore_unknown_options": True})(command)


@group.command("list")
@click.argument("model", default="")
@json_option
@connection_options
def list_units(model: str, as_json: bool, connection: dict[str, Any]) -> None:
    """List the units that the server has scored lately."""
    from covary_cli.history import status_name
    from covary_service import Client

    with Client(**connection) as client:
        units = list(client.units(model))
    rows = (
        (
            each.model,
            each.unit,
            to_the_second(each.last_arrival),
            status_name(each.last_row.status) if each.HasField("last_row") else "no row since the server started",
            ", ".join(suspect.tag for suspect in each.last_row.suspects),
        )
        for each in units
    )
    tell(as_json, {"units": units}, table(("model", "unit", "last call", "status", "suspects"), rows))


@_on_unit
@json_option
def show(client: "Client", model: str, unit: str, as_json: bool) -> None:
    """Show the estimates, the standing alerts and their causes, the lab bias, overrides and latest commands."""
    found = client.unit(model, unit)
    tell(as_json, found, described(found))


def _since(text: str) -> dict[str, Any]:
    try:
        return {"span": read_span(text)} if SPAN.fullmatch(text) else {"since": read_time(text)}
    except ValueError:
        raise click.BadParameter(
            f"{text!r} is neither a span such as 12h nor a time such as 2026-03-14T08:00Z"
        ) from None


@_on_unit
@click.option(
    "--since", type=_since, metavar="SPAN|TIME", help="Such as 12h, back from the unit's last row; or a time."
)
@click.option("--trend", is_flag=True, help="Give the trend of estimates and indices instead.")
@click.option("--event", type=click.IntRange(1, 2**62), metavar="ID", help="Give the tags around this event instead.")
@output_option("A .csv file; or a .json file, which has the entries and the trend.", required=False)
@json_option
def history(
    client: "Client",
    model: str,
    unit: str,
    since: dict[str, Any] | None,
    trend: bool,
    event: int | None,
    output: Path | None,
    as_json: bool,
) -> None:
    """List the unit's alerts, suspects, lab results, commands and changes of model, with the known faults they cite."""
    from covary_cli import history as words

    if event and (trend or since):
        raise click.UsageError("--event goes with neither --trend nor --since")
    suffix = output.suffix.lower() if output else ""
    if output and suffix not in (".csv", ".json"):
        raise click.UsageError("name the output .csv or .json")
    found = client.history(
        model, unit, trend=trend or (suffix == ".json" and not event), event=event or 0, **since or {}
    )
    if event and not found.rows:
        raise click.ClickException(f"no rows are kept for event {event}: it ends something, or is too old")
    rows = (words.onset_table if event else words.trend_table if trend else words.entry_table)(found)
    if output:
        words.write(found, rows, output)
        tell(as_json, found, [f"Wrote {output}"])
    elif event or trend:
        tell(as_json, found, [words.as_csv(rows).removesuffix("\n")])
    else:
        tell(as_json, found, words.lines(found.entries) if found.entries else ["Nothing has happened in that time."])


@_on_unit
@click.argument("words", nargs=-1, required=True, metavar="[EVENT] TEXT")
@click.option("--note", default="", help="What was found, and what was done.")
def label(client: "Client", model: str, unit: str, words: tuple[str, ...], note: str) -> None:
    """Name the fault behind an event, so that like events on any unit of the model cite it.

    EVENT is an id from `covary unit history`; by default, the unit's latest trouble.
    """
    *event, text = words
    if (
        len(event) > 1
        or text.isdecimal()
        or text.startswith("--")
        or not all(re.fullmatch(r"[1-9]\d{0,17}", n) for n in event)
    ):
        raise click.UsageError('give the event\'s id, if any, and then the text in quotes, as in: 12 "filter changed"')
    given = client.label(model, unit, text, event=int(event[0]) if event else 0, note=note)
    click.echo(f'Event {given.event} of {to_the_second(given.time)} is labelled "{given.text}" (label {given.id}).')


@group.command()
@click.argument("model")
@click.option("--delete", metavar="ID", help="Delete this label.")
@json_option
@_operator
@connection_options
def labels(model: str, delete: str | None, as_json: bool, operator: str | None, connection: dict[str, Any]) -> None:
    """List a model's known faults."""
    from covary_service import Client

    with Client(**connection, operator=operator) as client:
        if delete is not None:
            deleted = client.delete_label(model, delete)
            tell(as_json, deleted, [f'Deleted "{deleted.text}".'])
            return
        known = list(client.labels(model))
    rows = ((k.id, k.text, k.unit, str(k.event), to_the_second(k.time), k.who, k.note) for k in known)
    tell(as_json, {"labels": known}, table(("label", "text", "unit", "event", "time", "by", "note"), rows))


@_on_unit
@click.argument("words", nargs=-1, required=True, metavar="TARGET VALUE | FILE...")
@click.option("--sampled-at", type=read_time, metavar="TIME", help=f"For TARGET VALUE: {TIME_HELP}")
@unit_column_option
@period_options
@reading_options
def lab(
    client: "Client", model: str, unit: str, words: tuple[str, ...], sampled_at: float | None, **selection: Any
) -> "Unit":
    """Send a lab result, or all of this unit's in a LIMS export. Fails unless every one is in use.

    A result corrects the one with the same sampling time.
    """
    results: Sequence[tuple[float, str, float]]
    if sampled_at is not None and len(words) == 2 and not any(selection.values()):
        results = [(sampled_at, words[0], click.FLOAT(words[1]))]
    elif sampled_at is None and all(Path(word).is_file() for word in words):
        from covary_training.evaluation.files import DataFiles

        files = DataFiles(list(map(Path, words)), unit=unit, **selection)
        results, notes = files.lab_results(client.schema(model).manifest)
        click.echo("\n".join(notes))
    else:
        raise click.UsageError("give either TARGET VALUE --sampled-at TIME, or files that exist")
    refusals: Counter[str] = Counter()
    for moment, target, value in results:
        reply = client.submit_lab(model, unit, target, value, moment)
        outcome = "accepted" if reply.accepted else reply.outcome.replace("_", " ")
        if reply.outcome == "duplicate":
            outcome += ": this result is already in use, and counts once"
        elif not reply.accepted:
            refusals[reply.outcome] += 1
        click.echo(f"{exact(moment)}  {target}  {value:.6g}  {outcome}" if sampled_at is None else outcome)
    if refusals:
        raise click.ClickException("\n".join(_refusal(*refusal, len(results)) for refusal in refusals.items()))
    return reply.unit


def _refusal(outcome: str, count: int, total: int) -> str:
    subject = "the lab result was" if total == 1 else f"{count:,} of {total:,} lab results were"
    return f"{subject} not used ({outcome.replace('_', ' ')}): {_NOT_USED.get(outcome, 'see the manual')}."


@_on_unit
@_tag
@click.option("--for", "span", type=read_span, required=True, metavar="SPAN", help="How long, such as 8h.")
@_note
def take_out(client: "Client", model: str, unit: str, tag: str, span: float, note: str) -> "Unit":
    """Take a tag out of service: it is rebuilt from the others, and raises no alert."""
    return client.command(model, unit, "take_out", tag, time.time() + span, note)


@_on_unit
@_tag
@_note
def return_(client: "Client", model: str, unit: str, tag: str, note: str) -> "Unit":
    """Return a tag to service before its outage ends."""
    return client.command(model, unit, "return", tag, note=note)


@_on_unit
@_tag
@click.argument("offset", type=float, required=False)
@_note
def accept_offset(client: "Client", model: str, unit: str, tag: str, offset: float | None, note: str) -> "Unit":
    """Accept that a recalibrated tag reads OFFSET higher than in training; by default, as much as it does now."""
    return client.command(model, unit, "accept_offset", tag, offset, note)


@_on_unit
@_target
@click.argument("bias", type=float)
@_note
def set_bias(client: "Client", model: str, unit: str, target: str, bias: float, note: str) -> "Unit":
    """Set a target's lab bias, for every grade, and forget how it depended on the operating point."""
    return client.command(model, unit, "set_bias", target, bias, note)


def _bias_command(name: Any, text: str) -> None:
    def action(client: "Client", model: str, unit: str, target: str, note: str) -> "Unit":
        return client.command(model, unit, name, target, note=note)

    action.__name__, action.__doc__ = name, text
    _on_unit(_target(_note(action)))


_bias_command("freeze_bias", "Hold a target's lab bias at its present value.")
_bias_command("unfreeze_bias", "Let lab results move a target's bias again.")
_bias_command("reset_bias", "Set a target's lab bias to zero, or to the offset that training found for this unit.")


@_on_unit
@_target
@click.option("--sampled-at", type=read_time, required=True, metavar="TIME", help=TIME_HELP)
@_note
def retract_lab(client: "Client", model: str, unit: str, target: str, sampled_at: float, note: str) -> "Unit":
    """Undo a lab result."""
    return client.command(model, unit, "retract_lab", target, sampled_at, note)


@_on_unit
@_note
def confirm(client: "Client", model: str, unit: str, note: str) -> "Unit":
    """Vouch for a unit whose state was lost, once its bias and overrides are right again."""
    return client.command(model, unit, "confirm", "", note=note)


@_on_unit
@click.option("--yes", is_flag=True, help="Do not ask first.")
@_note
def accept_normal(client: "Client", model: str, unit: str, yes: bool, note: str) -> None:
    """Take the plant as it now is for normal, without retraining. Says first what that takes in and costs."""
    if not yes:
        _show_changes(client.accept_normal(model, unit, dry_run=True).changes)
        click.confirm("Accept this as normal?", abort=True)
    changes = client.accept_normal(model, unit, note=note).changes
    if yes:
        _show_changes(changes)
    click.echo("Accepted. `covary unit undo-accept` takes it back.")


@_on_unit
@_note
def undo_accept(client: "Client", model: str, unit: str, note: str) -> None:
    """Undo the last acceptance of a new normal."""
    _show_changes(client.accept_normal(model, unit, undo=True, note=note).changes)
    click.echo("Undone.")


def _show_changes(changes: Sequence["TagChange"]) -> None:
    for tag in changes:
        parts = [f"its accepted offset changes by {tag.offset:+.4g}"] if tag.offset else []
        if abs(tag.shift) > tag.limit_before / 10:
            parts.append(f"what it should read, given the others, moves by {tag.shift:+.3g}")
        parts += [f"its range's {end} end becomes {getattr(tag, end):.6g}" for end in _ENDS if tag.HasField(end)]
        if not math.isclose(tag.limit_before, tag.limit_after, rel_tol=0.1):
            parts.append(f"the least fault that names it goes from {tag.limit_before:.3g} to {tag.limit_after:.3g}")
        parts += ["it is trusted although it stands still"] * tag.rests
        click.echo(f"{tag.tag}: {'; '.join(parts)}")
    if not changes:
        click.echo("No tag's offset, range or sensitivity changes noticeably.")


@_on_unit
@click.confirmation_option(prompt="This deletes the unit's lab bias, overrides and history. Go on?")
def forget(client: "Client", model: str, unit: str) -> None:
    """Delete all that is kept about a unit, so that its next row starts afresh."""
    if not client.forget(model, unit):
        raise click.ClickException(f"model {model!r} has no unit {unit!r}")


def described(unit: "Unit") -> Iterator[str]:
    from covary_cli.history import command_words

    yield (f"model version {unit.model_version}")
    if unit.HasField("last_row"):
        yield from _present(unit)
    if unit.state_lost:
        yield ("state lost: check the bias and overrides, then send a lab result or run `covary unit confirm`")
    for bias in unit.biases:
        marks = " (frozen)" * bias.frozen + " (at its limit)" * bias.at_limit
        error = f"{bias.error:.4g}" if bias.HasField("error") else "not known yet"
        yield (f"{bias.target}: bias {bias.bias:.6g}{marks}")
        yield (f"  error against the lab {error}; in training {bias.expected_error:.4g}")
        for result in bias.results:
            yield (f"  {exact(result.sampled_at)}  {result.value:.6g}  {result.outcome}")
    for tag, expiry in sorted(unit.overrides.out_of_service.items()):
        yield (f"{tag}: out of service until {to_the_second(expiry)}")
    for tag, offset in sorted(unit.overrides.offsets.items()):
        yield (f"{tag}: offset {offset:.6g}")
    for done in unit.commands:
        yield (f"{to_the_second(done.when)}  {command_words(done)}")


def _present(unit: "Unit") -> Iterator[str]:
    from covary_cli.history import cause_words, citation_words, status_name
    from covary_service.v1.covary_pb2 import Reason

    row = unit.last_row
    reasons = ", ".join(Reason.Name(reason).removeprefix("REASON_").lower() for reason in row.reasons)
    yield (f"last row {exact(row.time)}: {status_name(row.status)}" + f" ({reasons})" * bool(reasons))
    for target, estimate in sorted(row.estimates.items()):
        value = f"{estimate.value:.6g} (90% within {estimate.low:.6g} to {estimate.high:.6g})"
        yield (f"{target}: estimate {'none' if math.isnan(estimate.value) else value}, {status_name(estimate.status)}")
    for entry in unit.alerts:
        raised = f"since {to_the_second(entry.time)}" + f" (event {entry.id})" * bool(entry.id)
        yield (f"alert: {ALERT_NAMES[entry.event.kind]} {raised}, {cause_words(entry.event)}".rstrip(", "))
    if not unit.alerts:
        yield ("no alert stands")
    for suspect in row.suspects:
        if suspect.tag not in unit.overrides.out_of_service:
            parts = [suspect.fault.replace("_", " ") + f" of {suspect.offset:+.4g}" * (suspect.fault in _SIZED)]
            parts += [f"{suspect.probability:.0%} likely"] * (suspect.probability < 1)
            parts += [f"should read {suspect.corrected:.6g}"] * math.isfinite(suspect.corrected)
            yield (f"{suspect.tag}: suspect, {', '.join(parts)}")
    if unit.HasField("known_fault"):
        yield (f"known fault: {citation_words(unit.known_fault)}")
