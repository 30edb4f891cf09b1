"""pandas frames in and out of the engine."""

import numpy as np
import pandas as pd

from covary.arrays import Floats
from covary.engine import Engine
from covary.expressions import Expression
from covary.manifest import Target
from covary.names import folded, listing, match
from covary.rows import Results, Rows
from covary.schema import Schema


class FrameScorer:
    """Scores one unit's frames in turn, with the same answers however the rows are cut into frames."""

    def __init__(self, model: Engine, lab_delay: int | None = None) -> None:
        if lab_delay is not None and not 0 <= lab_delay <= model.manifest.lab_window:
            window = model.manifest.lab_window
            raise ValueError(f"lab_delay is {lab_delay}; it must be from 0 to the model's lab window of {window} rows")
        self.model, self.state, self._delay = model, model.fresh_state(), lab_delay
        self._samples = LabSamples(model.schema)
        self._waiting = np.full((lab_delay or 0, len(model.schema.targets), 2), np.nan)

    def score(self, frame: pd.DataFrame) -> pd.DataFrame:
        return to_frame(self.model.schema, self.results(frame), frame.index)

    def results(self, frame: pd.DataFrame) -> Results:
        rows, labs = to_rows(self.model.schema, frame), None
        if self._delay is not None:
            values = self._samples.take(frame, required=True)
            times = np.broadcast_to(self.model.times(self.state, rows)[:, None], values.shape)
            queue = np.concatenate([self._waiting, np.stack([values, times], axis=2)])
            labs, self._waiting = queue[: len(frame)], queue[len(frame) :]
        results, self.state = self.model.step(self.state, rows, labs)
        return results


class LabSamples:
    """The lab results in consecutive frames, under the rules that training applied to its own."""

    def __init__(self, schema: Schema) -> None:
        self._schema = schema
        self._last = dict.fromkeys(schema.targets, np.nan)

    def take(self, frame: pd.DataFrame, *, required: bool = False) -> Floats:
        """(n, t), NaN where a row has no result."""
        columns = {folded(str(name)): name for name in frame.columns}
        values = np.full((len(frame), len(self._last)), np.nan)
        found = [(t, x) for t, x in enumerate(self._schema.manifest.targets) if folded(x.name) in columns]
        if required and not found:
            raise ValueError(
                f"lab_delay needs a column of lab results: {listing(self._last) or 'the model has no target'}"
            )
        for t, target in found:
            values[:, t] = self._results(
                target, frame, target.name if target.name in frame else columns[folded(target.name)]
            )
        return values

    def _results(self, target: Target, frame: pd.DataFrame, column: str) -> Floats:
        values = _numbers(frame[column])
        values = np.where(np.isin(values, target.sentinels) | np.isinf(values), np.nan, values)
        if target.held:
            held = pd.Series([self._last[target.name], *values]).ffill().to_numpy()
            values, self._last[target.name] = np.where(held[1:] == held[:-1], np.nan, values), held[-1]
        if target.valid:
            valid = condition(target.valid, frame) == 1
            values = np.where(valid, values, np.nan)
        return values


def condition(text: str, frame: pd.DataFrame) -> Floats:
    """An expression over a frame's columns."""
    names = {name: match(name, map(str, frame.columns)) for name in Expression(text).names}
    columns = {name: frame[column] for name, column in names.items()}
    texts = {name: c.astype("category").cat for name, c in columns.items() if not pd.api.types.is_numeric_dtype(c)}
    literal = Expression(text).texts  # a level that this frame happens to lack is simply never equal
    levels = {name: (*map(str, text.categories), *literal) for name, text in texts.items()}
    values = {name: _numbers(c) for name, c in columns.items() if name not in texts}
    values |= {name: np.where(text.codes < 0, np.nan, text.codes) for name, text in texts.items()}
    return Expression(text, levels)(values.__getitem__, len(frame))


def to_rows(schema: Schema, frame: pd.DataFrame) -> Rows:
    """A tag with no column is missing in every row. Columns that the model does not know are passed over."""
    values = np.full((len(frame), len(schema.tags)), np.nan, order="F")
    for j, column in _tag_columns(schema, frame).items():
        series = frame.iloc[:, column]
        if schema.manifest.tags[j].levels:
            codes, labels = pd.factorize(series)
            texts = [f"{label:.15g}" if isinstance(label, float) else str(label) for label in labels]
            values[:, j] = np.array([*(schema.level(j, text) for text in texts), np.nan])[codes]
        else:
            values[:, j] = _numbers(series)
    return Rows(values, _times(schema, frame))


def to_frame(schema: Schema, results: Results, index: pd.Index) -> pd.DataFrame:
    tables = (results.corrected, results.contributions, results.excess)
    per_tag = np.array(schema.column_names[-3 * len(schema.tags) :], dtype=object).reshape(3, -1)
    columns = schema.columns(results)
    head = pd.DataFrame({name: columns[name] for name in schema.column_names[: -per_tag.size]})
    blocks = [
        pd.DataFrame(table, columns=list(names), copy=False) for table, names in zip(tables, per_tag, strict=True)
    ]
    frame = pd.concat([head, *blocks], axis=1)
    frame.index = index
    return frame


def seconds(times: pd.DatetimeIndex) -> Floats:
    """Since 1970; times with no zone are taken as UTC."""
    return np.where(times.isna(), np.nan, times.as_unit("us").asi8 / 1e6)


def _tag_columns(schema: Schema, frame: pd.DataFrame) -> dict[int, int]:
    names = [str(name) for name in frame.columns]
    known = {column: name for column, name in enumerate(names) if schema.knows(name)}
    found = dict(zip(schema.positions(list(known.values())).tolist(), known, strict=True))
    found.pop(-1, None)
    absent = [name for j, name in enumerate(schema.tags) if j not in found]
    if not found:
        raise ValueError(f"no column is one of the model's tags ({listing(absent)}); the columns are {listing(names)}")
    strangers = [name for name in names if not schema.knows(name) and name != schema.manifest.time_column]
    schema.refuse_misspelt(strangers, absent)
    return found


def _numbers(series: pd.Series) -> Floats:
    """Text that is no number, such as a historian's `Bad`, is a missing value."""
    if not pd.api.types.is_numeric_dtype(series):
        series = pd.to_numeric(series.astype(object), errors="coerce")
    values: Floats = series.to_numpy(dtype=np.float64, na_value=np.nan)
    return values


def _times(schema: Schema, frame: pd.DataFrame) -> Floats | None:
    name = schema.manifest.time_column
    if name is None or name not in frame.columns:
        return seconds(frame.index) if isinstance(frame.index, pd.DatetimeIndex) else None
    column = frame[name]
    advice = f"parse column {name!r} with pandas.to_datetime, or read the file with covary_tables.read"
    if pd.api.types.is_numeric_dtype(column):
        raise ValueError(f"the time column holds numbers; {advice}")
    try:
        # Only ISO 8601 text has one reading.
        return seconds(pd.DatetimeIndex(pd.to_datetime(column, format="ISO8601", utc=True)))
    except ValueError:
        raise ValueError(f"the times are not in ISO 8601 form; {advice}") from None
