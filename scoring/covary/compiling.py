"""Compiling the engine with no model at hand, in two halves that can run side by side.

`python -m covary.compiling` compiles the larger, `judge`.
"""

import gc
import os

import numpy as np

from covary.arrays import Floats, Ints
from covary.bundle.manifest import Drift, Feature, LagErrors, Limits, Manifest, Tag, Target
from covary.engine import Engine
from covary.judge import NOTHING, Judged
from covary.monitor.decoder import Decoder
from covary.monitor.parameters import MonitorArrays
from covary.rows import Results, Rows

_NO_ROWS = Rows(np.empty((0, 2)))


class _Unjudged(Engine):
    def _judge(
        self, memories: Floats, bounds: Ints, rows: Rows, trace: int, change: int = NOTHING
    ) -> tuple[Results, Judged]:
        return self._outputs(0, trace)


def compile_judge() -> None:
    engine = Engine(Manifest(tags=_tags(), limits=Limits()), _monitor())
    engine.change_normal((state := engine.fresh_state()).memory.copy(), state.overrides, NOTHING)


def compile_estimates() -> None:
    drift = Drift(noise=1, fading=0, fading_rows=1, walk=0)
    manifest = Manifest(
        tags=_tags(),
        limits=Limits(),
        features=(Feature(tag="a"),),
        targets=(Target(name="y", error=1, half_width=1, sensitivity={"a": 1}, drift=drift, max_bias=1),),
        lag_errors=LagErrors(moves={}, per_lag={"y": (0,)}),
    )
    engine = _Unjudged(manifest, _monitor(), lambda features: features)
    engine.step(engine.fresh_state(), _NO_ROWS)


def _tags() -> tuple[Tag, ...]:
    return Tag(name="a"), Tag(name="b")


def _monitor() -> MonitorArrays:
    """Two tags and one factor. Kernels are compiled for the arrays' types, so their values do not matter."""
    decoder = Decoder(*map(np.ones, [(2, 1), (2,), (2,), (1, 0), (0,), (0, 2), (1, 2), (2,)]))
    return MonitorArrays(decoder, *map(np.ones, [(2, 1), (2, 1), (2,), (5, 2), (2,), (0, 1), (0, 1, 1)]))


if __name__ == "__main__":
    gc.disable()
    compile_judge()
    os._exit(0)  # the kernel is saved, and tidying up numba's objects would add a tenth to the wait
