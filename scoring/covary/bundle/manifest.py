"""`manifest.json`: everything about a bundle that is not a graph or an array."""

from typing import Literal

from pydantic import BaseModel, ConfigDict, Field, JsonValue

FORMAT = 2
MAX_TAGS = 2000
NEVER = 1e30  # a limit that nothing reaches

Role = Literal["input", "monitor", "setpoint"]
Verdict = Literal["pass", "check", "fail"]


class FrozenModel(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)


class Tag(FrozenModel):
    """One live input. Numbers are in engineering units unless said otherwise."""

    name: str
    live_name: str | None = None  # what the control system calls it, if not `name`
    engineering_unit: str = ""
    role: Role = "input"
    levels: tuple[str, ...] = ()  # a categorical tag travels as the index of its level
    mean: float = 0.0
    scale: float = Field(default=1.0, gt=0)
    typical: float = 0.0  # stands in for a set-point or mode that has never reported
    low: float = 0.0  # the range seen in training
    high: float = 0.0
    margin: float = Field(default=1.0, gt=0)  # how far past that range the extrapolation limit lies
    instrument_low: float | None = None
    instrument_high: float | None = None
    sentinels: tuple[float, ...] = ()
    max_age: float | None = None  # seconds
    frozen_rows: int | None = None  # this many identical values in a row are a failure; None if rightly flat
    rests: tuple[Literal["low", "high"], ...] = ()  # ends of its range at which it stands still by nature
    spike: float | None = None  # a larger one-row jump that no other tag shares is a spike
    step: float | None = None  # the size of an ordinary move between two rows; None if rows are independent
    hidden_noise: float = 0.0  # what interpolation in the history may have smoothed away, in standard deviations
    related: bool = True  # part of the NLFA; a constant or categorical tag is not
    rebuild_error: float = 1.0  # held-out error of its value rebuilt from the others, in standard deviations
    offset_limit: float | None = Field(default=None, gt=0)  # the least sudden fault that is named, in the same unit
    # Variance of its innovations on the rows where it changes, over that on all: about k if it is read every k rows.
    update_ratio: float = Field(default=1.0, ge=1)
    redundant: bool = False  # whether the others know it well enough to stand in for it


class Calculated(FrozenModel):
    """A predictor input worked out from repaired tags."""

    name: str
    formula: str
    typical: float  # used where the formula has no finite value


class Feature(FrozenModel):
    """One column of the `predict` graph's input: the mean of `window` rows of a tag, ending `lag` rows ago."""

    tag: str
    lag: int = Field(default=0, ge=0)
    window: int = Field(default=1, ge=1)
    level: int | None = None  # for a categorical tag: 1 while it is at this level, else 0


class Drift(FrozenModel):
    """The held-out error as white noise, a part that fades, and a random walk. Variances, and times in rows."""

    noise: float = Field(gt=0)
    fading: float = Field(ge=0)
    fading_rows: float = Field(gt=0)
    walk: float = Field(ge=0)  # per row


class Member(FrozenModel):
    name: str
    error: float  # held-out RMSE, in engineering units
    weight: float
    error_without: float | None = None  # of the blend of the other members


class LabRule(FrozenModel):
    """How a file's column becomes lab results."""

    name: str
    sentinels: tuple[float, ...] = ()
    held: bool = False  # each result is repeated until the next
    valid: str | None = None  # condition under which a value is a result for this target
    delay: float = Field(default=0.0, ge=0)  # seconds from sampling to the row that shows the result
    sample_time: str | None = None  # or the column that holds the sampling time


class Target(LabRule):
    """One estimate. With `log`, the graph gives its logarithm, and the interval, bias and drift are in logs too."""

    engineering_unit: str = ""
    log: bool = False
    minimum: float | None = None  # physical limits
    maximum: float | None = None
    error: float  # the RMSE to expect, in engineering units
    half_width: float = Field(gt=0)  # of the 90% interval
    scatter: tuple[float, float] = (1.0, 0.0)  # a factor on its square: the intercept and slope in the raw prediction
    sensitivity: dict[str, float]  # RMS move of the graph's output per standard deviation of each tag
    drift: Drift
    deviation: float | None = Field(default=None, gt=0)  # standard deviation of the results learned
    history_rows: int | None = Field(default=None, gt=0)  # from the first of them to the last
    max_bias: float = Field(gt=0)
    members: tuple[Member, ...] = ()
    unit_offsets: dict[str, float] = {}  # the bias with which each unit that was learned from starts


class Alerting(FrozenModel):
    false_alert_rate: float = Field(default=0.01, gt=0, le=0.2)
    on_delay: int = Field(default=2, ge=1)  # rows above the limit before an alert is raised
    off_delay: int = Field(default=3, ge=1)  # rows below the deadband before it clears
    deadband: float = Field(default=0.15, ge=0, lt=1)  # as a share of the limit
    accept_after: int | None = Field(default=None, ge=1)  # rows after which what stands is taken as the new normal


class Limits(FrozenModel):
    """The value of each statistic at which its index reads 1."""

    instant: float = Field(default=NEVER, gt=0)  # squared residuals of one row
    smoothed: float = Field(default=NEVER, gt=0)  # their running mean
    shifted: float = Field(default=NEVER, gt=0)  # the squared running mean of the residuals
    dynamic: float = Field(default=NEVER, gt=0)  # running mean of the squared surprises, given the row before
    distance: float = Field(default=NEVER, gt=0)  # squared distance in factor space
    hole: float = Field(default=NEVER, gt=0)  # squared distance to the nearest operating mode
    memory: float = Field(default=0.0, ge=0, lt=1)  # weight of the past in the running means; 0 for independent rows
    drift_allowance: float = Field(default=0.0, ge=0)  # of any tag, in standard deviations; 0 if nothing wanders
    bend: float = Field(default=0.0, ge=0)  # squared residual that curvature may add, one deviation outside the ranges
    unsettled: float = Field(default=1.0, gt=0, le=1)  # share of rows whose innovations have heavy tails


class LagErrors(FrozenModel):
    """What it costs not to know a past row."""

    moves: dict[str, float]  # RMS change of each lagged tag from one row to the next
    per_lag: dict[str, tuple[float, ...]]  # by target: RMS change of the graph's output if that row is one move off
    far_moves: dict[str, float] = {}  # as `moves`, but across the deepest lag


Table = tuple[tuple[float | None, ...], ...]


class SelfTest(FrozenModel):
    """A few rows, and what the graphs made of them when the bundle was written."""

    values: Table
    corrected: Table  # the related tags, standardised
    predictions: Table  # as if each row had stood for ever; None where a bundle of format 1 does not tell


class LearnedRows(FrozenModel):
    """Rows that shaped a bundle, in a form by which `covary.bundle.provenance` knows them again."""

    use: Literal["training", "limits"]
    count: int | None = Field(ge=1)  # None if only the last few are known
    period: tuple[float, float] | None = None  # the times of the first and the last, if rows had times
    stride: int = Field(default=1, ge=1)
    checksums: str = ""  # of every `stride`th row: CRC-32, little-endian, in Base64


class Manifest(FrozenModel):
    format: int = FORMAT
    tags: tuple[Tag, ...] = Field(min_length=1, max_length=MAX_TAGS)
    unused: dict[str, Literal["lab", "ignored"]] = {}  # columns that callers may send, to no effect
    calculated: tuple[Calculated, ...] = ()
    features: tuple[Feature, ...] = ()
    targets: tuple[Target, ...] = ()
    lag_errors: LagErrors | None = None  # if absent, they are measured on the test rows
    pace_limit: float | None = Field(default=None, gt=1)  # see `covary.checks.feed`
    trained_on: tuple[float, float] | None = None  # the times of the first and last rows learned, if rows had times
    running: str | None = None  # condition under which the unit is running
    time_column: str | None = None
    unit_column: str | None = None  # in files and frames, the column that names the unit of each row
    period: float | None = Field(default=None, gt=0)  # seconds between rows; None if irregular or not known
    lab_window: int = Field(default=2048, ge=1)  # rows for which a lab result can still be matched
    alerting: Alerting = Alerting()
    limits: Limits
    reading: dict[str, JsonValue] = {}  # how the training files were read
    settings: dict[str, JsonValue] = {}  # the training configuration
    fingerprint: str = ""  # of the training table
    learned_from: tuple[LearnedRows, ...] = ()  # the training rows, then those of each new baseline
    parent: str | None = None  # the version that it was retrained or re-baselined from
    verdict: Verdict | None = None  # of training; None if the bundle does not record it
    forced: bool = False  # written although it failed
    files: dict[str, str] = {}  # part -> file name, which holds its checksum
    self_test: SelfTest | None = None
