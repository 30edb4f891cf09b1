"""`covary unit lab`, and the commands on a target's lab bias."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from covary.text import table
from covary_cli.options import period_options, reading_options, unit_column_option
from covary_cli.times import TIME_HELP, exact, read_time
from covary_cli.unit.subcommands import note_option, on_unit

if TYPE_CHECKING:
    from covary_service import Client
    from covary_service.v1.covary_pb2 import Unit

_NOT_USED = {
    "too_late": "it was sampled before the oldest prediction that the unit still keeps. Check the date and time zone; "
    "if results do take this long, train with a longer `lab_window`",
    "no_prediction": "the unit has no estimate for the sampling time, as no row came then or that row was bad. "
    "Check the time and its zone; if that row has yet to be sent, send the result again after it",
    "implausible": "it is too far from the estimate, or outside the target's range. Check the value, and send the "
    "right one with the same sampling time. If it is right, take a new sample: two that agree count as a real change",
    "retracted": "this same result was retracted. To correct it, send the right value with the same sampling time",
}


@on_unit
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
    refusals, sent = Counter[str](), list[tuple[str, ...]]()
    try:
        for moment, target, value in results:
            reply = client.submit_lab(model, unit, target, value, moment)
            outcome = "accepted" if reply.accepted else reply.outcome.replace("_", " ")
            if reply.outcome == "duplicate":
                outcome += ": this result is already in use, and counts once"
            elif not reply.accepted:
                refusals[reply.outcome] += 1
            sent.append((exact(moment), target, f"{value:.6g}", outcome))
    finally:  # if a call fails, what went before it is in use all the same
        if sent:
            lines = table(("sampled at", "target", "lab result", "outcome"), sent) if sampled_at is None else [outcome]
            click.echo("\n".join(lines))
    if refusals:
        raise click.ClickException("\n".join(_refusal(*refusal, len(results)) for refusal in refusals.items()))
    return reply.unit


def _refusal(outcome: str, count: int, total: int) -> str:
    subject = "the lab result was" if total == 1 else f"{count:,} of {total:,} lab results were"
    return f"{subject} not used ({outcome.replace('_', ' ')}): {_NOT_USED.get(outcome, 'see the manual')}."


@on_unit
@click.argument("target")
@click.argument("bias", type=float)
@note_option
def set_bias(client: "Client", model: str, unit: str, target: str, bias: float, note: str) -> "Unit":
    """Set a target's lab bias, for every grade, and forget how it depended on the operating point."""
    return client.command(model, unit, "set_bias", target, bias, note)


def _bias_command(name: Any, text: str) -> None:
    def action(client: "Client", model: str, unit: str, target: str, note: str) -> "Unit":
        return client.command(model, unit, name, target, note=note)

    action.__name__, action.__doc__ = name, text
    on_unit(click.argument("target")(note_option(action)))


_bias_command("freeze_bias", "Hold a target's lab bias at its present value.")
_bias_command("unfreeze_bias", "Let lab results move a target's bias again.")
_bias_command("reset_bias", "Set a target's lab bias to zero, or to the offset that training found for this unit.")


@on_unit
@click.argument("target")
@click.option("--sampled-at", type=read_time, required=True, metavar="TIME", help=TIME_HELP)
@note_option
def retract_lab(client: "Client", model: str, unit: str, target: str, sampled_at: float, note: str) -> "Unit":
    """Undo a lab result."""
    return client.command(model, unit, "retract_lab", target, sampled_at, note)
