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
    from covary_training.mars.fitting import fit_spline
    from covary_training.mars.forward import SplineSettings
    from covary_training.mars.sample import canonical_sample
    from covary_training.monitoring.weighting import running_mean
    from covary_training.nlfa.scaled import fit_network
    from covary_training.nlfa.training import FitSettings
    from covary_training.soft_sensor.lags.stepwise import best_span

    x = np.random.default_rng(0).normal(size=(100, 3))
    fit_spline(canonical_sample(x, np.abs(x[:, :1]) * x[:, 1:2]), SplineSettings(2, 21)).spline.predict(x)
    network = fit_network(x, x[:, :0], FitSettings(1, 2, reconstructs=True, iterations=1), 0).network
    relation = decoder.relation(network.decoder, np.eye(3)[:, :2], np.eye(3)[:, 2:])
    decoder.complete(relation, x, np.arange(3) == 0)
    decoder.residuals(relation, x)
    decoder.derivatives(relation, x[0])
    running_mean(x, 0.5)
    lagged([Feature(tag="a")], "abc", x, np.ones(len(x), np.int64))
    best_span(*np.zeros((2, 1, 2, 2)), *np.zeros((2, 1, 2)))
    compile_estimates()
    _compilers.pop().wait()
