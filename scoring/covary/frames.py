"""pandas frames in and out of the engine."""

from collections.abc import Sequence
from functools import lru_cache
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from covary.arrays import Floats
from covary.bundle.manifest import LabRule
from covary.errors import InputError
from covary.expressions import Expression
from covary.names import find, folded, listing, match
from covary.rows import Results, Rows
from covary.schema import PER_TAG, Schema

if TYPE_CHECKING:
    from covary.engine import Engine  # a client needs these conversions without numba


class FrameScorer:
    """Scores one unit's frames in turn, with the same answers however the rows are cut into frames."""

    def __init__(self, model: "Engine", lab_delay: int | None = None, unit: str = "") -> None:
        from covary.commands import first_state

        if lab_delay is not None and not 0 <= lab_delay <= model.manifest.lab_window:
            window = model.manifest.lab_window
            raise InputError(f"lab_delay is {lab_delay}; it must be from 0 to the model's lab window of {window} rows")
        self.model, self.state, self._delay = model, first_state(model, unit), lab_delay
        self._samples = LabSamples(model.manifest.targets)
        self._waiting = np.full((lab_delay or 0, len(model.schema.targets), 2), np.nan)

    def score(self, frame: pd.DataFrame) -> pd.DataFrame:
        return to_frame(self.model.schema, self.results(frame), frame.index, self.model.version)

    def results(self, frame: pd.DataFrame) -> Results:
        rows, labs = to_rows(self.model.schema, frame), None
        if self._delay is not None:
            if not self._samples.present(frame):
                wanted = listing(self.model.schema.targets) or "the model has no target"
                raise InputError(f"lab_delay needs a column of lab results: {wanted}")
            queue = np.concatenate([self._waiting, self._samples.take(frame, self.model.times(self.state, rows))])
            labs, self._waiting = queue[: len(frame)], queue[len(frame) :]
        results, self.state = self.model.step(self.state, rows, labs)
        return results


def score_units(model: "Engine", frame: pd.DataFrame, lab_delay: int | None) -> pd.DataFrame:
    """Each unit from a fresh state, if the frame has the model's unit column; the rows keep their order."""
    column = model.manifest.unit_column and find(model.manifest.unit_column, map(str, frame.columns))
    if not column or frame.empty:
        return FrameScorer(model, lab_delay).score(frame)
    codes, labels = pd.factorize(_column(frame, column))
    if (codes < 0).any():
        raise InputError(f"{(codes < 0).sum():,} rows name no unit in column {column!r}")
    parts = [FrameScorer(model, lab_delay, level_text(unit)).score(frame[codes == k]) for k, unit in enumerate(labels)]
    return pd.concat(parts).iloc[np.argsort(np.argsort(codes, kind="stable"))]


class LabSamples:
    """The lab results in consecutive frames. Training, backtests and lab feedback all find them this way."""

    def __init__(self, rules: Sequence[LabRule]) -> None:
        self._rules = rules
        self._last = {rule.name: np.nan for rule in rules}

    def present(self, frame: pd.DataFrame) -> dict[str, str]:
        """The frame's column for each target that it holds."""
        names = [str(name) for name in frame.columns]
        return {name: match(name, names) for name in self._last if folded(name) in map(folded, names)}

    def take(self, frame: pd.DataFrame, times: Floats) -> Floats:
        """(n, t, 2): the value, NaN where a row has no result, and its sampling time."""
        columns, found = self.present(frame), np.full((len(frame), len(self._rules), 2), np.nan)
        for t, rule in enumerate(self._rules):
            if rule.name in columns:
                found[:, t, 0], found[:, t, 1] = self._results(rule, frame, columns[rule.name]), times - rule.delay
                if rule.sample_time:
                    found[:, t, 1] = _parsed(_column(frame, rule.sample_time))
        found[np.isnan(found).any(axis=2)] = np.nan
        return found

    def _results(self, rule: LabRule, frame: pd.DataFrame, column: str) -> Floats:
        values = _numbers(_column(frame, column))
        values = np.where(np.isin(values, rule.sentinels) | np.isinf(values), np.nan, values)
        if rule.held:
            held = pd.Series(np.append(self._last[rule.name], values)).ffill().to_numpy()
            values, self._last[rule.name] = np.where(held[1:] == held[:-1], np.nan, values), held[-1]
        return np.where(condition(rule.valid, frame) == 1, values, np.nan) if rule.valid else values


def on_sampling_rows(samples: Floats, times: Floats) -> Floats:
    """(n, t): each of `LabSamples.take`'s values on the row nearest its sampling time, if any row is near."""
    order = np.argsort(times, kind="stable")
    spacing = np.median(np.diff(times[order])) if len(times) > 1 else 0.0
    placed = np.full(samples.shape[:2], np.nan)
    for t in range(samples.shape[1]):
        rows = np.flatnonzero(np.isfinite(samples[:, t, 0]))
        values, sampled = samples[rows, t].T
        nearest = order[np.searchsorted((times[order][1:] + times[order][:-1]) / 2, sampled)]
        nearest = np.where(times[rows] == sampled, rows, nearest)
        near = np.abs(times[nearest] - sampled) <= 1.5 * spacing
        placed[nearest[near], t] = values[near]
    return placed


def condition(text: str, frame: pd.DataFrame) -> Floats:
    """An expression over a frame's columns."""
    columns = {name: _column(frame, name) for name in Expression(text).names}
    texts = {name: c.astype("category").cat for name, c in columns.items() if not pd.api.types.is_numeric_dtype(c)}
    literal = Expression(text).texts  # a level that this frame happens to lack is simply never equal
    levels = {name: (*map(str, text.categories), *literal) for name, text in texts.items()}
    values = {name: _numbers(c) for name, c in columns.items() if name not in texts}
    values |= {name: np.where(text.codes < 0, np.nan, text.codes) for name, text in texts.items()}
    return Expression(text, levels)(values.__getitem__, len(frame))


def to_rows(schema: Schema, frame: pd.DataFrame) -> Rows:
    """A tag with no column is missing in every row. Columns that the model does not know are passed over."""
    values, columns = np.full((len(frame), len(schema.tags)), np.nan, order="F"), _tag_columns(schema, frame)
    floats = [dtype == np.float64 for dtype in frame.dtypes]
    plain = {j: column for j, column in columns.items() if floats[column] and not schema.manifest.tags[j].levels}
    values[:, list(plain)] = frame.iloc[:, list(plain.values())].to_numpy()  # at once, as pandas is slow for each
    for j in sorted(columns.keys() - plain.keys()):
        series = frame.iloc[:, columns[j]]
        if schema.manifest.tags[j].levels:
            codes, labels = pd.factorize(series)
            values[:, j] = np.array([*(schema.level(j, level_text(label)) for label in labels), np.nan])[codes]
        else:
            values[:, j] = _numbers(series)
    return Rows(values, _times(schema, frame))


def to_frame(schema: Schema, results: Results, index: pd.Index, version: str) -> pd.DataFrame:
    columns = list(schema.columns(results).values())
    head = pd.DataFrame(dict(enumerate(columns[: -len(PER_TAG) * len(schema.tags)])))
    blocks = [pd.DataFrame(getattr(results, field), copy=False) for field in PER_TAG.values()]
    frame = pd.concat([head, *blocks, pd.Series(version, head.index)], axis=1, ignore_index=True)
    frame.index, frame.columns = index, _headings((*schema.column_names, schema.version_column)).view()
    return frame


@lru_cache(maxsize=8)
def _headings(names: tuple[str, ...]) -> pd.Index:
    return pd.Index(names)


def level_text(label: object) -> str:
    """A numbered mode reads the same whether it came as 2, 2.0 or "2"."""
    return f"{label:.15g}" if isinstance(label, float) else str(label)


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
        hint = ". For a file with no header, give --names" * ("column2" in names)
        raise InputError(
            f"no column is one of the model's tags ({listing(absent)}); the columns are {listing(names)}{hint}"
        )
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
    name = find(schema.manifest.time_column, map(str, frame.columns)) if schema.manifest.time_column else None
    if name is None:
        return seconds(frame.index) if isinstance(frame.index, pd.DatetimeIndex) else None
    return _parsed(_column(frame, name))


def _column(frame: pd.DataFrame, name: str) -> pd.Series:
    names = [str(label) for label in frame.columns]
    if names.count(found := match(name, names, "column")) > 1:
        raise InputError(f"two columns are called {found!r}")
    return frame.iloc[:, names.index(found)]


def _parsed(column: pd.Series) -> Floats:
    advice = f"parse column {column.name!r} with pandas.to_datetime, or read the file with covary_tables.read"
    if pd.api.types.is_numeric_dtype(column):
        raise InputError(f"the time column holds numbers; {advice}")
    try:
        # Only ISO 8601 text has one reading.
        return seconds(pd.DatetimeIndex(pd.to_datetime(column, format="ISO8601", utc=True)))
    except ValueError:
        raise InputError(f"the times are not in ISO 8601 form; {advice}") from None
