"""A unit's history in words, and as files."""

import csv
import io
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from google.protobuf.json_format import MessageToJson

from covary.files import replacing
from covary.text import ALERT_NAMES, escape
from covary.text import table as aligned
from covary_cli.times import exact, to_the_second
from covary_service.v1 import covary_pb2 as pb

_ENTRY_COLUMNS = ["id", "time", "recorded", "model_version", "kind", "change", "cause", "name", "value", "who", "note"]
_ENTRY_COLUMNS += ["known_fault", "likeness", "description"]
_ENDINGS = {"suspect": "trusted again", "upset": "upset ended"}
_ENDINGS |= {kind: f"alert cleared: {name}" for kind, name in ALERT_NAMES.items()}
_BEGINNINGS = {"suspect": "suspect", "upset": "upset began", "acceptance": "accepted as normal"}
_BEGINNINGS |= {kind: f"alert raised: {name}" for kind, name in ALERT_NAMES.items()}

Table = tuple[Sequence[str], list[dict[str, Any]]]  # the columns, and the rows


def status_name(status: int) -> str:
    return str(pb.Status.Name(status)).removeprefix("STATUS_").lower()


def lines(entries: Sequence[pb.HistoryEntry]) -> Iterator[str]:
    return aligned(("id", "time", "what"), ((str(e.id), to_the_second(e.time), _description(e)) for e in entries))


def command_words(done: pb.LoggedCommand) -> str:
    order = done.command
    words = [_action(order), order.name]
    if order.HasField("value"):
        words.append(to_the_second(order.value) if words[0] in ("take_out", "retract_lab") else f"{order.value:.6g}")
    return f"{done.who}: {' '.join(words).rstrip()}  {order.note}".rstrip()


def cause_words(event: pb.Event) -> str:
    tags = [_tag_words(event, tag) for tag in event.tags]
    tags += [f"and {event.tag_count - len(tags)} more"] * (event.tag_count > len(tags))
    return event.cause.replace("_", " ") + (f": {', '.join(tags)}" if tags else "")


def citation_words(cited: pb.Citation) -> str:
    label, note = cited.label, f": {cited.label.note}" * bool(cited.label.note)
    if cited.own:
        return f'labelled "{label.text}"{note}'
    return f'{cited.likeness:.0%} like "{label.text}" on {label.unit} at {to_the_second(label.time)}{note}'


def entry_table(history: pb.GetHistoryResponse) -> Table:
    return _ENTRY_COLUMNS, [_entry_row(entry) for entry in history.entries]


def trend_table(history: pb.GetHistoryResponse) -> Table:
    indices = ("collinearity", "extrapolation", "collinearity_alert", "extrapolation_alert")
    rows = []
    for point in history.trend:
        row = {"time": exact(point.time), "status": status_name(point.status)}
        row |= {name: getattr(point, name) for name in indices}
        for target, estimate in sorted(point.estimates.items()):
            row[target + ".estimate" * (target in row)] = estimate.value
            row |= {f"{target}.{part}": getattr(estimate, part) for part in ("raw", "low", "high")}
            row[f"{target}.status"] = status_name(estimate.status)
        rows.append(row)
    return list(rows[0]) if rows else ["time", "status", *indices], rows


def onset_table(history: pb.GetHistoryResponse) -> Table:
    columns = ["time", *(f"{tag}.{part}" for part in ("measured", "corrected") for tag in history.tags)]
    rows = ([exact(row.time), *row.measured, *row.corrected] for row in history.rows)
    return columns, [dict(zip(columns, row, strict=True)) for row in rows]


def as_csv(table: Table) -> str:
    text = io.StringIO()
    writer = csv.DictWriter(text, table[0], lineterminator="\n")
    writer.writerow({name: escape(name) for name in table[0]})
    writer.writerows({name: _cell(value) for name, value in row.items()} for row in table[1])
    return text.getvalue()


def write(history: pb.GetHistoryResponse, table: Table, path: Path) -> None:
    """All of the reply as JSON, or else the table as CSV."""
    if path.suffix.lower() == ".json":
        data = MessageToJson(history, preserving_proto_field_name=True).encode()
    else:
        text = as_csv(table)
        data = text.encode("utf-8" if text.isascii() else "utf-8-sig")  # by which Excel knows the encoding
    path.parent.mkdir(parents=True, exist_ok=True)
    with replacing(path) as file:
        file.write(data)


def _cell(value: object) -> object:
    if isinstance(value, str):
        return escape(value)
    return "" if value != value else value


def _entry_row(entry: pb.HistoryEntry) -> dict[str, Any]:
    row: dict[str, Any] = {"id": entry.id, "time": exact(entry.time), "recorded": to_the_second(entry.recorded)}
    row |= {"model_version": entry.model_version, "kind": entry.WhichOneof("content")}
    event, lab, done, label = entry.event, entry.lab, entry.command, entry.label
    if entry.HasField("event"):
        row |= {"kind": event.kind, "change": "began" if event.raised else "ended", "cause": event.cause}
        row |= {
            "name": "|".join(tag.tag for tag in event.tags),
            "value": event.index if event.HasField("index") else "",
        }
        if event.HasField("known_fault"):
            cited = event.known_fault
            row |= {"known_fault": cited.label.text, "likeness": round(cited.likeness, 3), "note": cited.label.note}
    elif entry.HasField("lab"):
        row |= {"change": lab.result.outcome, "name": lab.target, "value": lab.result.value, "who": lab.who}
    elif entry.HasField("command"):
        order = done.command
        row |= {"change": _action(order), "name": order.name, "who": done.who, "note": order.note}
        row["value"] = order.value if order.HasField("value") else ""
    elif entry.HasField("label"):
        row |= {"name": label.text, "value": label.event, "who": label.who, "note": label.note}
    return row | {"description": _description(entry)}


def _description(entry: pb.HistoryEntry) -> str:
    if entry.HasField("event"):
        return "; ".join(_event_words(entry.event, entry.time))
    if entry.HasField("lab"):
        result = entry.lab.result
        sampled = f"{entry.lab.target} {result.value:.6g}, sampled at {exact(result.sampled_at)}"
        return f"{entry.lab.who}: lab result {sampled}: {result.outcome.replace('_', ' ')}"
    if entry.HasField("command"):
        return command_words(entry.command)
    if entry.HasField("label"):
        return (
            f'{entry.label.who}: labelled event {entry.label.event} "{entry.label.text}"  {entry.label.note}'.rstrip()
        )
    replaced = entry.model_change.replaces
    return f"model version {entry.model_version} " + (f"replaced {replaced}" if replaced else "took the first row")


def _event_words(event: pb.Event, time: float) -> Iterator[str]:
    if event.raised:
        yield f"{_BEGINNINGS[event.kind]}, {cause_words(event)}"
    else:
        yield f"{_ENDINGS[event.kind]}, {cause_words(event)}"
    if event.HasField("onset") and event.onset < time:
        yield f"since {to_the_second(event.onset)}"
    if event.HasField("known_fault"):
        yield citation_words(event.known_fault)


def _tag_words(event: pb.Event, tag: pb.InvolvedTag) -> str:
    if not (event.raised and tag.HasField("measured")):
        return str(tag.tag)
    if event.kind == "extrapolation":
        return f"{tag.tag} (reads {tag.measured:.6g}, {tag.excess:+.3g} past its range)"
    expected = f", expected {tag.expected:.6g}" if tag.HasField("expected") else ""
    return f"{tag.tag} (reads {tag.measured:.6g}{expected})"


def _action(order: pb.Command) -> str:
    return str(pb.Action.Name(order.action)).removeprefix("ACTION_").lower()
