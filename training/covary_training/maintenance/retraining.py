"""`covary retrain`: a candidate from newer files, with the settings of the live model."""

from collections.abc import Callable
from pathlib import Path

import pandas as pd

from covary.model import Model
from covary.names import find
from covary_training.commissioning.periods import rows_within
from covary_training.config import Config, TagConfig, load_config, validated
from covary_training.evaluation.files import DataFiles
from covary_training.pipeline import earlier_rows, train
from covary_training.run import Trained


def retrain(
    live: Model, files: DataFiles, output: Path, hold_out: float, config: Path | None, progress: Callable[[str], None]
) -> Trained:
    """The last `hold_out` of the rows stay unseen, for the comparison."""
    settings = load_config(config) if config else _inherited(live, files, hold_out)
    return train(
        files.paths,
        live.schema.targets if not settings.targets else (),
        output=output,
        config=settings,
        reading=files.reading,
        hold_out=hold_out,
        parent=live.version,
        progress=progress,
    )


def is_same(live: Model, candidate: Model) -> bool:
    """Whether it learned the very rows that the live model did, to the same effect."""
    return candidate.manifest.model_copy(update={"parent": live.manifest.parent}) == live.manifest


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
