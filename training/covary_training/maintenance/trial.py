"""Two models over the same files."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd

from covary.arrays import Bools, Floats
from covary.bundle.manifest import LearnedRows
from covary.bundle.provenance import Recogniser
from covary.evidence import Evidence, intervals
from covary.frames import FrameScorer, LabSamples, on_sampling_rows, to_rows
from covary.model import Model
from covary.rows import Results, Status
from covary_training.evaluation.files import DataFiles, delay_rows
from covary_training.progress import reached

CHUNK_ROWS = 20_000


class UnitRows(NamedTuple):
    name: str
    frames: tuple[pd.DataFrame, pd.DataFrame]  # as each model reads them
    learned: Bools  # (2, n)


@dataclass(frozen=True)
class Trial:
    models: tuple[Model, Model]  # live, candidate
    units: list[UnitRows]
    unsure: tuple[bool, bool]  # whether a model may have learned rows that are not marked

    @property
    def learned(self) -> Bools:
        return np.hstack([unit.learned for unit in self.units])

    def on_unseen_rows(self, lab_delay: int | str | None) -> Evidence:
        return self._evidence(lab_delay, unseen=True)

    def on_every_row(self, lab_delay: int | str | None) -> Evidence:
        return self._evidence(lab_delay, unseen=False)

    def _evidence(self, lab_delay: int | str | None, unseen: bool) -> Evidence:
        evidence = Evidence()
        for unit in self.units:
            wanted = ~(unit.learned.any(axis=0) & unseen)
            evidence.learned_rows += int((~wanted).sum())
            if wanted.any():
                self._score(evidence, unit.name, [frame[wanted] for frame in unit.frames], lab_delay)
        return evidence

    def _score(self, evidence: Evidence, unit: str, frames: list[pd.DataFrame], lab_delay: int | str | None) -> None:
        live, candidate = self.models
        scorers = [FrameScorer(model, delay_rows(model.manifest, lab_delay), unit) for model in self.models]
        shared = [name for name in live.schema.targets if name in candidate.schema.targets]
        times, running, estimates = list[Floats](), list[Bools](), {name: list[Floats]() for name in shared}
        for start in range(0, len(frames[0]), CHUNK_ROWS):
            both: list[Results] = [
                scorer.results(frame.iloc[start : start + CHUNK_ROWS])
                for scorer, frame in zip(scorers, frames, strict=True)
            ]
            evidence.count(*both)
            reached("scoring", min((start + CHUNK_ROWS) / len(frames[0]), 1.0))
            times.append(both[0].times)
            running.append((both[0].status != Status.BAD) | (both[1].status != Status.BAD))
            for name, parts in estimates.items():
                places = (model.schema.targets.index(name) for model in self.models)
                parts.append(np.hstack(list(map(intervals, both, places))))
        clock = np.concatenate(times)
        labs = on_sampling_rows(LabSamples(live.manifest.targets).take(frames[0], clock), clock)
        for name, parts in estimates.items():
            pairs = np.column_stack([labs[:, live.schema.targets.index(name)], np.vstack(parts)])
            earlier = evidence.pairs.get(name, pairs[:0])
            evidence.pairs[name] = np.vstack([earlier, pairs[np.isfinite(pairs).all(axis=1)]])
        first, second = (to_rows(model.schema, frame) for model, frame in zip(self.models, frames, strict=True))
        evidence.stretches.append((first.chosen(np.concatenate(running)), second.chosen(np.concatenate(running))))


def read_trial(live: Model, candidate: Model, files: DataFiles, by_time: bool = True) -> Trial:
    """Each model reads the files by its own rules, and marks the rows that it has learned."""
    models, units, unplaced = (live, candidate), [], (set[LearnedRows](), set[LearnedRows]())
    own, other = (
        {unit.unit or "": pd.concat(unit.frames(model.manifest)) for unit in files.units(model.manifest)}
        for model in models
    )
    if own.keys() != other.keys() or not all(own[name].index.equals(other[name].index) for name in own):
        raise ValueError(
            "the two bundles read these files into different rows, so they cannot be compared; "
            "give the reading options in which they differ, such as --period, --timezone or --unit-column"
        )
    for name in own:
        frames, marks = (own[name], other[name]), []
        for model, frame, records in zip(models, frames, unplaced, strict=True):
            recognise = Recogniser(model.manifest, by_time)
            marks.append(recognise(to_rows(model.schema, frame)))
            records |= recognise.unplaced
        units.append(UnitRows(name, frames, np.array(marks)))
    # What both have learned favours neither, as when one was re-baselined from the other.
    return Trial(models, units, (bool(unplaced[0]), bool(unplaced[1] - unplaced[0])))
