"""A first training's kernels, compiled on two cores. Without this they compile in turn, each when it is first used."""

import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from covary._numba.jit import is_cached
from covary.judge import judge

_compilers: list[subprocess.Popen[bytes]] = []


@contextmanager
def compiling_ahead() -> Iterator[None]:
    """Another process starts on the largest kernel, if it is not in the cache. `finish_compiling` does the rest."""
    if is_cached(judge):
        yield
        return
    # Should it fail, this process compiles that kernel itself and shows the error. -P keeps the user's folder out.
    command, nothing = [sys.executable, "-P", "-m", "covary.compiling"], subprocess.DEVNULL
    with subprocess.Popen(command, stdin=nothing, stdout=nothing, stderr=nothing) as compiler:
        _compilers.append(compiler)
        try:
            yield
        finally:
            _compilers.clear()
            compiler.kill()


def finish_compiling() -> None:
    if not _compilers:
        return
    from covary.bundle.manifest import Feature
    from covary.compiling import compile_estimates
    from covary.monitor import decoder
    from covary.prediction.lags import lagged
    from covary_training.mars import MARS
    from covary_training.nlfa import NLFA
    from covary_training.soft_sensor.lags.stepwise import best_span

    x = np.random.default_rng(0).normal(size=(100, 3))
    MARS(max_degree=2).fit(x, np.abs(x[:, 0]) * x[:, 1]).predict(x)
    relation = decoder.relation(NLFA(1, 2, max_iter=1).fit(x).decoder_, np.eye(3)[:, :2], np.eye(3)[:, 2:])
    decoder.complete(relation, x, np.arange(3) == 0)
    decoder.residuals(relation, x)
    decoder.derivatives(relation, x[0])
    lagged([Feature(tag="a")], "abc", x, np.ones(len(x), np.int64))
    best_span(*np.zeros((2, 1, 2, 2)), *np.zeros((2, 1, 2)))
    compile_estimates()
    _compilers.pop().wait()
