"""`covary retrain`: a candidate from newer files, with the settings of the live model."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from covary.bundle import versions
from covary.bundle.history import Change
from covary.model import Model, load
from covary.names import find
from covary_training.commissioning.periods import rows_within
from covary_training.config import Config, TagConfig, load_config, validated
from covary_training.evaluation.files import DataFiles
from covary_training.maintenance.comparison import Review
from covary_training.maintenance.promotion import Sources, promote, review
from covary_training.pipeline import earlier_rows, train

CANDIDATE = "candidate"


@dataclass(frozen=True)
class Retrained:
    review: Review | None = None  # None if there was nothing new to compare
    change: Change | None = None
    kept: str = ""  # without a change, a sentence that says so
    undecided: bool = False  # the comparison left a point for a person


def retrain(
    folder: Path,
    files: DataFiles,
    *,
    hold_out: float,
    config: Path | None = None,
    output: Path | None = None,
    shadow: bool = False,
    lab_delay: int | str | None = None,
    who: str | None = None,
    why: str = "",
    keep_versions: int | None = None,
    progress: Callable[[str], None] = lambda _: None,
) -> Retrained:
    """Train on all but the last `hold_out` of the rows, compare on those, and promote or shadow what holds up."""
    who, why, output = versions.signed(who, why), why or "covary retrain", output or folder / CANDIDATE
    if output.resolve() == folder.resolve():
        raise ValueError(f"-o would overwrite {folder} before any comparison; choose another folder")
    live = load(folder)
    settings = load_config(config) if config else _inherited(live, files, hold_out)
    candidate = train(
        files.paths,
        () if settings.targets else live.schema.targets,
        output=output,
        config=settings,
        reading=files.reading,
        start=files.start,
        end=files.end,
        hold_out=hold_out,
        parent=live.version,
        progress=progress,
    ).model
    if candidate.manifest.model_copy(update={"parent": live.manifest.parent}) == live.manifest:
        return Retrained(kept=f"{folder} keeps its model, which was trained on these very rows.")
    if versions.settled(folder).rolled_back(version := candidate.version):
        return Retrained(
            kept=f"{folder} keeps its model: these rows give version {version} again, which was rolled back."
        )
    sources = Sources(files, lab_delay, unattended=True)
    if shadow:
        found = review(live, candidate, sources)
        change = versions.start_shadow(output, folder, version, who, why, keep_versions) if found.passed else None
    else:
        found, change = promote(output, folder, sources, who=who, why=why, keep_versions=keep_versions)
    if change:
        return Retrained(found, change)
    kept = f"{folder} keeps its model. The candidate and its report are in {output}."
    return Retrained(found, kept=kept, undecided=any(finding.level == "check" for finding in found.findings))


def _inherited(live: Model, files: DataFiles, hold_out: float) -> Config:
    """Every column keeps the role that it has in service, so that callers need not change."""
    manifest = live.manifest
    config = validated(Config, dict(manifest.settings), "the live model's settings")
    if any(isinstance(moment, int) for period in config.exclude for moment in period):
        raise ValueError("the live model excludes rows by number, which may be others in these files; give --config")
    frames = [earlier_rows(pd.concat(unit.frames(manifest)), hold_out) for unit in files.units(manifest)]
    # An export that rolls on leaves old periods behind.
    exclude = tuple(period for period in config.exclude if any(rows_within(frame, *period).any() for frame in frames))
    columns = [str(name) for name in frames[0].columns]
    roles: dict[str, str] = {name: "ignored" for name in columns if not live.schema.knows(name)}
    roles |= {name: role for name, role in manifest.unused.items() if name in columns}
    roles |= {tag.name: tag.role for tag in manifest.tags}
    levels = {tag.name for tag in manifest.tags if tag.levels}
    given = {match: tag for name, tag in config.tags.items() if (match := find(name, roles))}
    tags = {
        name: given.get(name, TagConfig()).model_copy(update={"role": role, "categorical": name in levels})
        for name, role in roles.items()
    }
    return config.model_copy(update={"exclude": exclude, "tags": tags})
