"""The committed reactor bundle, rows for it, and the engine's own answers to compare the service with."""

import json
import shutil
from functools import cache
from pathlib import Path

import numpy as np
import pytest

import covary
from covary.frames import to_rows
from covary.rows import Rows
from covary_service import ServiceError, Table
from covary_training.reactor import simulate

BUNDLE = Path(__file__).parents[2] / "models" / "reactor"


@cache
def model():
    return covary.load(BUNDLE)


@cache
def frame():
    return simulate(400, seed=11)


def healthy(count=400):
    return part(to_rows(model().schema, frame()), 0, count)


def failing_tag():
    """The tag that the others know best."""
    return min((tag for tag in model().manifest.tags if tag.redundant), key=lambda tag: tag.rebuild_error)


def faulty(count=120, start=40, stop=None):
    """Rows in which `failing_tag` reads three standard deviations high from `start` to `stop`."""
    rows, tag = healthy(count), failing_tag()
    rows.values[start:stop, model().schema.position(tag.name)] += 3 * tag.scale
    return rows


def part(rows, start, stop):
    return Rows._make(None if field is None else field[start:stop].copy() for field in rows)


def table(rows, start=0, stop=None):
    return Table(model().schema.tags, part(rows, start, stop))


def singly(rows, start=0, stop=None):
    return [table(rows, i, i + 1) for i in range(start, stop or len(rows.values))]


def by_name(rows, index):
    return dict(zip(model().schema.tags, rows.values[index].tolist(), strict=True))


def expected(rows):
    return model().step(model().fresh_state(), rows)[0]


def assert_same(answers, results):
    for name, wanted in results._asdict().items():
        got = np.concatenate([getattr(answer.results, name) for answer in answers])
        np.testing.assert_allclose(got.astype(float), wanted.astype(float), rtol=1e-6, atol=1e-9, err_msg=name)


def refused(code, match=None):
    return pytest.raises(ServiceError, match=match, check=lambda error: error.code.name == code)


def install(folder, edition=""):
    """Copy the bundle to `folder`, manifest last. Each edition is another version that gives the same answers."""
    shutil.copytree(BUNDLE, folder, ignore=shutil.ignore_patterns("manifest.json"), dirs_exist_ok=True)
    text = (BUNDLE / "manifest.json").read_text()
    (folder / ".new").write_text(json.dumps(json.loads(text) | {"fingerprint": edition}) if edition else text)
    (folder / ".new").replace(folder / "manifest.json")
    return folder.parent
