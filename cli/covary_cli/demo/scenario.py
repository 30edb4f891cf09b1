"""What happens to the simulated reactor."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from covary_service import Row
from covary_training.reactor import PERIOD, TARGET, Region, simulate

MODEL = "reactor"
DRIFTING, DRIFT = "reactor_temp_a", 8.0  # K by the end of its phase
PHASES = {"healthy": 120, "sensor drifts": 120, "sensor mended": 80, "new operating point": 120, "back to normal": 80}
LENGTH = sum(PHASES.values())
LAB_EVERY, LAB_DELAY = 20, 6


@dataclass(frozen=True)
class Moment:
    phase: str
    row: Row  # as the sensors read
    time: float
    true_temperature: float  # what the drifting sensor would have read
    true_concentration: float
    lab: tuple[float, float] | None  # a result that arrives now, and its sampling time


def moments(seed: int, start: float, region: Region) -> Iterator[Moment]:
    phases = np.repeat(list(PHASES), list(PHASES.values()))
    away = np.convolve(phases == "new operating point", np.full(20, 1 / 20))[:LENGTH]  # a ramp of ten minutes
    frame = simulate(LENGTH, seed, lab_every=1, excursion=away, region=region)
    truth, healthy = frame.pop(TARGET).tolist(), frame[DRIFTING].tolist()
    frame.loc[phases == "sensor drifts", DRIFTING] += np.linspace(0, DRIFT, PHASES["sensor drifts"])
    for i, values in enumerate(frame.to_dict("records")):
        time, sampled = start + i * PERIOD, i - LAB_DELAY
        lab = (truth[sampled], start + sampled * PERIOD) if sampled > 0 and sampled % LAB_EVERY == 0 else None
        yield Moment(str(phases[i]), Row(values, time), time, healthy[i], truth[i], lab)
