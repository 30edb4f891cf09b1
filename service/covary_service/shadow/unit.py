"""One unit under a candidate. It only reads what the live model has done, so it can change no answer.

Lab results and commands are taken from the live state, which has them whichever replica they were sent to.
"""

import time
from collections.abc import Sequence
from contextlib import suppress

import numpy as np

from covary import Model, commands
from covary.arrays import Floats
from covary.bundle.provenance import Recogniser
from covary.errors import InputError
from covary.evidence import Evidence, Translation, intervals
from covary.prediction.lab import LabOutcome
from covary.rows import Results, Rows, Status
from covary.state.overrides import AUTOMATIC
from covary.state.stored import State

MOST_PAIRS = 2000  # the latest, for each target
SAMPLE_ROWS, SAMPLE_VALUES, LEAST_SAMPLE_ROWS = 1000, 100_000, 200  # kept to try faults on

LabResult = tuple[str, float, float]  # target, sampling time, value


class _Ring:
    """The latest rows of a table."""

    def __init__(self, rows: int, columns: int) -> None:
        self._table, self._added = np.zeros((rows, columns)), 0

    def add(self, rows: Floats) -> None:
        last = rows[-len(self._table) :]
        self._table[(self._added + np.arange(len(last))) % len(self._table)] = last
        self._added += len(last)

    def rows(self) -> Floats:
        return np.roll(self._table[: self._added], -self._added, axis=0)


class ShadowUnit:
    def __init__(self, live: Model, candidate: Model, name: str, before: State | None) -> None:
        """The candidate takes over the live state, as it would if it were promoted now."""
        self._live, self._candidate, self._translate = live, candidate, Translation(live.schema, candidate.schema)
        self._state = commands.first_state(candidate, name) if before is None else candidate.adopt(before)
        self._name, self._followed = name, live.fresh_state() if before is None else before
        self._recognisers = Recogniser(live.manifest), Recogniser(candidate.manifest)
        self._shared = [target for target in live.schema.targets if target in candidate.schema.targets]
        self._estimates = _Ring(live.manifest.lab_window + 1, 1 + 6 * len(self._shared))  # time, then as in `pairs`
        width = len(live.schema.tags)
        self._sample = _Ring(min(SAMPLE_ROWS, max(SAMPLE_VALUES // width, LEAST_SAMPLE_ROWS)), 1 + width)
        self.pairs: dict[str, dict[float, Floats]] = {target: {} for target in self._shared}  # by their row's time
        self.latest: dict[str, float] = {}  # the candidate's estimates

    def is_behind(self, state: State) -> bool:
        """Whether the live unit has had a lab result or a command that the candidate has not."""
        logs = ([labs.log for labs in each.labs] for each in (state, self._followed))
        return next(logs) != next(logs) or state.overrides.log != self._followed.overrides.log

    def catch_up(self, state: State) -> None:
        known, now = self._lab_results(self._followed), self._lab_results(state)
        for target, sampled_at, _ in known - now:  # retracted or corrected; or only too old to be listed
            if sampled_at >= min((each[1] for each in now if each[0] == target), default=0.0):
                self._pair(target, sampled_at, np.nan)
        for target, sampled_at, value in sorted(now - known):
            self._state = commands.submit_lab(self._candidate, self._state, target, value, sampled_at)[1]
            self._pair(target, sampled_at, value)
        for command in state.overrides.log:
            if command.who != AUTOMATIC and command not in self._followed.overrides.log:
                with suppress(InputError):  # it need not make sense for the candidate
                    self._state = commands.apply(self._candidate, self._state, command, self._name)
                if command.action == "retract_lab" and command.name in self._shared and command.value is not None:
                    self._pair(command.name, command.value, np.nan)
        self._followed = state

    def score(self, rows: Rows, live: Results, evidence: Evidence) -> None:
        # On the live model's clock, which also counts rows that the candidate has missed.
        own = self._translate(rows)
        state = commands.expire(self._candidate, self._state, time.time())
        results, self._state = self._candidate.step(state, own._replace(times=live.times))
        self.latest = dict(zip(self._candidate.schema.targets, results.estimates[-1, :, 0].tolist(), strict=True))
        unseen = ~(self._recognisers[0](rows) | self._recognisers[1](own))
        evidence.learned_rows += int((~unseen).sum())
        evidence.count(live.chosen(unseen), results.chosen(unseen))
        both: Sequence[tuple[Model, Results]] = ((self._live, live), (self._candidate, results))
        columns = [intervals(each, model.schema.targets.index(name)) for name in self._shared for model, each in both]
        table = np.column_stack([live.times, *columns])
        table[~unseen, 1:] = np.nan
        self._estimates.add(table)
        running = (live.status != Status.BAD) | (results.status != Status.BAD)
        values = rows.values if rows.distrusted is None else np.where(rows.distrusted, np.nan, rows.values)
        self._sample.add(np.column_stack([live.times, values])[unseen & running])

    def sample(self) -> Rows:
        """The latest running rows, in the live model's order."""
        table = self._sample.rows()
        return Rows(table[:, 1:], table[:, 0])

    def _lab_results(self, state: State) -> set[LabResult]:
        """Also those that the live model found implausible, since it may be the one that is wrong."""
        return {
            (summary.target, sampled_at, value)
            for summary in commands.lab_summary(self._live, state)
            for sampled_at, value, outcome in summary.results
            if summary.target in self._shared and outcome != LabOutcome.RETRACTED
        }

    def _pair(self, target: str, sampled_at: float, value: float) -> None:
        """With the estimates that were given for the nearest row. NaN takes a result back."""
        table, pairs, first = self._estimates.rows(), self.pairs[target], 1 + 6 * self._shared.index(target)
        if not len(table):
            return
        row = table[np.argmin(np.abs(table[:, 0] - sampled_at))]
        spacing = self._live.manifest.period or (np.median(np.diff(table[:, 0])) if len(table) > 1 else 0.0)
        if abs(row[0] - sampled_at) <= spacing / 2:
            pairs.pop(row[0], None)
            if np.isfinite(pair := np.r_[value, row[first : first + 6]]).all():
                pairs[row[0]] = pair
        if len(pairs) > MOST_PAIRS:
            del pairs[next(iter(pairs))]
