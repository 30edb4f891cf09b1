"""Bumpless transfer: carrying a unit's state over to another model, or from another release.

Parts are copied by name. The new model then predicts the latest rows again, and the lab bias is re-based by how far
it differs from the old one there. So the estimate does not step, and results for earlier samples still count.
"""

import time
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from covary._numba.structs import Records
from covary.arrays import Bools, Floats
from covary.checks.clock import RESTART
from covary.monitor.decoder import complete, residuals
from covary.monitor.parameters import MonitorArrays
from covary.prediction import archive, lab
from covary.prediction.archive import Prediction
from covary.prediction.bias import HARMLESS, Bias, target_rules
from covary.prediction.lag_errors import Slot, Weights
from covary.prediction.lags import depth, lagged
from covary.schema import Schema
from covary.state import format1, former, rebasing
from covary.state.draft import Draft, lab_parts
from covary.state.layout import Layout
from covary.state.memory import OVERLAP_ROWS
from covary.state.overrides import AUTOMATIC, Command, Former
from covary.state.stored import LabHistory, State

# In chi-squared per row: the lead that moves an offset, that leaves no doubt, and that the training period gives.
CLEARLY_BETTER, DECISIVE, BY_PERIOD = 1.0, 4.0, 9.0


class Overlap(NamedTuple):
    """What the old model said of one target on the latest rows, in the new model's terms."""

    rows: Floats  # (length,) its raw prediction on each row of the history; NaN if there is none
    weights: Floats  # (length,) adding up to 1, or else all 0
    bias: float


class Handover:
    """Takes states over for one model."""

    def __init__(
        self,
        schema: Schema,
        learned: MonitorArrays,
        predict: Callable[[Floats], Floats] | None,
        weights: Weights,
        fresh: State,
    ) -> None:
        self._schema, self._learned, self._predict, self._fresh = schema, learned, predict, fresh
        self._rules, self._relation, self._weights = target_rules(schema.manifest), learned.relation(), weights

    def carry(self, state: State) -> State:
        if not state.layout.parts:
            state = format1.upgraded(state, self._schema, self._learned, self._fresh)
        old, new = state.layout, self._fresh.layout
        draft = Draft(state._replace(layout=new, memory=self._fresh.memory, labs=self._fresh.labs), self._rules)
        new.copy_parts(old, state.memory, draft.memory)
        shared = [t for t, name in enumerate(new.targets) if name in old.targets]
        past = {t: self._take_lab_history(state, draft, t) for t in shared}
        if draft.part("newest")[0, 0].behind == RESTART:  # no row has entered
            return draft.finished()

        rows, ratio, unseen = self._take_rows(state, draft)
        overlaps = {t: self._overlap(draft, t, past[t], len(rows), ratio) for t in shared}
        doubts = self._shift_variances(np.isnan(rows[-1]), unseen)
        for t in range(len(doubts)):
            with draft.feedback(t) as own:
                doubts[t] *= rebasing.has_bias(own)
        back = next((each for each in state.overrides.former if each.fit == new.fit), None)
        before = rows.copy()
        if old.fit != new.fit:
            doubts += self._settle_offsets(draft, rows, overlaps, back)
        moved = not np.array_equal(rows, before, equal_nan=True)
        rows = self._completed(rows)
        draft.part("history")["value"][:] = self._schema.with_calculated(rows).T
        draft.part("sensors")["z"][:, 0] = (rows[-1] - self._schema.means) / self._schema.scales
        if old.fit != new.fit:
            shifts = dict.fromkeys(shared, 0.0)
            retrained = old.predictor != new.predictor
            if shared and (moved or retrained):
                raw = self._predicted(rows)
                shifts = {t: float(np.nansum(own.weights * (raw[:, t] - own.rows))) for t, own in overlaps.items()}
            names = self._schema.targets
            made = {names[t]: self._rebase(draft, t, past[t], shifts[t], doubts[t], back, retrained) for t in shared}
            former.take_back_targets(draft, old, back)
            former.remember(state, draft, made)
        return draft.finished()

    def _take_lab_history(self, state: State, draft: Draft, t: int) -> Records[Prediction]:
        old, (name, in_logs) = state.layout, list(draft.layout.targets.items())[t]
        history = state.labs[list(old.targets).index(name)]
        past = archive.unpacked(history, old.prediction_fields)
        draft.labs[t] = history._replace(log=lab.stored_log(lab.read_log(history, old.log_fields)))
        alike = old.grade_tags == draft.layout.grade_tags
        regraded = not alike or old.parts["filters"].length != draft.layout.parts["filters"].length
        fresh = lab_parts(self._fresh.layout, self._fresh.memory, t)[1:]
        with draft.feedback(t) as own:
            if old.predictor != draft.layout.predictor:
                rebasing.centre(own.memory, past)
            if regraded:
                _, filters, tables = lab_parts(old, state.memory, list(old.targets).index(name))
                own.filters[:], own.tables[:] = fresh
                rebasing.regrade(own, past, Bias.like(filters), tables, alike)
            if old.targets[name] != in_logs:
                rebasing.change_scale(own, past, *fresh)
        if regraded or old.targets[name] != in_logs or old.prediction_fields != draft.layout.prediction_fields:
            self._store(draft, t, past)
        return past

    def _take_rows(self, state: State, draft: Draft) -> tuple[Floats, float, Floats]:
        """The history, oldest row first and NaN for a new tag; the new period over the old; and for each row, how
        many periods it lies from one that the old model kept."""
        old, new = state.layout, draft.layout
        ratio = new.period / old.period if new.period and old.period else 1.0
        newest, length = draft.part("newest")[0, 0], new.parts["slots"].length
        known = old.parts["slots"].length
        ages = np.arange(length)[::-1] * ratio
        slots = (int(newest.head) - np.minimum(ages.round(), known - 1).astype(int)) % known
        history = dict(zip(old.parts["history"].keys, old.view(state.memory, "history")["value"], strict=True))
        rows, raw = np.full((length, len(self._schema.tags)), np.nan), draft.part("sensors")["raw"][:, 0]
        for j, tag in enumerate(self._schema.tags):
            if tag in history:
                rows[:, j] = self._recoded(old, j, history[tag][slots])
            if tag in old.levels or tag in new.levels:
                raw[j] = rows[-1, j]
        doubts = Slot.like(old.view(state.memory, "slots"))[0, :][slots]
        unseen = np.abs(ages - np.minimum(ages.round(), known - 1)) / ratio
        doubts["unseen"] = np.sqrt(doubts["unseen"] ** 2 + unseen)
        draft.part("slots")[0, :] = doubts
        newest.head, newest.behind = length - 1, round(newest.behind / ratio)
        newest.doubtful = depth(self._schema.manifest.features)
        for j in np.flatnonzero(np.isnan(rows[-1])).tolist():
            draft.part("doubts")[j, 0].error = self._schema.manifest.tags[j].rebuild_error
        return rows, ratio, unseen

    def _shift_variances(self, added: Bools, unseen: Floats) -> Floats:
        """(t,) a shift that is measured on rebuilt tags and filled-in rows is as doubtful as they are."""
        tags, weights = self._schema.manifest.tags, self._weights
        errors, steps = np.array([(tag.rebuild_error, (tag.step or np.inf) / tag.scale) for tag in tags]).T
        lasting = np.clip(1 - 0.5 * (steps / errors) ** 2, 0.0, 0.98)  # an error lasts if the tag moves less than that
        share = np.where([tag.related for tag in tags], (1 + lasting) / (1 - lasting) / OVERLAP_ROWS, 1.0).clip(max=1)
        moves = np.minimum(np.sqrt(unseen[::-1][: weights.per_lag.shape[1]]), weights.farthest)
        variances: Floats = weights.sensitivity**2 @ (added * errors**2 * share) + (weights.per_lag @ moves) ** 2
        return variances

    def _recoded(self, old: Layout, j: int, values: Floats) -> Floats:
        """A categorical tag goes by the names of its levels. Where the old model had none, it is as a new tag."""
        was, now = old.levels.get(self._schema.tags[j], ()), self._schema.manifest.tags[j].levels
        if was == now:
            return values
        if not (was and now and 0 <= values[-1] < len(was)):
            return np.full(len(values), np.nan)
        codes = np.array([*(self._schema.level(j, name) for name in was), -1.0])
        return codes.take(values.round().clip(-1, len(was)).astype(np.int64))

    def _overlap(self, draft: Draft, t: int, past: Records[Prediction], length: int, ratio: float) -> Overlap:
        past = past[np.isfinite(past["raw"])]
        past = past[past["tick"] >= past["tick"][-1:].sum() - ratio * (OVERLAP_ROWS - 1)]
        places = length - 1 - ((past["tick"][-1:].sum() - past["tick"]) / ratio).round().astype(int)
        rows, weights = np.full(length, np.nan), np.zeros(length)
        rows[places] = past["raw"]
        weights[places] = 1 / (self._rules[t].error ** 2 + past["input_variance"] + past["region_variance"])
        with draft.feedback(t) as own:
            return Overlap(rows, weights / (weights.sum() or 1.0), lab.present(*own[:4]).bias)

    def _settle_offsets(self, draft: Draft, rows: Floats, overlaps: dict[int, Overlap], back: Former | None) -> Floats:
        """Find out whether the new model knows each recalibrated or suspect tag as it reads now, or as it once did.

        Moves `rows` and the overrides to the reading that fits the model best. Returns the variance that a choice
        without a clear winner adds to each target.
        """
        doubts, overrides = np.zeros(len(self._rules)), draft.overrides
        for j, (name, scale) in enumerate(zip(self._schema.tags, self._schema.scales, strict=True)):
            offset, learned = overrides.offsets.get(name, 0.0), overrides.absorbed.get(name, 0.0)
            total, as_read = offset + learned, draft.part("sensors")[j, 0].raw - rows[-1, j]
            # Each choice is how much of the total offset the model has learned, and what that adds to the rows.
            then = (back.offsets.get(name, 0.0), back.absorbed.get(name, 0.0)) if back else (np.nan, np.nan)
            settled = bool(np.isclose(sum(then), total, atol=0))  # when this model last served
            known = dict.fromkeys([then[1]] if settled else [learned, total, 0.0])
            choices = [(amount, amount - learned) for amount in known]
            choices += [(total, as_read)] if abs(as_read - offset) > 1e-6 * scale else []
            if choices == [(learned, 0.0)] or np.isnan(rows[-1, j]):
                continue
            column, period = np.arange(rows.shape[1]) == j, self._learned_by_period(overrides.accepted_at.get(name))
            costs = np.array([self._misfit(rows + move * column, overlaps) for _, move in choices])
            costs[0] -= CLEARLY_BETTER
            costs -= [BY_PERIOD * (period is not None and amount == total * period) for amount, _ in choices]
            amount, move = choices[np.argmin(costs)]
            rivals = [
                other
                for (own, other), cost in zip(choices, costs, strict=True)
                if own != amount and cost < costs.min() + DECISIVE
            ]
            doubt = (
                max((abs(other - move) for other in rivals), default=0.0) / scale * self._weights.sensitivity[:, j]
            ) ** 2
            doubts += doubt
            if move:
                rows[:, j] += move
                draft.part("suspicions")[j, 0].named = 0.0
            if total and not (back and settled and (amount == learned or former.just_served(draft, back))):
                tie = bool((doubt > (HARMLESS * self._rules["error"]) ** 2).any())
                note = f"model {self._fresh.version} {'has' if amount else 'has not'} learned the offset of {total:.6g}"
                if total != amount:
                    fixed = not self._schema.manifest.tags[j].redundant
                    note += ", so it stays accepted" + ", and fixed until you change it" * fixed
                note += "; that is a guess, so check it" * tie
                decided = Command(
                    action="accept_offset", name=name, who=AUTOMATIC, when=time.time(), value=total - amount, note=note
                )
                draft.overrides = draft.overrides.after(decided)
            draft.overrides = draft.overrides.with_offset(name, float(total - amount), float(amount))
        return doubts

    def _learned_by_period(self, accepted_at: float | None) -> bool | None:
        """Whether the training rows came after an offset was accepted; None if on both sides, or not known."""
        period = self._schema.manifest.trained_on
        if period is None or accepted_at is None or period[0] < accepted_at < period[1]:
            return None
        return period[0] >= accepted_at

    def _misfit(self, rows: Floats, overlaps: dict[int, Overlap]) -> float:
        """Of the latest rows with the monitor, and of their predictions with the old ones.

        The new model may have learned the lab bias, or not.
        """
        rows = self._completed(rows)
        z = (rows[-OVERLAP_ROWS:] - self._schema.means) / self._schema.scales
        misfit = float(np.median((residuals(self._relation, z) ** 2).sum(axis=1)))
        raw = self._predicted(rows) if overlaps else rows
        for t, (old, weights, bias) in overlaps.items():
            higher = float(np.nansum(weights * (raw[:, t] - old)))
            misfit += (min(abs(higher), abs(higher - bias)) / self._rules[t].error) ** 2
        return misfit

    def _completed(self, rows: Floats) -> Floats:
        """Tags that the old model did not have are rebuilt from the others."""
        schema, unknown = self._schema, np.isnan(rows[-1])
        if not unknown.any():
            return rows
        z = (np.where(unknown, [tag.typical for tag in schema.manifest.tags], rows) - schema.means) / schema.scales
        z = complete(self._relation, z, unknown & np.array([tag.related for tag in schema.manifest.tags]))[0]
        return np.where(unknown, z * schema.scales + schema.means, rows)

    def _predicted(self, rows: Floats) -> Floats:
        assert self._predict is not None
        schema, steps = self._schema, np.ones(len(rows), np.int64)
        return self._predict(lagged(schema.manifest.features, schema.inputs, schema.with_calculated(rows), steps))

    def _rebase(
        self,
        draft: Draft,
        t: int,
        past: Records[Prediction],
        shift: float,
        doubt: float,
        back: Former | None,
        retrained: bool,
    ) -> float:
        """The new model predicts `shift` higher than the old, with variance `doubt`. Returns the shift made."""
        rule, was = self._rules[t], back.targets.get(self._schema.targets[t]) if back else None
        with draft.feedback(t) as own:
            standing, last = lab.present(*own[:4]).doubt, own.log[max(int(own.memory.entries) - 1, 0)]
            doubt = max(doubt, standing)
            # A change straight back is undone exactly, or replicas on two versions would walk the bias away.
            if back and was and was.level is not None and former.just_served(draft, back):
                shift = was.level
                doubt = doubt if own.memory.entries and last.kind == lab.RESULT and last.tick > was.tick else was.doubt
            shift = round(shift / rule.resolution) * rule.resolution
            rebasing.rebase(own, past, shift)
            if retrained and not back and not rebasing.has_bias(own):  # nothing of the estimate is old
                own.filters["confirmed"] = own.memory.tick
            if retrained or doubt != standing:
                lab.change_bias(own, lab.SWAP, float(doubt))
        self._store(draft, t, past)
        return shift

    def _store(self, draft: Draft, t: int, past: Records[Prediction]) -> None:
        empty = LabHistory(log=draft.labs[t].log)
        draft.labs[t] = archive.appended(empty, past.tobytes(), self._schema.manifest.lab_window + 1)
