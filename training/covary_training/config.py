"""What the engineer knows, as a validated TOML file. Whatever it leaves out is found from the data."""

import tomllib
from datetime import date, datetime
from pathlib import Path
from typing import Annotated, Any, Literal, Self, TypeVar

from pydantic import AfterValidator, Field, JsonValue, ValidationError, field_validator, model_validator

from covary.bundle.manifest import Alerting, FrozenModel
from covary.expressions import Expression
from covary_tables import ReadOptions
from covary_tables.options import span_seconds
from covary_training.monitoring import MonitorSettings
from covary_training.soft_sensor import ModelSettings

R = TypeVar("R", bound=FrozenModel)


Span = Annotated[str, AfterValidator(lambda text: span_seconds(text) and text)]
Formula = Annotated[str, AfterValidator(lambda text: Expression(text).text)]
Moment = int | datetime | date  # a row number from 0, or a time
ColumnRole = Literal["input", "monitor", "setpoint", "lab", "ignored"]


class TagConfig(FrozenModel):
    role: ColumnRole | None = None
    categorical: bool | None = None
    live_name: str | None = None
    engineering_unit: str | None = None
    range: tuple[float, float] | None = None  # of the instrument
    max_age: Span | None = None
    frozen_rows: int | None = Field(default=None, ge=0)  # 0 turns the check off
    sentinels: tuple[float, ...] = ()

    @model_validator(mode="after")
    def _rising(self) -> Self:
        if self.range and self.range[0] >= self.range[1]:
            raise ValueError("range must be [low, high]")
        return self


class TargetConfig(FrozenModel):
    minimum: float | None = None
    maximum: float | None = None
    log: bool = False
    gains: dict[str, Literal["+", "-"]] = {}
    valid: Formula | None = None
    held: bool | None = None
    parked: bool | None = None
    delay: Span | None = None
    sample_time: str | None = None
    max_bias: float | None = Field(default=None, gt=0)
    sentinels: tuple[float, ...] = ()

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.delay and self.sample_time:
            raise ValueError("give delay or sample_time, not both")
        if self.minimum is not None and self.maximum is not None and self.minimum >= self.maximum:
            raise ValueError("minimum must be below maximum")
        return self


class Config(FrozenModel):
    unit_column: str | None = None
    running: Formula | None = None
    exclude: tuple[tuple[Moment, Moment], ...] = ()
    lab_window: Span | Annotated[int, Field(ge=1)] | None = None
    reading: dict[str, JsonValue] = {}
    targets: dict[str, TargetConfig] = {}
    tags: dict[str, TagConfig] = {}
    calculated: dict[str, Formula] = {}
    model: ModelSettings = ModelSettings()
    monitor: MonitorSettings = MonitorSettings()
    alerting: Alerting = Alerting()

    @field_validator("reading")
    @classmethod
    def _readable(cls, reading: dict[str, Any]) -> dict[str, Any]:
        try:
            ReadOptions(**reading)
        except TypeError as error:
            raise ValueError(str(error).removeprefix("ReadOptions.__init__() got an ")) from None
        return reading


def read_toml(path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(path.read_text("utf-8-sig"))
    except ValueError as error:
        raise ValueError(f"{path} is not valid TOML in UTF-8: {error}") from None


def validated(kind: type[R], data: dict[str, Any], source: object) -> R:
    try:
        return kind.model_validate(data)
    except ValidationError as error:
        lines = [
            f"{'.'.join(map(str, each['loc']))}: {'unknown key' if each['type'] == 'extra_forbidden' else each['msg']}"
            for each in error.errors()
        ]
        hint = '\n(a name with dots or spaces needs quotes: [tags."TI-101.PV"])' if "unknown key" in str(lines) else ""
        raise ValueError(f"{source} is not a valid configuration:\n  " + "\n  ".join(lines[:10]) + hint) from None


def load_config(path: Path) -> Config:
    return validated(Config, read_toml(path), path)
