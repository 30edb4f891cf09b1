"""Lab results beside the rows on which they were sampled, which may lie in an earlier chunk."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from covary.arrays import Bytes, Floats, Ints
from covary.bundle.manifest import Manifest
from covary.frames import LabSamples, on_sampling_rows
from covary.rows import Reason, Results, Status
from covary_training.evaluation.outcomes import TargetOutcome, outcome
from covary_training.evaluation.pairs import Pairs


class _ScoredRows(NamedTuple):
    """Scored rows that a lab result may belong to."""

    numbers: Ints
    times: Floats
    estimates: Floats
    target_status: Bytes
    reasons: NDArray[np.uint32]


class LabPairing:
    def __init__(self, manifest: Manifest) -> None:
        self._manifest, self._samples, self._rows = manifest, LabSamples(manifest.targets), 0
        self._past: _ScoredRows | None = None
        self._good = np.zeros(len(manifest.targets), np.int64)
        self._paired: list[list[Floats]] = [[np.empty((8, 0))] for _ in manifest.targets]

    def add(self, frame: pd.DataFrame, results: Results) -> None:
        self._rows += len(frame)
        self._good += (results.target_status == Status.GOOD).sum(axis=0)
        if not self._samples.present(frame):
            return
        numbers = np.arange(self._rows - len(frame), self._rows)
        past = _ScoredRows(numbers, results.times, results.estimates, results.target_status, results.reasons)
        if self._past:
            past = _ScoredRows._make(np.concatenate([self._past[k], past[k]]) for k in range(len(past)))
        samples = np.full((len(past.times), len(self._paired), 2), np.nan)
        samples[len(samples) - len(frame) :] = self._samples.take(frame, results.times)
        for t, lab in enumerate(on_sampling_rows(samples, past.times).T):
            rows = np.flatnonzero(np.isfinite(lab))
            sampled = _ScoredRows._make(field[rows] for field in past)
            value, _, low, high = sampled.estimates[:, t].T
            good, warming = sampled.target_status[:, t] == Status.GOOD, sampled.reasons & int(Reason.WARMING_UP)
            columns = [sampled.numbers, sampled.times, lab[rows], value, low, high, good, warming]
            self._paired[t].append(np.array(columns))
        self._past = _ScoredRows._make(field[-self._manifest.lab_window :] for field in past)

    def outcomes(self, timed: bool) -> list[TargetOutcome]:
        found = []
        for target, good_rows, parts in zip(self._manifest.targets, self._good, self._paired, strict=True):
            table = np.hstack(parts)
            rows, times, lab, value, low, high, good, warming = table[:, np.argsort(table[0], kind="stable")]
            results = Pairs(times if timed else rows, lab, value, low, high, timed)
            found.append(outcome(target, good_rows / self._rows, results, rows, good > 0, warming > 0))
        return found
