"""A year in the reactor's life, one row an hour: fouling and seasons all along, and three things worth an alert."""

import tempfile
from collections.abc import Callable
from pathlib import Path

import click
import numpy as np
import pandas as pd

from covary import Model
from covary._numba.jit import announce_compiling
from covary.events import ACCEPTANCE, SUSPECT, UPSET, Event, events
from covary.frames import FrameScorer, to_rows
from covary.rows import Results
from covary.text import ALERT_NAMES
from covary_training.pipeline import train
from covary_training.reactor import TARGET, Ageing, simulate

HISTORY, YEAR = 4380, 8760
LAB_EVERY, LAB_DELAY = 8, 4
NEW_GRADE, SENSOR_DRIFTS, UPSET_ROWS = slice(1500, 2200), slice(4000, 5200), slice(7000, 7048)
DRIFTING, DRIFT = "outlet_temp", 6.0  # K, by the time that it is recalibrated
FOULING, SEASONS = 0.04, 2.0  # the share of heat transfer lost in a year; K either way
FOAMING = {"pressure": 9.0, "product_flow": -7.0, "reactor_temp_b": 2.0, "cooling_duty": -2.0, "preheater_temp": 2.5}


def plant(seed: int) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Half a year of history, and the year after it."""
    years, grade = np.arange(HISTORY + YEAR) / YEAR, np.zeros(HISTORY + YEAR)
    grade[HISTORY:][NEW_GRADE] = 1.0
    ageing = Ageing(SEASONS * np.sin(2 * np.pi * years), FOULING * years)
    frame = simulate(len(years), seed, lab_every=LAB_EVERY, excursion=grade, ageing=ageing)
    frame.index = pd.date_range(end="2026-12-31 23:00", periods=len(frame), freq="h", name="time")
    history, year = frame[:HISTORY], frame[HISTORY:].copy()
    drifting, upset = year.index[SENSOR_DRIFTS], year.index[UPSET_ROWS]
    year.loc[drifting, DRIFTING] += np.linspace(0, DRIFT, len(drifting))
    swings = np.random.default_rng(seed).normal(1.0, 0.4, (len(upset), len(FOAMING)))
    year.loc[upset, list(FOAMING)] += swings * list(FOAMING.values())
    return history, year


def lived(seed: int, progress: Callable[[str], None]) -> tuple[Model, pd.DataFrame, Results]:
    history, year = plant(seed)
    with tempfile.TemporaryDirectory() as scratch:
        history.to_csv(path := Path(scratch, "history.csv"))
        model = train(path, [TARGET], output=Path(scratch, "model"), report=False, progress=progress).model
    return model, year, FrameScorer(model, LAB_DELAY).results(year)


def tell(progress: Callable[[str], None]) -> None:
    announce_compiling(progress)
    model, year, results = lived(0, progress)
    days = year.index.strftime("%d %b")
    click.echo("Trained on half a year. Through the next year the jacket fouls and the seasons turn. Besides that:")
    truths = ("a new grade runs", f"{DRIFTING} drifts by {DRIFT:g} K", "the reactor foams")
    for rows, truth in zip((NEW_GRADE, SENSOR_DRIFTS, UPSET_ROWS), truths, strict=True):
        click.echo(f"  {days[rows.start]} to {days[rows.stop]}  {truth}")
    click.echo("\nWhat covary says, with a lab result every shift and nobody at the console:")
    for event in events(model, to_rows(model.schema, year), results):
        click.echo(f"  {year.index[event.row]:%d %b %H:%M}  {_told(event)}")
    monthly = {
        "% of hours flagged": 100 * (results.alerts.any(axis=1) | results.suspects.any(axis=1)),
        "drift index": results.drift,
        f"{DRIFTING}.offset": results.offsets[:, model.schema.position(DRIFTING)],
    }
    table = pd.DataFrame(monthly).groupby(year.index.strftime("%b"), sort=False).mean()
    click.echo(f"\n{table.T.to_string(float_format='{:.1f}'.format)}")


def _told(event: Event) -> str:
    tags = ", ".join(tag.tag for tag in event.tags[:3])
    if event.kind == SUSPECT and event.raised:
        size = f" of {event.tags[0].offset:+.1f}" if event.cause in ("offset", "drift") else ""
        return f"{tags} is suspect: {event.cause}{size}"
    if event.kind == SUSPECT:
        return f"{tags} is trusted again"
    if event.kind == UPSET:
        return "no sensor explains it: a process upset" if event.raised else "the upset has ended"
    if event.kind == ACCEPTANCE:
        return f"accepted as normal: {event.cause.replace('_', ' ')}"
    return f"{ALERT_NAMES[event.kind]}: alert {f'raised, chiefly on {tags}' if event.raised else 'cleared'}"
