"""What people do to a running unit: lab results, and operators' commands. Each returns a new state."""

import math
from dataclasses import dataclass
from statistics import variance

import numpy as np

from covary.engine import Engine
from covary.errors import InputError
from covary.judge import EVERYTHING, UNDO
from covary.monitor.decoder import derivatives
from covary.names import match
from covary.prediction import archive, lab
from covary.prediction.bias import AT_LIMIT
from covary.prediction.lab import LabOutcome, LogEntry
from covary.state.draft import Draft, lab_parts
from covary.state.overrides import AUTOMATIC, Command
from covary.state.stored import State

MAX_TEXT = 500
MAX_OUTAGE = 366 * 86400.0


@dataclass(frozen=True)
class LabSummary:
    target: str
    bias: float  # in engineering units, or in logs for a target with a log transform
    at_limit: bool
    frozen: bool
    error: float  # rolling RMS of estimate minus lab result; NaN before the first
    expected_error: float  # as training stated it
    age: float  # see `covary.prediction.bias.age`; past 1 the lab is overdue
    age_rows: float
    log: bytes

    @property
    def results(self) -> list[tuple[float, float, LabOutcome]]:
        """Sampling time, value and outcome, in the order of sampling."""
        log = LogEntry.parse(self.log)
        lines = log[log["kind"] == lab.RESULT]
        columns = (lines[name].tolist() for name in ("sampled_at", "value", "outcome"))
        return [(time, value, LabOutcome(int(outcome))) for time, value, outcome in zip(*columns, strict=True)]


@dataclass(frozen=True)
class TagChange:
    """What accepting normal, or undoing that, does to one tag, in engineering units."""

    tag: str
    offset: float  # added to its accepted offset
    shift: float  # of what it should read, given the others
    low: float | None  # its normal range afterwards, at an end that moves
    high: float | None
    limit_before: float  # the least sudden fault for which it is named
    limit_after: float
    rests: bool  # it was frozen, and is now trusted


def tag_changes(model: Engine, before: State, after: State) -> list[TagChange]:
    """For the tags whose normal differs noticeably between two states."""
    old, new, changes = _draft(model, before), _draft(model, after), []
    slopes = derivatives(model.learned.relation(), new.part("sensors")["z"][:, 0])
    moved = (new.part("hypothesis_channels")["value"] - old.part("hypothesis_channels")["value"])[0, : slopes.shape[1]]
    # A slow offset that passes from the level to the accepted offset moves nothing.
    slow = old.part("suspicions")["slow_offset"][:, 0] - new.part("suspicions")["slow_offset"][:, 0]
    moved += (slow / model.schema.scales) @ slopes
    shifts = slopes @ moved / np.maximum((slopes**2).sum(axis=1), 1e-12)
    for j, spec in enumerate(model.manifest.tags):
        offset = new.overrides.offsets.get(spec.name, 0.0) - old.overrides.offsets.get(spec.name, 0.0)
        was, now = (draft.part("normal")[j, 0] for draft in (old, new))
        low, high = (
            None if a == b else float(b * spec.scale + spec.mean) for a, b in ((was.low, now.low), (was.high, now.high))
        )
        limits = [float(draft.part("scales")[j, 0].limit) for draft in (old, new)]
        rests = bool(new.part("sensors")[j, 0].may_rest > old.part("sensors")[j, 0].may_rest)
        noticeable = max(abs(shifts[j]), abs(limits[1] - limits[0])) > limits[0] / 10
        if rests or offset or (low, high) != (None, None) or noticeable:
            was_limit, limit = (each * spec.scale for each in limits)
            changes.append(
                TagChange(spec.name, offset, float(shifts[j] * spec.scale), low, high, was_limit, limit, rests)
            )
    return changes


def first_state(model: Engine, unit: str) -> State:
    """A unit that the model learned from starts with its own offsets; another, with the doubt that they suggest."""
    if not any(target.unit_offsets for target in model.manifest.targets):
        return model.fresh_state()
    draft = _draft(model, model.fresh_state())
    for t, offsets in enumerate(target.unit_offsets for target in model.manifest.targets):
        with draft.feedback(t) as own:
            if unit in offsets:
                lab.change_bias(own, lab.SET, offsets[unit])
            elif offsets:
                lab.change_bias(own, lab.SWAP, variance(offsets.values()) * (1 + 1 / len(offsets)))
    return draft.finished()


def submit_lab(model: Engine, state: State, target: str, value: float, sampled_at: float) -> tuple[LabOutcome, State]:
    if not (math.isfinite(value) and math.isfinite(sampled_at)):
        raise InputError("a lab result needs a finite value and sampling time")
    t, draft = _target(model, target), _draft(model, state)
    lost = draft.overrides.state_lost and model.schema.targets[t] not in draft.overrides.confirmed
    with draft.feedback(t) as own:
        outcome = LabOutcome(lab.absorb(own, archive.unpacked(draft.labs[t]), float(sampled_at), float(value), lost))
    if outcome == LabOutcome.ACCEPTED and draft.overrides.state_lost:
        confirmed = {*draft.overrides.confirmed, model.schema.targets[t]}
        lost = not confirmed.issuperset(model.schema.targets)
        update = {"state_lost": lost, "confirmed": tuple(sorted(confirmed)) if lost else ()}
        draft.overrides = draft.overrides.model_copy(update=update)
    state = draft.finished()
    return outcome, model.with_confirmed_region(state) if outcome == LabOutcome.ACCEPTED else state


def lab_summary(model: Engine, state: State) -> list[LabSummary]:
    state = model.adopt(state)
    summaries = []
    for t, spec in enumerate(model.manifest.targets):
        bias, error, age, rows, _ = lab.present(model.rules[t], *lab_parts(model.layout, state.memory, t))
        at_limit, frozen = abs(bias) >= AT_LIMIT * spec.max_bias, spec.name in state.overrides.frozen
        summaries.append(LabSummary(spec.name, bias, at_limit, frozen, error, spec.error, age, rows, state.labs[t].log))
    return summaries


def mark_lost(state: State) -> State:
    """For a state that stands in for a lost one: nothing is `good` until a lab result or an operator confirms it."""
    overrides = state.overrides.model_copy(update={"state_lost": True, "confirmed": ()})
    return state._replace(overrides=overrides, revision=state.revision + 1)


def expire(model: Engine, state: State, now: float) -> State:
    """Return the tags whose outage has lapsed."""
    for name, expiry in state.overrides.out_of_service.items():
        if expiry <= now:
            lapsed = Command(action="return", name=name, who=AUTOMATIC, when=now, note="the outage expired")
            state = _logged(_draft(model, state), lapsed)
    return state


def apply(model: Engine, state: State, command: Command, unit: str = "") -> State:
    """Carry out a command on `unit` and log it. `accept_offset` takes the total offset; by default, the present one."""
    if not command.who.strip() or max(len(command.who), len(command.note)) > MAX_TEXT:
        raise InputError(f"a command needs the name of who gives it; that and its note may have {MAX_TEXT} characters")
    draft = _draft(model, state)
    if command.action in ("take_out", "return", "accept_offset"):
        command = _on_tag(model, draft, command)
    elif command.action in ("confirm", "accept_normal", "undo_accept"):
        _on_unit(model, draft, command)
    else:
        command = _on_target(model, draft, command, unit)
    return _logged(draft, command)


def _draft(model: Engine, state: State) -> Draft:
    return Draft(model.adopt(state), model.rules)


def _logged(draft: Draft, command: Command) -> State:
    draft.overrides = draft.overrides.after(command)
    return draft.finished()


def _target(model: Engine, name: str) -> int:
    return model.schema.targets.index(match(name, model.schema.targets, "target"))


def _on_tag(model: Engine, draft: Draft, command: Command) -> Command:
    j, value = model.schema.position(command.name), command.value
    if j < 0:
        raise InputError(f"the model does not use {command.name!r} as a tag")
    spec, sensor, seen = model.manifest.tags[j], draft.part("sensors")[j, 0], draft.part("suspicions")[j, 0]
    if command.action == "take_out" and (value is None or not 0 < value - command.when <= MAX_OUTAGE):
        raise InputError("taking a tag out of service needs an expiry in the next 366 days")
    if command.action == "return" and spec.name not in draft.overrides.out_of_service:
        raise InputError(f"tag {spec.name!r} is not out of service")
    if command.action == "accept_offset":
        if spec.levels:
            raise InputError(f"tag {spec.name!r} is categorical and has no offset")
        if value is None and spec.name in draft.overrides.out_of_service:
            raise InputError(
                f"tag {spec.name!r} is out of service, so its offset is not known; "
                "return it and wait until it is suspect again, or give its whole offset, with any accepted before"
            )
        if value is None and not seen.named:
            raise InputError(f"tag {spec.name!r} is not suspect, so its offset is not known; give the amount")
        value = float(sensor.operator_offset + seen.error + seen.slow_offset) if value is None else value
        draft.part("normal")[j, 0].offset = 0.0  # so that undoing an acceptance leaves this total alone
        _take_from_level(model, draft, j, value - sensor.operator_offset - seen.error * seen.named)
        clock = draft.part("clock")[0, 0]
        draft.overrides = draft.overrides.accepting(spec.name, value, clock.time if clock.timed else None, command.when)
    # The hypotheses are made again from the suspects that are left.
    seen.named, sensor.raw, draft.part("progress")[0, 0].live = 0.0, math.nan, 0.0
    return command.model_copy(update={"name": spec.name, "value": value})


def _take_from_level(model: Engine, draft: Draft, j: int, amount: float) -> None:
    """If that is about the slow offset which the level has followed, the level gives it up, or it would count twice."""
    seen = draft.part("suspicions")[j, 0]
    if abs(amount - seen.slow_offset) < abs(amount) / 2:
        slope = derivatives(model.learned.relation(), draft.part("sensors")["z"][:, 0])[j]
        draft.part("hypothesis_channels")["value"][0, : len(slope)] -= slope * amount / model.manifest.tags[j].scale
        seen.slow_offset = 0.0


def _on_unit(model: Engine, draft: Draft, command: Command) -> None:
    if command.action == "confirm":
        if not draft.overrides.state_lost:
            raise InputError("this unit's state is not lost, so there is nothing to confirm")
        return
    progress = draft.part("progress")[0, 0]
    if not progress.rows:
        raise InputError("this model has judged no row of the unit yet, so there is nothing to accept or undo")
    if command.action == "undo_accept" and not progress.undoable:
        raise InputError(
            "only the last new normal accepted under the present model can be undone, and only once; "
            "to remove a tag's accepted offset, accept an offset of 0"
        )
    if command.action == "accept_normal" and (not progress.live or progress.accepted_at == progress.rows):
        raise InputError("no row has been judged since the last command; accept after the next one")
    change = UNDO if command.action == "undo_accept" else EVERYTHING
    draft.overrides = model.change_normal(draft.memory, draft.overrides, change)
    labs = draft.part("labs")
    labs["settled"] = 0.0 if change == UNDO else np.where(labs["episode"], labs["episode"], labs["settled"])


def _on_target(model: Engine, draft: Draft, command: Command, unit: str) -> Command:
    t, value = _target(model, command.name), command.value
    spec = model.manifest.targets[t]
    with draft.feedback(t) as own:
        if command.action == "retract_lab" and (value is None or not lab.retract(own, value)):
            raise InputError(
                "none of the last results for this target, which `unit show` lists, was sampled at that time"
            )
        if command.action in ("set_bias", "reset_bias"):
            bias = value if command.action == "set_bias" else spec.unit_offsets.get(unit, 0.0)
            if bias is None or abs(bias) > spec.max_bias:
                raise InputError(f"the bias of {spec.name!r} needs a value within ±{spec.max_bias:.6g}")
            lab.change_bias(own, lab.SET, bias)
        if command.action == "freeze_bias":
            lab.change_bias(own, lab.HOLD, math.nan)
    return command.model_copy(update={"name": spec.name})
