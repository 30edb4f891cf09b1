"""`covary compare` and `covary promote`: gather the evidence on a candidate, and act on it."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import pandas as pd

from covary.bundle import provenance, versions
from covary.bundle.history import Change
from covary.bundle.storage import BundleError, version_in
from covary.evidence import Evidence
from covary.model import Model, load
from covary.names import listing
from covary_training.evaluation.files import DataFiles
from covary_training.findings import Finding
from covary_training.maintenance.comparison import TRUSTED, Comparison, Review, compared, differences, fitness
from covary_training.maintenance.trial import Trial, read_trial
from covary_training.report.page import render_page


@dataclass(frozen=True)
class Sources:
    """Where the evidence comes from. The candidate must hold up on each."""

    files: DataFiles | None = None
    lab_delay: int | str | None = None
    unseen: bool = False  # the user vouches that rows are new to both, unless their values show otherwise
    shadow: Callable[[Model, Model], Evidence] | None = None  # given the live model and the candidate
    unattended: bool = False  # nobody reads the notes first, so a failed sensor could be learned as normal for good


def review(live: Model, candidate: Model, sources: Sources) -> Review:
    remarks, comparisons = [*fitness(candidate), *differences(live, candidate)], []
    if sources.files:
        comparisons.append(on_files(read_trial(live, candidate, sources.files, by_time=not sources.unseen), sources))
    if sources.shadow:
        evidence = sources.shadow(live, candidate)
        comparisons.append(compared(live, candidate, evidence, f"In shadow, on {evidence.rows:,} live rows"))
        if evidence.learned_rows:
            text = f"{evidence.learned_rows:,} live rows are left out, since one of the models has learned them."
            comparisons[-1].findings.append(Finding("note", "learned", text))
    if not comparisons:
        text = "There is nothing to compare the two on: give files of recent rows, or --shadow."
        remarks.append(Finding("check", "no_evidence", text))
    for comparison in comparisons if sources.unattended else ():
        comparison.findings = [replace(f, level="check") if f.kind == TRUSTED else f for f in comparison.findings]
    return Review(live, candidate, comparisons, remarks)


def on_files(trial: Trial, sources: Sources) -> Comparison:
    assert sources.files
    names, evidence = listing(path.name for path in sources.files.paths), trial.on_unseen_rows(sources.lab_delay)
    comparison = compared(*trial.models, evidence, f"On {evidence.rows:,} rows of {names} that neither has learned")
    comparison.findings += _learned(trial, sources.unseen)
    return comparison


def promote(
    candidate: Path,
    folder: Path,
    sources: Sources,
    *,
    force: bool = False,
    who: str | None = None,
    why: str = "",
    keep_versions: int | None = None,
) -> tuple[Review, Change | None]:
    """The change is None if the candidate was not put into service."""
    who, model, replaces = versions.signed(who, why), load(candidate), version_in(folder)
    try:
        found = review(load(folder), model, sources) if replaces else _first(candidate, model, folder, sources)
    except BundleError as error:
        broken = Finding("check", "live_damaged", f"The live model does not load: {error}.")
        found = Review(None, model, [], [*fitness(model), broken])
    if not (found.passed or force):
        return found, None
    return found, versions.promote(
        candidate,
        folder,
        version=model.version,
        replaces=found.live.version if found.live else replaces,
        who=who,
        why=why,
        forced=not found.passed,
        evidence=found.lines(),
        report=page(found, folder.resolve().name),
        keep=keep_versions,
    )


def page(found: Review, name: str, kind: str = "comparison") -> bytes:
    return render_page("comparison.html", name=name, kind=kind, review=found, data_period=provenance.data_period)


def _first(candidate: Path, model: Model, folder: Path, sources: Sources) -> Review:
    """For a folder that holds no model, which may be a slip in its name."""
    versions.refuse_repository(folder, candidate)
    remarks = [*fitness(model)]
    if sources.files or sources.shadow:
        text = f"{folder} holds no model to compare with. Check its name; a first model needs no files or --shadow."
        remarks.append(Finding("check", "no_live", text))
    return Review(None, model, [], remarks)


def _learned(trial: Trial, vouched: bool) -> Iterator[Finding]:
    timed = isinstance(trial.units[0].frames[0].index, pd.DatetimeIndex)
    for name, learned in zip(("live model", "candidate"), trial.learned, strict=True):
        if learned.any():
            text = f"The {name} was trained on {learned.sum():,} of the {len(learned):,} rows, which are left out."
            if learned.all() and timed and not vouched:
                text += " If they only share its dates, as another unit's would, add --unseen."
            yield Finding("note", "learned", text)
    if vouched:
        yield Finding("note", "vouched", "--unseen vouches that the rows compared are new to both models.")
    elif trial.unsure[1]:
        text = "The candidate does not record its training rows, and may have learned these. "
        yield Finding("check", "unrecorded", text + "If you know that it has not, add --unseen.")
    elif trial.unsure[0]:  # that can only count against the candidate
        text = "The live model does not record its training rows. If it has learned these, they flatter it."
        yield Finding("note", "unrecorded", text)
