"""Simulated reactors in several states, with their lab results."""

import time

import numpy as np

from covary.frames import to_rows
from covary_training.reactor import PERIOD, TARGET, simulate
from tests.service import plant

FAILING = "reactor_temp_a"
LAB_DELAY = 4  # rows


def play(client, scenes, rows, stride=10):
    """`scenes` maps a unit's name to healthy, drifting or excursion. The last row is stamped with the present."""
    schema, late = plant.model().schema, np.clip((np.arange(rows) - 0.65 * rows) / (0.25 * rows), 0, 1)
    feeds = {}
    for seed, (unit, scene) in enumerate(scenes.items(), 21):
        frame = simulate(rows, seed, excursion=late if scene == "excursion" else None)
        frame[FAILING] += (1.5 * (late > 0) + 3 * late) * (scene == "drifting")
        times = PERIOD * (time.time() // PERIOD - np.arange(rows)[::-1])
        feeds[unit] = (to_rows(schema, frame)._replace(times=times), frame[TARGET].to_numpy())
    for start in range(0, rows, stride):
        for unit, (feed, labs) in feeds.items():
            client.score("reactor", plant.table(feed, start, start + stride), unit=unit)
            for i in range(max(start - LAB_DELAY, 0), start + stride - LAB_DELAY):
                if np.isfinite(labs[i]):
                    client.submit_lab("reactor", unit, TARGET, labs[i], feed.times[i])
