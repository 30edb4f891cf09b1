"""Draws the method pages' figures from the committed reactor model: python -m docs.figures"""

from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

import covary
from covary_training.reactor import TARGET, simulate

DOCS = Path(__file__).parent
TAG, TRUTH = "reactor_temp_a", {"color": "0.15", "linewidth": 1}


def monitor(model: covary.Model) -> Figure:
    frame = simulate(500, seed=3).reset_index(drop=True)
    error, true = np.clip(np.arange(500) - 100, 0, None) / 100, frame[TAG].copy()
    frame[TAG] += error
    out = model.score(frame)
    figure = Figure(figsize=(8, 4.4), layout="constrained")
    readings, offsets = figure.subplots(2, sharex=True)
    readings.plot(frame[TAG], color="C1", label="as the sensor reads")
    readings.plot(out[f"{TAG}.corrected"], color="C0", linewidth=2.5, alpha=0.6, label="corrected")
    readings.plot(true, **TRUTH, label="truth")
    readings.set_ylabel("Temperature, °C")
    offsets.plot(out[f"{TAG}.offset"], color="C0", label="estimated")
    offsets.plot(error, **TRUTH, label="truth")
    named = {"where": out["suspect"] == TAG, "transform": offsets.get_xaxis_transform(), "linewidth": 0}
    offsets.fill_between(out.index, 0, 1, **named, color="C1", alpha=0.15, label="named as suspect")
    offsets.set(xlabel="Row", ylabel="Offset, K")
    return figure


def lab_feedback(model: covary.Model) -> Figure:
    frame = simulate(700, seed=4, lab_every=1).reset_index(drop=True)
    truth = frame[TARGET] + 0.01 * np.clip((frame.index - 150) / 300, 0, 1)
    frame[TARGET] = truth[::25]
    out = model.score(frame, lab_delay=10)
    figure = Figure(figsize=(8, 2.8), layout="constrained")
    axes = figure.subplots()
    axes.axhline(0, **TRUTH)
    axes.plot((out[f"{TARGET}.raw"] - truth)[20:], color="C1", label="raw")
    axes.plot((out[TARGET] - truth)[20:], color="C0", label="with a lab result every 25 rows, 10 rows late")
    axes.set(xlabel="Row", ylabel="Error, mol/L")
    return figure


if __name__ == "__main__":
    for name, draw in (("monitor", monitor), ("lab-feedback", lab_feedback)):
        drawn = draw(covary.load(DOCS.parent / "models" / "reactor"))
        for panel in drawn.axes:
            panel.legend(frameon=False, ncols=3)
            panel.spines[["top", "right"]].set_visible(False)
        drawn.savefig(DOCS / "images" / f"{name}.png", dpi=110)
