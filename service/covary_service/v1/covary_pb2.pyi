from google.protobuf.internal import containers as _containers
from google.protobuf.internal import enum_type_wrapper as _enum_type_wrapper
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from typing import ClassVar as _ClassVar, Iterable as _Iterable, Mapping as _Mapping, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class Quality(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
    __slots__ = ()
    QUALITY_UNSPECIFIED: _ClassVar[Quality]
    QUALITY_GOOD: _ClassVar[Quality]
    QUALITY_UNCERTAIN: _ClassVar[Quality]
    QUALITY_BAD: _ClassVar[Quality]

class Detail(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
    __slots__ = ()
    DETAIL_UNSPECIFIED: _ClassVar[Detail]
    DETAIL_CORRECTED: _ClassVar[Detail]
    DETAIL_CONTRIBUTIONS: _ClassVar[Detail]
    DETAIL_EXCESS: _ClassVar[Detail]
    DETAIL_OFFSETS: _ClassVar[Detail]
    DETAIL_PROBABILITIES: _ClassVar[Detail]

class Status(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
    __slots__ = ()
    STATUS_UNSPECIFIED: _ClassVar[Status]
    STATUS_GOOD: _ClassVar[Status]
    STATUS_UNCERTAIN: _ClassVar[Status]
    STATUS_BAD: _ClassVar[Status]

class Reason(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
    __slots__ = ()
    REASON_UNSPECIFIED: _ClassVar[Reason]
    REASON_MISSING: _ClassVar[Reason]
    REASON_BAD_QUALITY: _ClassVar[Reason]
    REASON_STALE: _ClassVar[Reason]
    REASON_INSTRUMENT_RANGE: _ClassVar[Reason]
    REASON_SPIKE: _ClassVar[Reason]
    REASON_FROZEN: _ClassVar[Reason]
    REASON_INCONSISTENT: _ClassVar[Reason]
    REASON_OUT_OF_SERVICE: _ClassVar[Reason]
    REASON_COLLINEARITY: _ClassVar[Reason]
    REASON_PROCESS_UPSET: _ClassVar[Reason]
    REASON_EXTRAPOLATION: _ClassVar[Reason]
    REASON_WARMING_UP: _ClassVar[Reason]
    REASON_GAP: _ClassVar[Reason]
    REASON_REPEATED: _ClassVar[Reason]
    REASON_OUT_OF_ORDER: _ClassVar[Reason]
    REASON_NOT_RUNNING: _ClassVar[Reason]
    REASON_TOO_FEW_TAGS: _ClassVar[Reason]
    REASON_BIAS_AT_LIMIT: _ClassVar[Reason]
    REASON_STATE_UNAVAILABLE: _ClassVar[Reason]
    REASON_STATE_LOST: _ClassVar[Reason]
    REASON_DEAD_FEED: _ClassVar[Reason]
    REASON_UNUSUAL_PACE: _ClassVar[Reason]
    REASON_NO_CORRECTED_VALUE: _ClassVar[Reason]
    REASON_UNCONFIRMED: _ClassVar[Reason]
    REASON_LAB_OVERDUE: _ClassVar[Reason]
    REASON_SENSOR_OR_PROCESS: _ClassVar[Reason]

class Action(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
    __slots__ = ()
    ACTION_UNSPECIFIED: _ClassVar[Action]
    ACTION_TAKE_OUT: _ClassVar[Action]
    ACTION_RETURN: _ClassVar[Action]
    ACTION_ACCEPT_OFFSET: _ClassVar[Action]
    ACTION_SET_BIAS: _ClassVar[Action]
    ACTION_FREEZE_BIAS: _ClassVar[Action]
    ACTION_UNFREEZE_BIAS: _ClassVar[Action]
    ACTION_RESET_BIAS: _ClassVar[Action]
    ACTION_RETRACT_LAB: _ClassVar[Action]
    ACTION_CONFIRM: _ClassVar[Action]
    ACTION_ACCEPT_NORMAL: _ClassVar[Action]
    ACTION_UNDO_ACCEPT: _ClassVar[Action]
QUALITY_UNSPECIFIED: Quality
QUALITY_GOOD: Quality
QUALITY_UNCERTAIN: Quality
QUALITY_BAD: Quality
DETAIL_UNSPECIFIED: Detail
DETAIL_CORRECTED: Detail
DETAIL_CONTRIBUTIONS: Detail
DETAIL_EXCESS: Detail
DETAIL_OFFSETS: Detail
DETAIL_PROBABILITIES: Detail
STATUS_UNSPECIFIED: Status
STATUS_GOOD: Status
STATUS_UNCERTAIN: Status
STATUS_BAD: Status
REASON_UNSPECIFIED: Reason
REASON_MISSING: Reason
REASON_BAD_QUALITY: Reason
REASON_STALE: Reason
REASON_INSTRUMENT_RANGE: Reason
REASON_SPIKE: Reason
REASON_FROZEN: Reason
REASON_INCONSISTENT: Reason
REASON_OUT_OF_SERVICE: Reason
REASON_COLLINEARITY: Reason
REASON_PROCESS_UPSET: Reason
REASON_EXTRAPOLATION: Reason
REASON_WARMING_UP: Reason
REASON_GAP: Reason
REASON_REPEATED: Reason
REASON_OUT_OF_ORDER: Reason
REASON_NOT_RUNNING: Reason
REASON_TOO_FEW_TAGS: Reason
REASON_BIAS_AT_LIMIT: Reason
REASON_STATE_UNAVAILABLE: Reason
REASON_STATE_LOST: Reason
REASON_DEAD_FEED: Reason
REASON_UNUSUAL_PACE: Reason
REASON_NO_CORRECTED_VALUE: Reason
REASON_UNCONFIRMED: Reason
REASON_LAB_OVERDUE: Reason
REASON_SENSOR_OR_PROCESS: Reason
ACTION_UNSPECIFIED: Action
ACTION_TAKE_OUT: Action
ACTION_RETURN: Action
ACTION_ACCEPT_OFFSET: Action
ACTION_SET_BIAS: Action
ACTION_FREEZE_BIAS: Action
ACTION_UNFREEZE_BIAS: Action
ACTION_RESET_BIAS: Action
ACTION_RETRACT_LAB: Action
ACTION_CONFIRM: Action
ACTION_ACCEPT_NORMAL: Action
ACTION_UNDO_ACCEPT: Action

class ScoreRequest(_message.Message):
    __slots__ = ("model", "unit", "sequence", "rows", "packed", "details", "model_version", "packed_reply")
    MODEL_FIELD_NUMBER: _ClassVar[int]
    UNIT_FIELD_NUMBER: _ClassVar[int]
    SEQUENCE_FIELD_NUMBER: _ClassVar[int]
    ROWS_FIELD_NUMBER: _ClassVar[int]
    PACKED_FIELD_NUMBER: _ClassVar[int]
    DETAILS_FIELD_NUMBER: _ClassVar[int]
    MODEL_VERSION_FIELD_NUMBER: _ClassVar[int]
    PACKED_REPLY_FIELD_NUMBER: _ClassVar[int]
    model: str
    unit: str
    sequence: int
    rows: _containers.RepeatedCompositeFieldContainer[Row]
    packed: PackedRows
    details: _containers.RepeatedScalarFieldContainer[Detail]
    model_version: str
    packed_reply: bool
    def __init__(self, model: _Optional[str] = ..., unit: _Optional[str] = ..., sequence: _Optional[int] = ..., rows: _Optional[_Iterable[_Union[Row, _Mapping]]] = ..., packed: _Optional[_Union[PackedRows, _Mapping]] = ..., details: _Optional[_Iterable[_Union[Detail, str]]] = ..., model_version: _Optional[str] = ..., packed_reply: bool = ...) -> None: ...

class Row(_message.Message):
    __slots__ = ("values", "levels", "time", "quality", "ages")
    class ValuesEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: float
        def __init__(self, key: _Optional[str] = ..., value: _Optional[float] = ...) -> None: ...
    class LevelsEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: str
        def __init__(self, key: _Optional[str] = ..., value: _Optional[str] = ...) -> None: ...
    class QualityEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: Quality
        def __init__(self, key: _Optional[str] = ..., value: _Optional[_Union[Quality, str]] = ...) -> None: ...
    class AgesEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: float
        def __init__(self, key: _Optional[str] = ..., value: _Optional[float] = ...) -> None: ...
    VALUES_FIELD_NUMBER: _ClassVar[int]
    LEVELS_FIELD_NUMBER: _ClassVar[int]
    TIME_FIELD_NUMBER: _ClassVar[int]
    QUALITY_FIELD_NUMBER: _ClassVar[int]
    AGES_FIELD_NUMBER: _ClassVar[int]
    values: _containers.ScalarMap[str, float]
    levels: _containers.ScalarMap[str, str]
    time: float
    quality: _containers.ScalarMap[str, Quality]
    ages: _containers.ScalarMap[str, float]
    def __init__(self, values: _Optional[_Mapping[str, float]] = ..., levels: _Optional[_Mapping[str, str]] = ..., time: _Optional[float] = ..., quality: _Optional[_Mapping[str, Quality]] = ..., ages: _Optional[_Mapping[str, float]] = ...) -> None: ...

class PackedRows(_message.Message):
    __slots__ = ("tags", "values", "times", "quality", "ages")
    TAGS_FIELD_NUMBER: _ClassVar[int]
    VALUES_FIELD_NUMBER: _ClassVar[int]
    TIMES_FIELD_NUMBER: _ClassVar[int]
    QUALITY_FIELD_NUMBER: _ClassVar[int]
    AGES_FIELD_NUMBER: _ClassVar[int]
    tags: _containers.RepeatedScalarFieldContainer[str]
    values: bytes
    times: bytes
    quality: bytes
    ages: bytes
    def __init__(self, tags: _Optional[_Iterable[str]] = ..., values: _Optional[bytes] = ..., times: _Optional[bytes] = ..., quality: _Optional[bytes] = ..., ages: _Optional[bytes] = ...) -> None: ...

class ScoreResponse(_message.Message):
    __slots__ = ("model_version", "rows", "packed", "repeated_rows", "new_unit", "overrides")
    MODEL_VERSION_FIELD_NUMBER: _ClassVar[int]
    ROWS_FIELD_NUMBER: _ClassVar[int]
    PACKED_FIELD_NUMBER: _ClassVar[int]
    REPEATED_ROWS_FIELD_NUMBER: _ClassVar[int]
    NEW_UNIT_FIELD_NUMBER: _ClassVar[int]
    OVERRIDES_FIELD_NUMBER: _ClassVar[int]
    model_version: str
    rows: _containers.RepeatedCompositeFieldContainer[RowResult]
    packed: PackedResults
    repeated_rows: int
    new_unit: bool
    overrides: Overrides
    def __init__(self, model_version: _Optional[str] = ..., rows: _Optional[_Iterable[_Union[RowResult, _Mapping]]] = ..., packed: _Optional[_Union[PackedResults, _Mapping]] = ..., repeated_rows: _Optional[int] = ..., new_unit: bool = ..., overrides: _Optional[_Union[Overrides, _Mapping]] = ...) -> None: ...

class RowResult(_message.Message):
    __slots__ = ("time", "status", "reasons", "collinearity", "extrapolation", "collinearity_alert", "extrapolation_alert", "suspects", "estimates", "corrected", "contributions", "excess", "offsets", "probabilities", "process_change", "drift")
    class EstimatesEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: Estimate
        def __init__(self, key: _Optional[str] = ..., value: _Optional[_Union[Estimate, _Mapping]] = ...) -> None: ...
    class CorrectedEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: float
        def __init__(self, key: _Optional[str] = ..., value: _Optional[float] = ...) -> None: ...
    class ContributionsEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: float
        def __init__(self, key: _Optional[str] = ..., value: _Optional[float] = ...) -> None: ...
    class ExcessEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: float
        def __init__(self, key: _Optional[str] = ..., value: _Optional[float] = ...) -> None: ...
    class OffsetsEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: float
        def __init__(self, key: _Optional[str] = ..., value: _Optional[float] = ...) -> None: ...
    class ProbabilitiesEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: float
        def __init__(self, key: _Optional[str] = ..., value: _Optional[float] = ...) -> None: ...
    TIME_FIELD_NUMBER: _ClassVar[int]
    STATUS_FIELD_NUMBER: _ClassVar[int]
    REASONS_FIELD_NUMBER: _ClassVar[int]
    COLLINEARITY_FIELD_NUMBER: _ClassVar[int]
    EXTRAPOLATION_FIELD_NUMBER: _ClassVar[int]
    COLLINEARITY_ALERT_FIELD_NUMBER: _ClassVar[int]
    EXTRAPOLATION_ALERT_FIELD_NUMBER: _ClassVar[int]
    SUSPECTS_FIELD_NUMBER: _ClassVar[int]
    ESTIMATES_FIELD_NUMBER: _ClassVar[int]
    CORRECTED_FIELD_NUMBER: _ClassVar[int]
    CONTRIBUTIONS_FIELD_NUMBER: _ClassVar[int]
    EXCESS_FIELD_NUMBER: _ClassVar[int]
    OFFSETS_FIELD_NUMBER: _ClassVar[int]
    PROBABILITIES_FIELD_NUMBER: _ClassVar[int]
    PROCESS_CHANGE_FIELD_NUMBER: _ClassVar[int]
    DRIFT_FIELD_NUMBER: _ClassVar[int]
    time: float
    status: Status
    reasons: _containers.RepeatedScalarFieldContainer[Reason]
    collinearity: float
    extrapolation: float
    collinearity_alert: bool
    extrapolation_alert: bool
    suspects: _containers.RepeatedCompositeFieldContainer[Suspect]
    estimates: _containers.MessageMap[str, Estimate]
    corrected: _containers.ScalarMap[str, float]
    contributions: _containers.ScalarMap[str, float]
    excess: _containers.ScalarMap[str, float]
    offsets: _containers.ScalarMap[str, float]
    probabilities: _containers.ScalarMap[str, float]
    process_change: float
    drift: float
    def __init__(self, time: _Optional[float] = ..., status: _Optional[_Union[Status, str]] = ..., reasons: _Optional[_Iterable[_Union[Reason, str]]] = ..., collinearity: _Optional[float] = ..., extrapolation: _Optional[float] = ..., collinearity_alert: bool = ..., extrapolation_alert: bool = ..., suspects: _Optional[_Iterable[_Union[Suspect, _Mapping]]] = ..., estimates: _Optional[_Mapping[str, Estimate]] = ..., corrected: _Optional[_Mapping[str, float]] = ..., contributions: _Optional[_Mapping[str, float]] = ..., excess: _Optional[_Mapping[str, float]] = ..., offsets: _Optional[_Mapping[str, float]] = ..., probabilities: _Optional[_Mapping[str, float]] = ..., process_change: _Optional[float] = ..., drift: _Optional[float] = ...) -> None: ...

class Suspect(_message.Message):
    __slots__ = ("tag", "causes", "corrected", "fault", "probability", "offset")
    TAG_FIELD_NUMBER: _ClassVar[int]
    CAUSES_FIELD_NUMBER: _ClassVar[int]
    CORRECTED_FIELD_NUMBER: _ClassVar[int]
    FAULT_FIELD_NUMBER: _ClassVar[int]
    PROBABILITY_FIELD_NUMBER: _ClassVar[int]
    OFFSET_FIELD_NUMBER: _ClassVar[int]
    tag: str
    causes: _containers.RepeatedScalarFieldContainer[Reason]
    corrected: float
    fault: str
    probability: float
    offset: float
    def __init__(self, tag: _Optional[str] = ..., causes: _Optional[_Iterable[_Union[Reason, str]]] = ..., corrected: _Optional[float] = ..., fault: _Optional[str] = ..., probability: _Optional[float] = ..., offset: _Optional[float] = ...) -> None: ...

class Estimate(_message.Message):
    __slots__ = ("value", "raw", "low", "high", "status")
    VALUE_FIELD_NUMBER: _ClassVar[int]
    RAW_FIELD_NUMBER: _ClassVar[int]
    LOW_FIELD_NUMBER: _ClassVar[int]
    HIGH_FIELD_NUMBER: _ClassVar[int]
    STATUS_FIELD_NUMBER: _ClassVar[int]
    value: float
    raw: float
    low: float
    high: float
    status: Status
    def __init__(self, value: _Optional[float] = ..., raw: _Optional[float] = ..., low: _Optional[float] = ..., high: _Optional[float] = ..., status: _Optional[_Union[Status, str]] = ...) -> None: ...

class PackedResults(_message.Message):
    __slots__ = ("tags", "targets", "times", "status", "reasons", "indices", "alerts", "changes", "suspects", "corrected", "contributions", "excess", "estimates", "target_status", "offsets", "probabilities", "process_change", "drift", "causes", "marks", "onsets")
    TAGS_FIELD_NUMBER: _ClassVar[int]
    TARGETS_FIELD_NUMBER: _ClassVar[int]
    TIMES_FIELD_NUMBER: _ClassVar[int]
    STATUS_FIELD_NUMBER: _ClassVar[int]
    REASONS_FIELD_NUMBER: _ClassVar[int]
    INDICES_FIELD_NUMBER: _ClassVar[int]
    ALERTS_FIELD_NUMBER: _ClassVar[int]
    CHANGES_FIELD_NUMBER: _ClassVar[int]
    SUSPECTS_FIELD_NUMBER: _ClassVar[int]
    CORRECTED_FIELD_NUMBER: _ClassVar[int]
    CONTRIBUTIONS_FIELD_NUMBER: _ClassVar[int]
    EXCESS_FIELD_NUMBER: _ClassVar[int]
    ESTIMATES_FIELD_NUMBER: _ClassVar[int]
    TARGET_STATUS_FIELD_NUMBER: _ClassVar[int]
    OFFSETS_FIELD_NUMBER: _ClassVar[int]
    PROBABILITIES_FIELD_NUMBER: _ClassVar[int]
    PROCESS_CHANGE_FIELD_NUMBER: _ClassVar[int]
    DRIFT_FIELD_NUMBER: _ClassVar[int]
    CAUSES_FIELD_NUMBER: _ClassVar[int]
    MARKS_FIELD_NUMBER: _ClassVar[int]
    ONSETS_FIELD_NUMBER: _ClassVar[int]
    tags: _containers.RepeatedScalarFieldContainer[str]
    targets: _containers.RepeatedScalarFieldContainer[str]
    times: bytes
    status: bytes
    reasons: bytes
    indices: bytes
    alerts: bytes
    changes: bytes
    suspects: bytes
    corrected: bytes
    contributions: bytes
    excess: bytes
    estimates: bytes
    target_status: bytes
    offsets: bytes
    probabilities: bytes
    process_change: bytes
    drift: bytes
    causes: bytes
    marks: bytes
    onsets: bytes
    def __init__(self, tags: _Optional[_Iterable[str]] = ..., targets: _Optional[_Iterable[str]] = ..., times: _Optional[bytes] = ..., status: _Optional[bytes] = ..., reasons: _Optional[bytes] = ..., indices: _Optional[bytes] = ..., alerts: _Optional[bytes] = ..., changes: _Optional[bytes] = ..., suspects: _Optional[bytes] = ..., corrected: _Optional[bytes] = ..., contributions: _Optional[bytes] = ..., excess: _Optional[bytes] = ..., estimates: _Optional[bytes] = ..., target_status: _Optional[bytes] = ..., offsets: _Optional[bytes] = ..., probabilities: _Optional[bytes] = ..., process_change: _Optional[bytes] = ..., drift: _Optional[bytes] = ..., causes: _Optional[bytes] = ..., marks: _Optional[bytes] = ..., onsets: _Optional[bytes] = ...) -> None: ...

class Overrides(_message.Message):
    __slots__ = ("out_of_service", "offsets", "frozen")
    class OutOfServiceEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: float
        def __init__(self, key: _Optional[str] = ..., value: _Optional[float] = ...) -> None: ...
    class OffsetsEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: float
        def __init__(self, key: _Optional[str] = ..., value: _Optional[float] = ...) -> None: ...
    OUT_OF_SERVICE_FIELD_NUMBER: _ClassVar[int]
    OFFSETS_FIELD_NUMBER: _ClassVar[int]
    FROZEN_FIELD_NUMBER: _ClassVar[int]
    out_of_service: _containers.ScalarMap[str, float]
    offsets: _containers.ScalarMap[str, float]
    frozen: _containers.RepeatedScalarFieldContainer[str]
    def __init__(self, out_of_service: _Optional[_Mapping[str, float]] = ..., offsets: _Optional[_Mapping[str, float]] = ..., frozen: _Optional[_Iterable[str]] = ...) -> None: ...

class ScoreStreamRequest(_message.Message):
    __slots__ = ("request",)
    REQUEST_FIELD_NUMBER: _ClassVar[int]
    request: ScoreRequest
    def __init__(self, request: _Optional[_Union[ScoreRequest, _Mapping]] = ...) -> None: ...

class ScoreStreamResponse(_message.Message):
    __slots__ = ("response", "refusal", "unsaved_from")
    RESPONSE_FIELD_NUMBER: _ClassVar[int]
    REFUSAL_FIELD_NUMBER: _ClassVar[int]
    UNSAVED_FROM_FIELD_NUMBER: _ClassVar[int]
    response: ScoreResponse
    refusal: Refusal
    unsaved_from: int
    def __init__(self, response: _Optional[_Union[ScoreResponse, _Mapping]] = ..., refusal: _Optional[_Union[Refusal, _Mapping]] = ..., unsaved_from: _Optional[int] = ...) -> None: ...

class Refusal(_message.Message):
    __slots__ = ("code", "message")
    CODE_FIELD_NUMBER: _ClassVar[int]
    MESSAGE_FIELD_NUMBER: _ClassVar[int]
    code: int
    message: str
    def __init__(self, code: _Optional[int] = ..., message: _Optional[str] = ...) -> None: ...

class NextSequenceRequest(_message.Message):
    __slots__ = ("model", "unit")
    MODEL_FIELD_NUMBER: _ClassVar[int]
    UNIT_FIELD_NUMBER: _ClassVar[int]
    model: str
    unit: str
    def __init__(self, model: _Optional[str] = ..., unit: _Optional[str] = ...) -> None: ...

class NextSequenceResponse(_message.Message):
    __slots__ = ("sequence", "known_unit")
    SEQUENCE_FIELD_NUMBER: _ClassVar[int]
    KNOWN_UNIT_FIELD_NUMBER: _ClassVar[int]
    sequence: int
    known_unit: bool
    def __init__(self, sequence: _Optional[int] = ..., known_unit: bool = ...) -> None: ...

class ListModelsRequest(_message.Message):
    __slots__ = ()
    def __init__(self) -> None: ...

class ListModelsResponse(_message.Message):
    __slots__ = ("models",)
    MODELS_FIELD_NUMBER: _ClassVar[int]
    models: _containers.RepeatedCompositeFieldContainer[ModelStatus]
    def __init__(self, models: _Optional[_Iterable[_Union[ModelStatus, _Mapping]]] = ...) -> None: ...

class ModelStatus(_message.Message):
    __slots__ = ("name", "version", "error")
    NAME_FIELD_NUMBER: _ClassVar[int]
    VERSION_FIELD_NUMBER: _ClassVar[int]
    ERROR_FIELD_NUMBER: _ClassVar[int]
    name: str
    version: str
    error: str
    def __init__(self, name: _Optional[str] = ..., version: _Optional[str] = ..., error: _Optional[str] = ...) -> None: ...

class DescribeModelRequest(_message.Message):
    __slots__ = ("model",)
    MODEL_FIELD_NUMBER: _ClassVar[int]
    model: str
    def __init__(self, model: _Optional[str] = ...) -> None: ...

class DescribeModelResponse(_message.Message):
    __slots__ = ("model_version", "tags", "targets", "period", "manifest_json", "verdict", "forced")
    MODEL_VERSION_FIELD_NUMBER: _ClassVar[int]
    TAGS_FIELD_NUMBER: _ClassVar[int]
    TARGETS_FIELD_NUMBER: _ClassVar[int]
    PERIOD_FIELD_NUMBER: _ClassVar[int]
    MANIFEST_JSON_FIELD_NUMBER: _ClassVar[int]
    VERDICT_FIELD_NUMBER: _ClassVar[int]
    FORCED_FIELD_NUMBER: _ClassVar[int]
    model_version: str
    tags: _containers.RepeatedCompositeFieldContainer[Tag]
    targets: _containers.RepeatedCompositeFieldContainer[Target]
    period: float
    manifest_json: str
    verdict: str
    forced: bool
    def __init__(self, model_version: _Optional[str] = ..., tags: _Optional[_Iterable[_Union[Tag, _Mapping]]] = ..., targets: _Optional[_Iterable[_Union[Target, _Mapping]]] = ..., period: _Optional[float] = ..., manifest_json: _Optional[str] = ..., verdict: _Optional[str] = ..., forced: bool = ...) -> None: ...

class Tag(_message.Message):
    __slots__ = ("name", "live_name", "engineering_unit", "role", "levels", "low", "high")
    NAME_FIELD_NUMBER: _ClassVar[int]
    LIVE_NAME_FIELD_NUMBER: _ClassVar[int]
    ENGINEERING_UNIT_FIELD_NUMBER: _ClassVar[int]
    ROLE_FIELD_NUMBER: _ClassVar[int]
    LEVELS_FIELD_NUMBER: _ClassVar[int]
    LOW_FIELD_NUMBER: _ClassVar[int]
    HIGH_FIELD_NUMBER: _ClassVar[int]
    name: str
    live_name: str
    engineering_unit: str
    role: str
    levels: _containers.RepeatedScalarFieldContainer[str]
    low: float
    high: float
    def __init__(self, name: _Optional[str] = ..., live_name: _Optional[str] = ..., engineering_unit: _Optional[str] = ..., role: _Optional[str] = ..., levels: _Optional[_Iterable[str]] = ..., low: _Optional[float] = ..., high: _Optional[float] = ...) -> None: ...

class Target(_message.Message):
    __slots__ = ("name", "engineering_unit", "error")
    NAME_FIELD_NUMBER: _ClassVar[int]
    ENGINEERING_UNIT_FIELD_NUMBER: _ClassVar[int]
    ERROR_FIELD_NUMBER: _ClassVar[int]
    name: str
    engineering_unit: str
    error: float
    def __init__(self, name: _Optional[str] = ..., engineering_unit: _Optional[str] = ..., error: _Optional[float] = ...) -> None: ...

class ListUnitsRequest(_message.Message):
    __slots__ = ("model",)
    MODEL_FIELD_NUMBER: _ClassVar[int]
    model: str
    def __init__(self, model: _Optional[str] = ...) -> None: ...

class ListUnitsResponse(_message.Message):
    __slots__ = ("units",)
    UNITS_FIELD_NUMBER: _ClassVar[int]
    units: _containers.RepeatedCompositeFieldContainer[UnitStatus]
    def __init__(self, units: _Optional[_Iterable[_Union[UnitStatus, _Mapping]]] = ...) -> None: ...

class UnitStatus(_message.Message):
    __slots__ = ("model", "unit", "last_arrival", "last_row")
    MODEL_FIELD_NUMBER: _ClassVar[int]
    UNIT_FIELD_NUMBER: _ClassVar[int]
    LAST_ARRIVAL_FIELD_NUMBER: _ClassVar[int]
    LAST_ROW_FIELD_NUMBER: _ClassVar[int]
    model: str
    unit: str
    last_arrival: float
    last_row: RowResult
    def __init__(self, model: _Optional[str] = ..., unit: _Optional[str] = ..., last_arrival: _Optional[float] = ..., last_row: _Optional[_Union[RowResult, _Mapping]] = ...) -> None: ...

class GetUnitRequest(_message.Message):
    __slots__ = ("model", "unit")
    MODEL_FIELD_NUMBER: _ClassVar[int]
    UNIT_FIELD_NUMBER: _ClassVar[int]
    model: str
    unit: str
    def __init__(self, model: _Optional[str] = ..., unit: _Optional[str] = ...) -> None: ...

class GetUnitResponse(_message.Message):
    __slots__ = ("unit",)
    UNIT_FIELD_NUMBER: _ClassVar[int]
    unit: Unit
    def __init__(self, unit: _Optional[_Union[Unit, _Mapping]] = ...) -> None: ...

class Unit(_message.Message):
    __slots__ = ("model_version", "overrides", "biases", "commands", "state_lost", "last_row", "alerts", "known_fault")
    MODEL_VERSION_FIELD_NUMBER: _ClassVar[int]
    OVERRIDES_FIELD_NUMBER: _ClassVar[int]
    BIASES_FIELD_NUMBER: _ClassVar[int]
    COMMANDS_FIELD_NUMBER: _ClassVar[int]
    STATE_LOST_FIELD_NUMBER: _ClassVar[int]
    LAST_ROW_FIELD_NUMBER: _ClassVar[int]
    ALERTS_FIELD_NUMBER: _ClassVar[int]
    KNOWN_FAULT_FIELD_NUMBER: _ClassVar[int]
    model_version: str
    overrides: Overrides
    biases: _containers.RepeatedCompositeFieldContainer[LabBias]
    commands: _containers.RepeatedCompositeFieldContainer[LoggedCommand]
    state_lost: bool
    last_row: RowResult
    alerts: _containers.RepeatedCompositeFieldContainer[HistoryEntry]
    known_fault: Citation
    def __init__(self, model_version: _Optional[str] = ..., overrides: _Optional[_Union[Overrides, _Mapping]] = ..., biases: _Optional[_Iterable[_Union[LabBias, _Mapping]]] = ..., commands: _Optional[_Iterable[_Union[LoggedCommand, _Mapping]]] = ..., state_lost: bool = ..., last_row: _Optional[_Union[RowResult, _Mapping]] = ..., alerts: _Optional[_Iterable[_Union[HistoryEntry, _Mapping]]] = ..., known_fault: _Optional[_Union[Citation, _Mapping]] = ...) -> None: ...

class LabBias(_message.Message):
    __slots__ = ("target", "bias", "at_limit", "frozen", "error", "expected_error", "results")
    TARGET_FIELD_NUMBER: _ClassVar[int]
    BIAS_FIELD_NUMBER: _ClassVar[int]
    AT_LIMIT_FIELD_NUMBER: _ClassVar[int]
    FROZEN_FIELD_NUMBER: _ClassVar[int]
    ERROR_FIELD_NUMBER: _ClassVar[int]
    EXPECTED_ERROR_FIELD_NUMBER: _ClassVar[int]
    RESULTS_FIELD_NUMBER: _ClassVar[int]
    target: str
    bias: float
    at_limit: bool
    frozen: bool
    error: float
    expected_error: float
    results: _containers.RepeatedCompositeFieldContainer[LabResult]
    def __init__(self, target: _Optional[str] = ..., bias: _Optional[float] = ..., at_limit: bool = ..., frozen: bool = ..., error: _Optional[float] = ..., expected_error: _Optional[float] = ..., results: _Optional[_Iterable[_Union[LabResult, _Mapping]]] = ...) -> None: ...

class LabResult(_message.Message):
    __slots__ = ("sampled_at", "value", "outcome")
    SAMPLED_AT_FIELD_NUMBER: _ClassVar[int]
    VALUE_FIELD_NUMBER: _ClassVar[int]
    OUTCOME_FIELD_NUMBER: _ClassVar[int]
    sampled_at: float
    value: float
    outcome: str
    def __init__(self, sampled_at: _Optional[float] = ..., value: _Optional[float] = ..., outcome: _Optional[str] = ...) -> None: ...

class SubmitLabResultRequest(_message.Message):
    __slots__ = ("model", "unit", "target", "value", "sampled_at", "operator")
    MODEL_FIELD_NUMBER: _ClassVar[int]
    UNIT_FIELD_NUMBER: _ClassVar[int]
    TARGET_FIELD_NUMBER: _ClassVar[int]
    VALUE_FIELD_NUMBER: _ClassVar[int]
    SAMPLED_AT_FIELD_NUMBER: _ClassVar[int]
    OPERATOR_FIELD_NUMBER: _ClassVar[int]
    model: str
    unit: str
    target: str
    value: float
    sampled_at: float
    operator: str
    def __init__(self, model: _Optional[str] = ..., unit: _Optional[str] = ..., target: _Optional[str] = ..., value: _Optional[float] = ..., sampled_at: _Optional[float] = ..., operator: _Optional[str] = ...) -> None: ...

class SubmitLabResultResponse(_message.Message):
    __slots__ = ("accepted", "outcome", "unit")
    ACCEPTED_FIELD_NUMBER: _ClassVar[int]
    OUTCOME_FIELD_NUMBER: _ClassVar[int]
    UNIT_FIELD_NUMBER: _ClassVar[int]
    accepted: bool
    outcome: str
    unit: Unit
    def __init__(self, accepted: bool = ..., outcome: _Optional[str] = ..., unit: _Optional[_Union[Unit, _Mapping]] = ...) -> None: ...

class Command(_message.Message):
    __slots__ = ("action", "name", "value", "note")
    ACTION_FIELD_NUMBER: _ClassVar[int]
    NAME_FIELD_NUMBER: _ClassVar[int]
    VALUE_FIELD_NUMBER: _ClassVar[int]
    NOTE_FIELD_NUMBER: _ClassVar[int]
    action: Action
    name: str
    value: float
    note: str
    def __init__(self, action: _Optional[_Union[Action, str]] = ..., name: _Optional[str] = ..., value: _Optional[float] = ..., note: _Optional[str] = ...) -> None: ...

class LoggedCommand(_message.Message):
    __slots__ = ("command", "who", "when")
    COMMAND_FIELD_NUMBER: _ClassVar[int]
    WHO_FIELD_NUMBER: _ClassVar[int]
    WHEN_FIELD_NUMBER: _ClassVar[int]
    command: Command
    who: str
    when: float
    def __init__(self, command: _Optional[_Union[Command, _Mapping]] = ..., who: _Optional[str] = ..., when: _Optional[float] = ...) -> None: ...

class ApplyCommandRequest(_message.Message):
    __slots__ = ("model", "unit", "command", "operator", "dry_run")
    MODEL_FIELD_NUMBER: _ClassVar[int]
    UNIT_FIELD_NUMBER: _ClassVar[int]
    COMMAND_FIELD_NUMBER: _ClassVar[int]
    OPERATOR_FIELD_NUMBER: _ClassVar[int]
    DRY_RUN_FIELD_NUMBER: _ClassVar[int]
    model: str
    unit: str
    command: Command
    operator: str
    dry_run: bool
    def __init__(self, model: _Optional[str] = ..., unit: _Optional[str] = ..., command: _Optional[_Union[Command, _Mapping]] = ..., operator: _Optional[str] = ..., dry_run: bool = ...) -> None: ...

class ApplyCommandResponse(_message.Message):
    __slots__ = ("unit", "changes")
    UNIT_FIELD_NUMBER: _ClassVar[int]
    CHANGES_FIELD_NUMBER: _ClassVar[int]
    unit: Unit
    changes: _containers.RepeatedCompositeFieldContainer[TagChange]
    def __init__(self, unit: _Optional[_Union[Unit, _Mapping]] = ..., changes: _Optional[_Iterable[_Union[TagChange, _Mapping]]] = ...) -> None: ...

class TagChange(_message.Message):
    __slots__ = ("tag", "offset", "shift", "low", "high", "limit_before", "limit_after", "rests")
    TAG_FIELD_NUMBER: _ClassVar[int]
    OFFSET_FIELD_NUMBER: _ClassVar[int]
    SHIFT_FIELD_NUMBER: _ClassVar[int]
    LOW_FIELD_NUMBER: _ClassVar[int]
    HIGH_FIELD_NUMBER: _ClassVar[int]
    LIMIT_BEFORE_FIELD_NUMBER: _ClassVar[int]
    LIMIT_AFTER_FIELD_NUMBER: _ClassVar[int]
    RESTS_FIELD_NUMBER: _ClassVar[int]
    tag: str
    offset: float
    shift: float
    low: float
    high: float
    limit_before: float
    limit_after: float
    rests: bool
    def __init__(self, tag: _Optional[str] = ..., offset: _Optional[float] = ..., shift: _Optional[float] = ..., low: _Optional[float] = ..., high: _Optional[float] = ..., limit_before: _Optional[float] = ..., limit_after: _Optional[float] = ..., rests: bool = ...) -> None: ...

class ForgetUnitRequest(_message.Message):
    __slots__ = ("model", "unit", "operator")
    MODEL_FIELD_NUMBER: _ClassVar[int]
    UNIT_FIELD_NUMBER: _ClassVar[int]
    OPERATOR_FIELD_NUMBER: _ClassVar[int]
    model: str
    unit: str
    operator: str
    def __init__(self, model: _Optional[str] = ..., unit: _Optional[str] = ..., operator: _Optional[str] = ...) -> None: ...

class ForgetUnitResponse(_message.Message):
    __slots__ = ("known_unit",)
    KNOWN_UNIT_FIELD_NUMBER: _ClassVar[int]
    known_unit: bool
    def __init__(self, known_unit: bool = ...) -> None: ...

class GetShadowRequest(_message.Message):
    __slots__ = ("model",)
    MODEL_FIELD_NUMBER: _ClassVar[int]
    model: str
    def __init__(self, model: _Optional[str] = ...) -> None: ...

class GetShadowResponse(_message.Message):
    __slots__ = ("live_version", "candidate_version", "started", "rows", "learned_rows", "skipped_rows", "live_rows", "candidate_rows", "lab_results", "recent")
    class LiveRowsEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: int
        def __init__(self, key: _Optional[str] = ..., value: _Optional[int] = ...) -> None: ...
    class CandidateRowsEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: int
        def __init__(self, key: _Optional[str] = ..., value: _Optional[int] = ...) -> None: ...
    class LabResultsEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: bytes
        def __init__(self, key: _Optional[str] = ..., value: _Optional[bytes] = ...) -> None: ...
    LIVE_VERSION_FIELD_NUMBER: _ClassVar[int]
    CANDIDATE_VERSION_FIELD_NUMBER: _ClassVar[int]
    STARTED_FIELD_NUMBER: _ClassVar[int]
    ROWS_FIELD_NUMBER: _ClassVar[int]
    LEARNED_ROWS_FIELD_NUMBER: _ClassVar[int]
    SKIPPED_ROWS_FIELD_NUMBER: _ClassVar[int]
    LIVE_ROWS_FIELD_NUMBER: _ClassVar[int]
    CANDIDATE_ROWS_FIELD_NUMBER: _ClassVar[int]
    LAB_RESULTS_FIELD_NUMBER: _ClassVar[int]
    RECENT_FIELD_NUMBER: _ClassVar[int]
    live_version: str
    candidate_version: str
    started: float
    rows: int
    learned_rows: int
    skipped_rows: int
    live_rows: _containers.ScalarMap[str, int]
    candidate_rows: _containers.ScalarMap[str, int]
    lab_results: _containers.ScalarMap[str, bytes]
    recent: _containers.RepeatedCompositeFieldContainer[PackedRows]
    def __init__(self, live_version: _Optional[str] = ..., candidate_version: _Optional[str] = ..., started: _Optional[float] = ..., rows: _Optional[int] = ..., learned_rows: _Optional[int] = ..., skipped_rows: _Optional[int] = ..., live_rows: _Optional[_Mapping[str, int]] = ..., candidate_rows: _Optional[_Mapping[str, int]] = ..., lab_results: _Optional[_Mapping[str, bytes]] = ..., recent: _Optional[_Iterable[_Union[PackedRows, _Mapping]]] = ...) -> None: ...

class GetHistoryRequest(_message.Message):
    __slots__ = ("model", "unit", "since", "span", "trend", "event")
    MODEL_FIELD_NUMBER: _ClassVar[int]
    UNIT_FIELD_NUMBER: _ClassVar[int]
    SINCE_FIELD_NUMBER: _ClassVar[int]
    SPAN_FIELD_NUMBER: _ClassVar[int]
    TREND_FIELD_NUMBER: _ClassVar[int]
    EVENT_FIELD_NUMBER: _ClassVar[int]
    model: str
    unit: str
    since: float
    span: float
    trend: bool
    event: int
    def __init__(self, model: _Optional[str] = ..., unit: _Optional[str] = ..., since: _Optional[float] = ..., span: _Optional[float] = ..., trend: bool = ..., event: _Optional[int] = ...) -> None: ...

class GetHistoryResponse(_message.Message):
    __slots__ = ("entries", "trend", "tags", "rows")
    ENTRIES_FIELD_NUMBER: _ClassVar[int]
    TREND_FIELD_NUMBER: _ClassVar[int]
    TAGS_FIELD_NUMBER: _ClassVar[int]
    ROWS_FIELD_NUMBER: _ClassVar[int]
    entries: _containers.RepeatedCompositeFieldContainer[HistoryEntry]
    trend: _containers.RepeatedCompositeFieldContainer[TrendPoint]
    tags: _containers.RepeatedScalarFieldContainer[str]
    rows: _containers.RepeatedCompositeFieldContainer[TagRow]
    def __init__(self, entries: _Optional[_Iterable[_Union[HistoryEntry, _Mapping]]] = ..., trend: _Optional[_Iterable[_Union[TrendPoint, _Mapping]]] = ..., tags: _Optional[_Iterable[str]] = ..., rows: _Optional[_Iterable[_Union[TagRow, _Mapping]]] = ...) -> None: ...

class HistoryEntry(_message.Message):
    __slots__ = ("id", "time", "recorded", "model_version", "event", "lab", "command", "model_change", "label")
    ID_FIELD_NUMBER: _ClassVar[int]
    TIME_FIELD_NUMBER: _ClassVar[int]
    RECORDED_FIELD_NUMBER: _ClassVar[int]
    MODEL_VERSION_FIELD_NUMBER: _ClassVar[int]
    EVENT_FIELD_NUMBER: _ClassVar[int]
    LAB_FIELD_NUMBER: _ClassVar[int]
    COMMAND_FIELD_NUMBER: _ClassVar[int]
    MODEL_CHANGE_FIELD_NUMBER: _ClassVar[int]
    LABEL_FIELD_NUMBER: _ClassVar[int]
    id: int
    time: float
    recorded: float
    model_version: str
    event: Event
    lab: LoggedLabResult
    command: LoggedCommand
    model_change: ModelChange
    label: Label
    def __init__(self, id: _Optional[int] = ..., time: _Optional[float] = ..., recorded: _Optional[float] = ..., model_version: _Optional[str] = ..., event: _Optional[_Union[Event, _Mapping]] = ..., lab: _Optional[_Union[LoggedLabResult, _Mapping]] = ..., command: _Optional[_Union[LoggedCommand, _Mapping]] = ..., model_change: _Optional[_Union[ModelChange, _Mapping]] = ..., label: _Optional[_Union[Label, _Mapping]] = ...) -> None: ...

class Event(_message.Message):
    __slots__ = ("kind", "raised", "cause", "index", "tags", "tag_count", "onset", "process_change", "row", "episode", "known_fault")
    KIND_FIELD_NUMBER: _ClassVar[int]
    RAISED_FIELD_NUMBER: _ClassVar[int]
    CAUSE_FIELD_NUMBER: _ClassVar[int]
    INDEX_FIELD_NUMBER: _ClassVar[int]
    TAGS_FIELD_NUMBER: _ClassVar[int]
    TAG_COUNT_FIELD_NUMBER: _ClassVar[int]
    ONSET_FIELD_NUMBER: _ClassVar[int]
    PROCESS_CHANGE_FIELD_NUMBER: _ClassVar[int]
    ROW_FIELD_NUMBER: _ClassVar[int]
    EPISODE_FIELD_NUMBER: _ClassVar[int]
    KNOWN_FAULT_FIELD_NUMBER: _ClassVar[int]
    kind: str
    raised: bool
    cause: str
    index: float
    tags: _containers.RepeatedCompositeFieldContainer[InvolvedTag]
    tag_count: int
    onset: float
    process_change: float
    row: int
    episode: int
    known_fault: Citation
    def __init__(self, kind: _Optional[str] = ..., raised: bool = ..., cause: _Optional[str] = ..., index: _Optional[float] = ..., tags: _Optional[_Iterable[_Union[InvolvedTag, _Mapping]]] = ..., tag_count: _Optional[int] = ..., onset: _Optional[float] = ..., process_change: _Optional[float] = ..., row: _Optional[int] = ..., episode: _Optional[int] = ..., known_fault: _Optional[_Union[Citation, _Mapping]] = ...) -> None: ...

class InvolvedTag(_message.Message):
    __slots__ = ("tag", "measured", "expected", "excess", "contribution", "causes", "offset", "probability")
    TAG_FIELD_NUMBER: _ClassVar[int]
    MEASURED_FIELD_NUMBER: _ClassVar[int]
    EXPECTED_FIELD_NUMBER: _ClassVar[int]
    EXCESS_FIELD_NUMBER: _ClassVar[int]
    CONTRIBUTION_FIELD_NUMBER: _ClassVar[int]
    CAUSES_FIELD_NUMBER: _ClassVar[int]
    OFFSET_FIELD_NUMBER: _ClassVar[int]
    PROBABILITY_FIELD_NUMBER: _ClassVar[int]
    tag: str
    measured: float
    expected: float
    excess: float
    contribution: float
    causes: _containers.RepeatedScalarFieldContainer[str]
    offset: float
    probability: float
    def __init__(self, tag: _Optional[str] = ..., measured: _Optional[float] = ..., expected: _Optional[float] = ..., excess: _Optional[float] = ..., contribution: _Optional[float] = ..., causes: _Optional[_Iterable[str]] = ..., offset: _Optional[float] = ..., probability: _Optional[float] = ...) -> None: ...

class LoggedLabResult(_message.Message):
    __slots__ = ("target", "result", "who")
    TARGET_FIELD_NUMBER: _ClassVar[int]
    RESULT_FIELD_NUMBER: _ClassVar[int]
    WHO_FIELD_NUMBER: _ClassVar[int]
    target: str
    result: LabResult
    who: str
    def __init__(self, target: _Optional[str] = ..., result: _Optional[_Union[LabResult, _Mapping]] = ..., who: _Optional[str] = ...) -> None: ...

class ModelChange(_message.Message):
    __slots__ = ("replaces",)
    REPLACES_FIELD_NUMBER: _ClassVar[int]
    replaces: str
    def __init__(self, replaces: _Optional[str] = ...) -> None: ...

class TrendPoint(_message.Message):
    __slots__ = ("time", "status", "collinearity", "extrapolation", "collinearity_alert", "extrapolation_alert", "estimates")
    class EstimatesEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: Estimate
        def __init__(self, key: _Optional[str] = ..., value: _Optional[_Union[Estimate, _Mapping]] = ...) -> None: ...
    TIME_FIELD_NUMBER: _ClassVar[int]
    STATUS_FIELD_NUMBER: _ClassVar[int]
    COLLINEARITY_FIELD_NUMBER: _ClassVar[int]
    EXTRAPOLATION_FIELD_NUMBER: _ClassVar[int]
    COLLINEARITY_ALERT_FIELD_NUMBER: _ClassVar[int]
    EXTRAPOLATION_ALERT_FIELD_NUMBER: _ClassVar[int]
    ESTIMATES_FIELD_NUMBER: _ClassVar[int]
    time: float
    status: Status
    collinearity: float
    extrapolation: float
    collinearity_alert: bool
    extrapolation_alert: bool
    estimates: _containers.MessageMap[str, Estimate]
    def __init__(self, time: _Optional[float] = ..., status: _Optional[_Union[Status, str]] = ..., collinearity: _Optional[float] = ..., extrapolation: _Optional[float] = ..., collinearity_alert: bool = ..., extrapolation_alert: bool = ..., estimates: _Optional[_Mapping[str, Estimate]] = ...) -> None: ...

class TagRow(_message.Message):
    __slots__ = ("time", "measured", "corrected")
    TIME_FIELD_NUMBER: _ClassVar[int]
    MEASURED_FIELD_NUMBER: _ClassVar[int]
    CORRECTED_FIELD_NUMBER: _ClassVar[int]
    time: float
    measured: _containers.RepeatedScalarFieldContainer[float]
    corrected: _containers.RepeatedScalarFieldContainer[float]
    def __init__(self, time: _Optional[float] = ..., measured: _Optional[_Iterable[float]] = ..., corrected: _Optional[_Iterable[float]] = ...) -> None: ...

class ListSensorsRequest(_message.Message):
    __slots__ = ("model", "unit", "limit")
    MODEL_FIELD_NUMBER: _ClassVar[int]
    UNIT_FIELD_NUMBER: _ClassVar[int]
    LIMIT_FIELD_NUMBER: _ClassVar[int]
    model: str
    unit: str
    limit: int
    def __init__(self, model: _Optional[str] = ..., unit: _Optional[str] = ..., limit: _Optional[int] = ...) -> None: ...

class ListSensorsResponse(_message.Message):
    __slots__ = ("instruments", "total")
    INSTRUMENTS_FIELD_NUMBER: _ClassVar[int]
    TOTAL_FIELD_NUMBER: _ClassVar[int]
    instruments: _containers.RepeatedCompositeFieldContainer[Instrument]
    total: int
    def __init__(self, instruments: _Optional[_Iterable[_Union[Instrument, _Mapping]]] = ..., total: _Optional[int] = ...) -> None: ...

class Instrument(_message.Message):
    __slots__ = ("model", "unit", "tag", "engineering_unit", "fault", "offset", "limit", "trend", "since", "confidence", "effects", "cost")
    class EffectsEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: float
        def __init__(self, key: _Optional[str] = ..., value: _Optional[float] = ...) -> None: ...
    MODEL_FIELD_NUMBER: _ClassVar[int]
    UNIT_FIELD_NUMBER: _ClassVar[int]
    TAG_FIELD_NUMBER: _ClassVar[int]
    ENGINEERING_UNIT_FIELD_NUMBER: _ClassVar[int]
    FAULT_FIELD_NUMBER: _ClassVar[int]
    OFFSET_FIELD_NUMBER: _ClassVar[int]
    LIMIT_FIELD_NUMBER: _ClassVar[int]
    TREND_FIELD_NUMBER: _ClassVar[int]
    SINCE_FIELD_NUMBER: _ClassVar[int]
    CONFIDENCE_FIELD_NUMBER: _ClassVar[int]
    EFFECTS_FIELD_NUMBER: _ClassVar[int]
    COST_FIELD_NUMBER: _ClassVar[int]
    model: str
    unit: str
    tag: str
    engineering_unit: str
    fault: str
    offset: float
    limit: float
    trend: float
    since: float
    confidence: float
    effects: _containers.ScalarMap[str, float]
    cost: float
    def __init__(self, model: _Optional[str] = ..., unit: _Optional[str] = ..., tag: _Optional[str] = ..., engineering_unit: _Optional[str] = ..., fault: _Optional[str] = ..., offset: _Optional[float] = ..., limit: _Optional[float] = ..., trend: _Optional[float] = ..., since: _Optional[float] = ..., confidence: _Optional[float] = ..., effects: _Optional[_Mapping[str, float]] = ..., cost: _Optional[float] = ...) -> None: ...

class Label(_message.Message):
    __slots__ = ("id", "text", "note", "who", "when", "unit", "event", "time")
    ID_FIELD_NUMBER: _ClassVar[int]
    TEXT_FIELD_NUMBER: _ClassVar[int]
    NOTE_FIELD_NUMBER: _ClassVar[int]
    WHO_FIELD_NUMBER: _ClassVar[int]
    WHEN_FIELD_NUMBER: _ClassVar[int]
    UNIT_FIELD_NUMBER: _ClassVar[int]
    EVENT_FIELD_NUMBER: _ClassVar[int]
    TIME_FIELD_NUMBER: _ClassVar[int]
    id: str
    text: str
    note: str
    who: str
    when: float
    unit: str
    event: int
    time: float
    def __init__(self, id: _Optional[str] = ..., text: _Optional[str] = ..., note: _Optional[str] = ..., who: _Optional[str] = ..., when: _Optional[float] = ..., unit: _Optional[str] = ..., event: _Optional[int] = ..., time: _Optional[float] = ...) -> None: ...

class Citation(_message.Message):
    __slots__ = ("label", "likeness", "own")
    LABEL_FIELD_NUMBER: _ClassVar[int]
    LIKENESS_FIELD_NUMBER: _ClassVar[int]
    OWN_FIELD_NUMBER: _ClassVar[int]
    label: Label
    likeness: float
    own: bool
    def __init__(self, label: _Optional[_Union[Label, _Mapping]] = ..., likeness: _Optional[float] = ..., own: bool = ...) -> None: ...

class ListLabelsRequest(_message.Message):
    __slots__ = ("model",)
    MODEL_FIELD_NUMBER: _ClassVar[int]
    model: str
    def __init__(self, model: _Optional[str] = ...) -> None: ...

class ListLabelsResponse(_message.Message):
    __slots__ = ("labels",)
    LABELS_FIELD_NUMBER: _ClassVar[int]
    labels: _containers.RepeatedCompositeFieldContainer[Label]
    def __init__(self, labels: _Optional[_Iterable[_Union[Label, _Mapping]]] = ...) -> None: ...

class LabelEventRequest(_message.Message):
    __slots__ = ("model", "unit", "event", "text", "note", "operator")
    MODEL_FIELD_NUMBER: _ClassVar[int]
    UNIT_FIELD_NUMBER: _ClassVar[int]
    EVENT_FIELD_NUMBER: _ClassVar[int]
    TEXT_FIELD_NUMBER: _ClassVar[int]
    NOTE_FIELD_NUMBER: _ClassVar[int]
    OPERATOR_FIELD_NUMBER: _ClassVar[int]
    model: str
    unit: str
    event: int
    text: str
    note: str
    operator: str
    def __init__(self, model: _Optional[str] = ..., unit: _Optional[str] = ..., event: _Optional[int] = ..., text: _Optional[str] = ..., note: _Optional[str] = ..., operator: _Optional[str] = ...) -> None: ...

class LabelEventResponse(_message.Message):
    __slots__ = ("label",)
    LABEL_FIELD_NUMBER: _ClassVar[int]
    label: Label
    def __init__(self, label: _Optional[_Union[Label, _Mapping]] = ...) -> None: ...

class DeleteLabelRequest(_message.Message):
    __slots__ = ("model", "id", "operator")
    MODEL_FIELD_NUMBER: _ClassVar[int]
    ID_FIELD_NUMBER: _ClassVar[int]
    OPERATOR_FIELD_NUMBER: _ClassVar[int]
    model: str
    id: str
    operator: str
    def __init__(self, model: _Optional[str] = ..., id: _Optional[str] = ..., operator: _Optional[str] = ...) -> None: ...

class DeleteLabelResponse(_message.Message):
    __slots__ = ("label",)
    LABEL_FIELD_NUMBER: _ClassVar[int]
    label: Label
    def __init__(self, label: _Optional[_Union[Label, _Mapping]] = ...) -> None: ...
