"""Reading files for a model, the way that its training files were read."""

import math
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from covary.bundle.manifest import Manifest
from covary.expressions import Expression
from covary.frames import LabSamples, seconds
from covary.names import find, folded, listing, match
from covary.schema import Schema
from covary_tables import ReadOptions, Table, read, read_chunks, read_units
from covary_tables.interleaving import refuse_interleaved
from covary_tables.options import span_seconds
from covary_training.progress import reached

CHUNK_VALUES = 1_000_000  # rows times tags, scored at a time
# What holds for a site's exports in general. The rest (sheet, header row, delimiter...) belongs to one file.
_CARRIED = ("date_order", "timezone", "names", "good_quality", "keep", "period", "hold", "sentinels")


class LabResult(NamedTuple):
    sampled_at: float
    target: str
    value: float


@dataclass(frozen=True)
class DataFiles:
    """Files that are read as one table, and the first and last time that count, as `--from` and `--to` give them."""

    paths: Sequence[Path]
    reading: Mapping[str, Any] = field(default_factory=dict)
    start: str | None = None
    end: str | None = None
    unit_column: str | None = None  # by default the model's
    unit: str | None = None  # the only one that counts
    table: Table | None = None  # that unit's rows, once they are read

    def units(self, manifest: Manifest, only: str | None = None) -> list["DataFiles"]:
        """One for each unit; just this, unless a unit column applies. `only` is as `read` takes it."""
        # A server's description keeps to the keys that older clients know, so there only the settings name it.
        column = self.unit_column or manifest.unit_column or str(manifest.settings.get("unit_column", ""))
        if self.table or not column:
            return [self]
        options, sparse = self._options(manifest), [] if only else [target.name for target in manifest.targets]
        column, tables = read_units(self.paths, column, options, sparse=sparse, only=only)
        if self.unit is not None and len(tables) == 1 and self.paths[0].stem in tables:
            tables = {self.unit: tables[self.paths[0].stem]}  # a file that does not name its unit
        names = [name for name in tables if len(self._within(tables[name].frame, options.timezone))] or list(tables)
        names = names if self.unit is None else [match(self.unit, names, "unit")]
        return [replace(self, unit_column=column, unit=name, table=tables[name]) for name in names]

    def one_unit(self, manifest: Manifest, only: str | None = None) -> "DataFiles":
        if len(units := self.units(manifest, only)) > 1:
            names = listing(str(each.unit) for each in units)
            raise ValueError(f"this takes one unit, and the files hold {names}; give --unit, or that unit's file")
        return units[0]

    def tables(self, manifest: Manifest) -> Iterator[Table]:
        """Of one unit, in chunks, of which some may be empty."""
        options, rows, read_before = self._options(manifest), 0, self.one_unit(manifest).table
        sparse = [target.name for target in manifest.targets]
        for table in [read_before] if read_before else read_chunks(self.paths, options, sparse=sparse):
            if not rows and not read_before:
                tags = [tag.name for tag in manifest.tags]
                refuse_interleaved(table.frame, {*manifest.unused, *tags}, tags[:1])
            frame = self._within(table.frame, options.timezone)
            rows += len(frame)
            yield replace(table, frame=frame)
        if not rows:
            raise no_rows(self.start, self.end)

    def frames(self, manifest: Manifest) -> Iterator[pd.DataFrame]:
        return (table.frame for table in self.tables(manifest) if len(table.frame))

    def chunks(self, manifest: Manifest, note: Callable[[str], None] = lambda _: None) -> Iterator[pd.DataFrame]:
        """`frames` in pieces to score, with a progress bar. `note` is told what reading dropped or changed."""
        done, size = 0, max(CHUNK_VALUES // len(manifest.tags), 1)
        reached("scoring", 0)
        for table in self.tables(manifest):
            for each in table.account:
                note(str(each))
            for start in range(0, len(table.frame), size):
                reached("scoring", (done + start) / (done + len(table.frame) + table.rows_after))
                yield table.frame.iloc[start : start + size]
            done += len(table.frame)
        reached("scoring", 1)

    def lab_results(self, manifest: Manifest) -> tuple[list[LabResult], list[str]]:
        """One unit's results, oldest first and each at the time of its own row, and what reading dropped or changed."""
        options, results, notes = self._options(manifest), set[LabResult](), dict[str, None]()
        for target in manifest.targets:
            table = self.one_unit(manifest, target.name).table or read(self.paths, options, only=target.name)
            frame, columns = table.frame, list(table.frame.columns)
            notes |= dict.fromkeys([*table.summary[:-1], *map(str, table.account)])
            if not find(target.name, columns):
                continue
            if not isinstance(frame.index, pd.DatetimeIndex) or frame.index.tz is None:
                raise ValueError("lab results need sampling times with a zone; give --timezone, and --time if need be")
            sample_time = target.sample_time and find(target.sample_time, columns)
            if target.delay and not sample_time and not options.time:
                raise ValueError(f"{target.name} was trained with a delay, so name the time of sampling with --time")
            # A lab's own file lists each result once, and need not hold the process tags that a condition reads.
            checked = target.valid and all(find(name, columns) for name in Expression(target.valid).names)
            own = {"held": False, "delay": 0.0, "sample_time": sample_time, "valid": target.valid if checked else None}
            frame = self._within(frame, options.timezone)
            samples = LabSamples([target.model_copy(update=own)]).take(frame, seconds(frame.index))[:, 0]
            found = {LabResult(time, target.name, value) for value, time in samples.tolist() if math.isfinite(value)}
            if len({result.sampled_at for result in found}) < len(found):
                raise ValueError(f"{target.name} has different results for one sampling time; keep one of them")
            results |= found
        if not results:
            targets = listing(target.name for target in manifest.targets) or "any target, as the model has none"
            raise ValueError(f"no result for {targets} was found; `covary clean` shows how a file is read")
        return sorted(results), list(notes)

    def _options(self, manifest: Manifest) -> ReadOptions:
        """Sentinel codes come from the bundle and are not searched for, since no answer may depend on a later row."""
        given: dict[str, Any] = {key: value for key, value in manifest.reading.items() if key in _CARRIED}
        given.update({"find_sentinels": False}, **self.reading)
        given["keep"] = [*given.get("keep", ()), *(t.name for t in manifest.tags), *(t.name for t in manifest.targets)]
        return ReadOptions(**given)

    def _within(self, frame: pd.DataFrame, timezone: str | None) -> pd.DataFrame:
        return within(frame, self.start, self.end, timezone)


def within(frame: pd.DataFrame, start: str | None, end: str | None, timezone: str | None) -> pd.DataFrame:
    """The rows that `--from` and `--to` choose."""
    if start is None and end is None:
        return frame
    if not isinstance(frame.index, pd.DatetimeIndex):
        raise ValueError("the file has no time column, so --from and --to cannot choose rows; cut the file instead")
    # Rows keep their order, which is not that of their times where the clocks went back.
    rows = pd.Series(np.arange(len(frame)), frame.index.tz_convert(timezone) if timezone else frame.index)
    try:
        if not all(re.match(r"\d{4}", time) for time in (start, end) if time is not None):
            raise ValueError("the year comes first")
        rows = rows.sort_index().loc[start:].loc[:end]
    except (TypeError, KeyError, ValueError) as error:
        given = " or ".join(f"{option} {time!r}" for option, time in (("--from", start), ("--to", end)) if time)
        cause = "" if isinstance(error, TypeError) else f" ({error})"  # pandas's TypeError speaks only of its indexers
        raise ValueError(f"cannot read {given}; write times like 2026-03-14T08:00{cause}") from None
    return frame.iloc[np.sort(rows.to_numpy())]


def no_rows(start: str | None, end: str | None) -> ValueError:
    return ValueError(f"no row lies between {start or 'the start'} and {end or 'the end'}")


def merged(parts: Sequence[tuple[DataFiles, Iterator[pd.DataFrame]]]) -> Iterator[pd.DataFrame]:
    """Each unit's results as one table in the order of the rows, with a column that names the unit."""
    if parts[0][0].unit_column is None:
        return parts[0][1]
    named = (frame.assign(**{str(files.unit_column): files.unit}) for files, frames in parts for frame in frames)
    table = pd.concat(named).sort_index(kind="stable")
    return iter([table[[table.columns[-1], *table.columns[:-1]]]])


def chosen_columns(schema: Schema, wanted: Sequence[str]) -> list[str]:
    """The `wanted` result columns, in that order; all, if none is. In a name, `*` stands for any text."""
    names = [*schema.column_names, schema.version_column]
    return list(dict.fromkeys(name for each in wanted for name in _fitting(each, names))) or names


def with_columns(frames: Iterable[pd.DataFrame], columns: list[str]) -> Iterator[pd.DataFrame]:
    return (frame if list(frame.columns) == columns else frame[columns] for frame in frames)


def _fitting(wanted: str, names: list[str]) -> list[str]:
    if "*" not in wanted or wanted in names:
        return [match(wanted, names, "result column")]
    pattern = re.sub(r"[?[]", r"[\g<0>]", folded(wanted))  # tags have brackets in their names
    if not (found := [name for name in names if fnmatchcase(folded(name), pattern)]):
        raise ValueError(f"no result column fits {wanted!r}; they are {listing(names, 20)}")
    return found


def delay_rows(manifest: Manifest, lab_delay: int | str | None) -> int | None:
    """A delay in rows, or as a span such as 8h. A part of a row counts as one, so that no result comes early."""
    if not isinstance(lab_delay, str):
        return lab_delay
    if manifest.period is None:
        raise ValueError("this model's rows have no fixed period, so give --lab-delay as a number of rows")
    return math.ceil(round(span_seconds(lab_delay) / manifest.period, 6))
