"""The monitor's kernels against slow, obvious versions."""

import itertools

import numba
import numpy as np
import pytest
from scipy import signal, stats

from covary._numba.linalg import add_product
from covary.frames import to_rows
from covary.monitor import charts, faults, jacobian, likelihood, memory, parameters
from covary.monitor.decoder import derivatives, evaluate, new_point, residuals
from covary.rows import Rows
from covary_training.monitoring.limits import mixing_share
from tests import plants


@numba.njit
def densities(x, cost):
    return faults.student(x, 2.0), faults.cauchy(x, 2.0), likelihood.log_student(cost, 3.0, 4.0, 1.5)


@numba.njit
def filtered(fault, errors, variance, ordered=True):
    faults.begin(fault[0], errors[0], variance)
    for error in errors[1:]:
        faults.update_fault(fault[0], error, variance, 0.1, 0.0, ordered)


@numba.njit
def product(vector, matrix, out):
    add_product(vector, matrix, out)


@numba.njit
def jacobian_products(monitor, point, vector, out):
    evaluate(monitor.rel, point)
    jacobian.gradient(monitor, point, vector, out[0])
    jacobian.squared_norms(monitor, point, vector**2, np.empty_like(vector), out[1])


def test_a_product_of_any_shape_stays_in_its_place():
    random = np.random.default_rng(0)
    for rows, columns in itertools.product(range(10), range(70)):
        vector, matrix, out = (random.normal(size=shape) for shape in (rows, (rows, columns), columns + 2))
        expected = out + np.pad(vector @ matrix, 1)
        product(vector, matrix, out[1:-1])
        np.testing.assert_allclose(out, expected, atol=1e-12)


def test_products_with_the_jacobian(monitor, reactor):
    random = np.random.default_rng(0)
    for model in (monitor, reactor):
        compiled = parameters.compile_monitor(model.manifest, model.learned, [])
        point, vector = new_point(compiled.rel), random.normal(size=len(compiled.rel.offset))
        point.z[:] = 3 * random.normal(size=len(point.z))  # some are clipped
        jacobian_products(compiled, point, vector, out := np.ones((2, len(point.z))))
        slopes = derivatives(compiled.rel, point.z)
        np.testing.assert_allclose(
            out, [slopes @ vector, slopes**2 @ vector**2], rtol=1e-6, atol=1e-5
        )  # single precision


@pytest.mark.parametrize("share", [0.05, 0.3])
def test_the_share_of_unsettled_rows_is_recovered(share):
    random = np.random.default_rng(0)
    x = random.normal(size=20_000) * np.where(random.random(20_000) < share, 5, 1)
    assert mixing_share(stats.norm.logpdf(x, scale=5) - stats.norm.logpdf(x)) == pytest.approx(share, abs=0.01)


def test_densities():
    x = np.array([0.3, -1.2, 2.0])
    twins = stats.t.pdf(x[0], 4, scale=2**0.5), stats.cauchy.pdf(x[0], scale=2)
    assert densities(x[0], x @ x) == pytest.approx(
        (*twins, stats.multivariate_t(shape=1.5 * np.eye(3), df=4).logpdf(x))
    )


def test_an_offset_is_a_kalman_filter_on_size_and_slope():
    errors, variance = 2 + 0.05 * np.arange(40) + 0.03 * np.random.default_rng(0).normal(size=40), 0.01
    x, cov = np.array([errors[0], 0.0]), np.diag([variance, (faults.SLOPE * errors[0]) ** 2])
    step = np.array([[1.0, 1.0], [0.0, 1.0]])
    for error in errors[1:]:
        x, cov = step @ x, step @ cov @ step.T + np.diag([faults.WALK**2 * variance, 0.0])
        gain, predicted = cov[:, 0] / (cov[0, 0] + variance), x[0]
        x, cov = x + gain * (error - predicted), cov - np.outer(gain, cov[0])
        cov[1, 1] += (0.1 * faults.SLOPE * predicted) ** 2
    filtered(fault := faults.Fault.array(1), errors, variance)
    assert [*fault["size"], *fault["slope"]] == pytest.approx(list(x)) and fault["offset"] > 0.99


@pytest.mark.parametrize("ordered", [True, False])
def test_an_error_can_wander_only_in_ordered_rows(ordered):
    errors = signal.lfilter([1], [1, -faults.WANDER_MEMORY], np.random.default_rng(0).normal(size=60))
    filtered(fault := faults.Fault.array(1), errors, 0.01, ordered)
    assert fault["wander"] > 0.5 if ordered else fault["wander"] == 0


def channels(model, frame):
    z = (frame.to_numpy() - model.schema.means) / model.schema.scales
    return z, residuals(model.learned.relation(), z)


def test_charts_level_and_drift_on_healthy_rows(monitor):
    frame, limits, known = plants.linear(150, 2, noise=0.04), monitor.manifest.limits, monitor.learned.channels
    ((results, judged),) = monitor.inspect(to_rows(monitor.schema, frame), trace=True)
    assert results.indices.max() < 1
    e, r, keep = channels(monitor, frame)[1], monitor.learned.weights.shape[1], limits.memory
    rho, innovation, running, _, allowance = known
    least_gain, prior = parameters.level_rates(limits)
    level, mean, previous, smoothed, dynamic, expected = 0 * e[0], 0 * e[0], e[0], 0.0, 0.0, []
    spread = memory.first_channels(monitor.learned)[memory.ROWS]
    for i, row in enumerate(e):
        x, wide = row - level, np.maximum(spread, 1)
        mean = keep * mean + (1 - keep) * x
        instant, shifted = (x**2 / wide)[:r].sum(), (mean**2 / (running + allowance) / wide)[:r].sum()
        surprise = ((x - rho * (previous - level)) ** 2 / (innovation + allowance) / wide)[:r].sum()
        smoothed, dynamic = keep * smoothed + (1 - keep) * instant, keep * dynamic + (1 - keep) * surprise * (i > 0)
        change = max(least_gain, 1 / (i + prior)) * (x.clip(-3 * spread**0.5, 3 * spread**0.5) if i > 30 else x)
        level, mean, previous = level + change, mean - change / 2, row
        spread = spread + (np.minimum((row - level) ** 2, 9 * spread) - spread) / (3 * min(i + 30, 200))
        drift = max(level[:r] @ level[:r] / limits.instant, level[r:] @ level[r:] / limits.distance) ** 0.5
        expected.append([instant, smoothed, shifted, dynamic, row[r:] @ row[r:], drift])
    np.testing.assert_allclose(
        np.column_stack([judged.trace[:, : charts.UNSETTLED], results.drift]), expected, rtol=1e-6, atol=1e-9
    )


@pytest.mark.parametrize("seed", range(12))
def test_the_search_and_the_repair_agree_with_trying_every_set_of_tags(monitor, seed):
    random, frame = np.random.default_rng(seed), plants.linear(41, seed + 5)
    failed = random.choice(10, 1 + seed % 2, replace=False)
    frame.iloc[-1, failed] += random.choice([-1, 1], len(failed)) * random.uniform(1.5, 3, len(failed))
    results = monitor.step(monitor.fresh_state(), Rows(frame.to_numpy()))[0]
    (z, e), known = channels(monitor, frame), monitor.learned.channels
    weights = known[parameters.INNOVATION_VARIANCE] ** -0.5
    innovation = (e[-1] - known[parameters.CARRY_OVER] * e[-2]) * weights
    slopes = derivatives(monitor.learned.relation(), z[-1]) * weights
    fits = {
        tags: np.linalg.lstsq(slopes[list(tags)].T, innovation, rcond=None)[:2]
        for tags in itertools.combinations(range(10), len(failed))
    }
    best = min(fits, key=lambda tags: fits[tags][1])
    assert tuple(np.flatnonzero(results.suspects[-1])) == best
    repaired = (frame.to_numpy()[-1] - results.corrected[-1]) / monitor.schema.scales
    np.testing.assert_allclose(repaired[list(best)], fits[best][0], atol=0.03)
