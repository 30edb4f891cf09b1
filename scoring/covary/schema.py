"""A model's names: where each tag goes in a row, and what each result column is called."""

import re
from collections.abc import Callable, Iterable, Sequence
from difflib import get_close_matches
from functools import cached_property, partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from covary.arrays import Bytes, Floats, Ints
from covary.bundle.manifest import Manifest
from covary.errors import InputError
from covary.expressions import Expression
from covary.names import folded, match
from covary.rows import ALERTS, STATUS_NAMES, Results, reason_names

_NUMBER = re.compile(r"-?\d+(\.\d*)?")
_STATUS_NAMES = np.array(STATUS_NAMES, dtype=object)
_ROW_COLUMNS = ("status", "reason", *ALERTS, *(f"{kind}_alert" for kind in ALERTS), "suspect")
_PER_TARGET = ("", ".raw", ".low", ".high", ".status")
_PLANT_COLUMNS = ("process_change", "drift")
VERSION_COLUMN = "model_version"
# The ending of each column that every tag has, and its field in `Results`.
PER_TAG = {
    "corrected": "corrected",
    "contribution": "contributions",
    "excess": "excess",
    "offset": "offsets",
    "probability": "probabilities",
}


class Schema:
    """Needs only the manifest, so a client can have one too."""

    def __init__(self, manifest: Manifest) -> None:
        self.manifest = manifest
        self.tags = tuple(tag.name for tag in manifest.tags)
        self.targets = tuple(target.name for target in manifest.targets)
        self.inputs = (*self.tags, *(tag.name for tag in manifest.calculated))  # what features are made from
        self.means = np.array([tag.mean for tag in manifest.tags])
        self.scales = np.array([tag.scale for tag in manifest.tags])
        self._positions = dict.fromkeys([*manifest.unused, *self.targets], -1)
        self._positions |= {tag.live_name: j for j, tag in enumerate(manifest.tags) if tag.live_name}
        self._positions |= {name: j for j, name in enumerate(self.tags)}
        self._folded = {folded(name) for name in self._positions}
        per_target = [f"{name}{part}" for name in self.targets for part in _PER_TARGET]
        per_tag = [f"{name}.{part}" for part in PER_TAG for name in self.tags]
        taken = {*_ROW_COLUMNS, *per_tag}
        targets = [_unused_name(name, taken) for name in per_target]
        # A target keeps its name, so that a model that predicts something called "drift" gives what it always gave.
        plant = [name + ".monitor" * (name in targets) for name in _PLANT_COLUMNS]
        self.column_names = (*_ROW_COLUMNS, *targets, *plant, *per_tag)
        self.version_column = VERSION_COLUMN + ".bundle" * (VERSION_COLUMN in targets)  # follows those in a frame

    def position(self, name: str) -> int:
        """The tag's place in a row, or -1 for a column that the model knows and does not use."""
        found = self._positions.get(name)
        return self._positions[match(name, self._positions)] if found is None else found

    def knows(self, name: str) -> bool:
        return folded(name) in self._folded

    def refuse_misspelt(self, strangers: Sequence[str], absent: Sequence[str]) -> None:
        """An unknown column that is nearly the name of an absent tag is more likely a slip than an outage."""
        for name in absent if strangers else ():
            for near in get_close_matches(name, strangers, n=1, cutoff=0.8):
                if re.findall(r"\d+", near) == re.findall(r"\d+", name):  # TI-101 and TI-102 are two tags
                    raise InputError(f"there is no column for tag {name!r}; is {near!r} a misspelling of it?")

    def positions(self, names: Sequence[str]) -> Ints:
        """`position` of each name. A tag may be named only once."""
        places: dict[int, str] = {}
        found = [self.position(name) for name in names]
        for name, place in zip(names, found, strict=True):
            if place >= 0 and place in places:
                raise InputError(f"tag {self.tags[place]!r} is given twice, as {places[place]!r} and {name!r}")
            places[place] = name
        return np.array(found, dtype=np.int64)

    def level(self, position: int, text: str) -> float:
        """The number that stands for a text value: -1 for a level not seen in training, NaN for no value."""
        levels, text = self.manifest.tags[position].levels, text.strip()
        if not levels or not text:
            return np.nan
        return float(levels.index(text)) if text in levels else -1.0

    def read_by(self, text: str) -> list[int]:
        return [self.position(name) for name in Expression(text).names]

    def formula(self, text: str) -> Callable[[Floats], Floats]:
        """An expression as a function of rows. A numbered mode counts by its number, and any other by its text."""
        places = dict(zip(Expression(text).names, self.read_by(text), strict=True))
        levels = {name: self.manifest.tags[j].levels for name, j in places.items()}
        numbers = {
            name: np.array([*map(float, known), np.nan])
            for name, known in levels.items()
            if known and all(_NUMBER.fullmatch(level) for level in known)
        }
        expression = Expression(text, {name: known for name, known in levels.items() if name not in numbers})

        def column(values: Floats, name: str) -> Floats:
            given = values[:, places[name]]
            if name not in numbers:
                return given
            return numbers[name].take(np.where((given >= 0) & (given < len(levels[name])), given, -1).astype(np.int64))

        return lambda values: expression(partial(column, values), len(values))

    def with_calculated(self, rows: Floats) -> Floats:
        """The rows with a further column for each calculated tag."""
        if not self._formulas:
            return rows
        return np.column_stack([rows, *(np.nan_to_num(formula(rows), nan=usual) for formula, usual in self._formulas)])

    @cached_property
    def _formulas(self) -> list[tuple[Callable[[Floats], Floats], float]]:
        return [(self.formula(tag.formula), tag.typical) for tag in self.manifest.calculated]

    def target_column(self, target: str, part: str = "") -> str:
        """The result column of a target, or of its `.raw`, `.low`, `.high` or `.status`."""
        first = len(_ROW_COLUMNS) + len(_PER_TARGET) * self.targets.index(target)
        return self.column_names[first + _PER_TARGET.index(part)]

    def columns(self, results: Results) -> dict[str, NDArray[Any]]:
        """Every result column by name. Text columns are object arrays."""
        codes, inverse = np.unique(results.reasons, return_inverse=True)
        reasons = np.array(["|".join(reason_names(int(code))) for code in codes], dtype=object)[inverse]
        values = [_STATUS_NAMES[results.status], reasons, *results.indices.T, *results.alerts.T]
        values.append(self._joined(results.suspects))
        for t in range(len(self.targets)):
            values += [*results.estimates[:, t].T, _STATUS_NAMES[results.target_status[:, t]]]
        values += [results.process_change, results.drift]
        values += [column for field in PER_TAG.values() for column in getattr(results, field).T]
        return dict(zip(self.column_names, values, strict=True))

    def named(self, marks: Iterable[Any]) -> list[str]:
        """The tags whose mark in one row is not zero."""
        return [name for name, mark in zip(self.tags, marks, strict=True) if mark]

    def _joined(self, suspects: Bytes) -> NDArray[np.object_]:
        # Suspects change seldom, so the text is built once for each run of equal rows.
        starts = np.ones(len(suspects), dtype=bool)
        starts[1:] = (suspects[1:] != suspects[:-1]).any(axis=1)
        texts = ["|".join(self.tags[j] for j in np.flatnonzero(row)) for row in suspects[starts]]
        return np.asarray(np.array(texts, dtype=object)[np.cumsum(starts) - 1], dtype=np.object_)


def _unused_name(name: str, taken: set[str]) -> str:
    while name in taken:
        name += ".estimate"
    taken.add(name)
    return name
