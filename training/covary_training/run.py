"""What a training run leaves behind."""

from dataclasses import dataclass
from pathlib import Path

from covary.model import Model
from covary_training.commissioning import PlantHistory
from covary_training.evaluation.replay import Replay
from covary_training.findings import Finding
from covary_training.monitoring import FittedMonitor
from covary_training.soft_sensor import Inputs
from covary_training.target_models import TargetModel


@dataclass(frozen=True, kw_only=True)
class Trained:
    """Everything that the summary and the report tell."""

    model: Model  # it has no version unless it was written
    folder: Path
    files: tuple[Path, ...]
    start: str | None  # `--from`
    end: str | None  # `--to`
    history: PlantHistory
    monitor: FittedMonitor
    replay: Replay
    inputs: Inputs | None  # None without targets
    target_models: tuple[TargetModel, ...]
    findings: tuple[Finding, ...]  # the gravest first
    config_file: Path
    report_file: Path | None
