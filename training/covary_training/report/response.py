"""How the deployed blend answers to each tag: gains, lags, curves and a surface."""

from collections import defaultdict
from dataclasses import dataclass, replace

import numpy as np
from markupsafe import Markup
from scipy.ndimage import binary_closing, binary_dilation

from covary.arrays import Bools, Floats
from covary.bundle.manifest import Feature, Manifest
from covary_training.evaluation.tag_trust import critical_tags
from covary_training.numerics.parallel import in_threads
from covary_training.numerics.series import thinned
from covary_training.report.canvas import padded
from covary_training.report.charts import curve_chart, surface_chart
from covary_training.soft_sensor import Inputs
from covary_training.target_models import TargetModel

MOST_CURVES, SAMPLE_ROWS, STEPS, GRID, NEIGHBOURS = 6, 1000, 24, 28, 4
TAIL = 0.01  # of the rows at each end are left off the axes, or a few wild ones would take up most of them
MOST_DRIVERS, TIMED_ROWS = 12, 200
RISE = 0.15  # of a step response: it has begun once it is past this, and is over once no more is left
NUDGE = 0.25  # standard deviations each way
BEYOND_TARGET = 1.25  # of its range; a tag that alone drives the target spans about all of it
LEAST_INFLUENCE = 0.03  # of the target's standard deviation, to be worth a curve


@dataclass(frozen=True)
class Driver:
    name: str
    engineering_unit: str
    influence: float  # RMS move of the estimate per standard deviation of the tag
    gain: float | None  # None for a categorical tag
    expected: str | None  # the sign that the engineer gave
    windows: tuple[tuple[int, int], ...]  # lag and length, in rows, of each mean that the model reads
    acts: tuple[int, int] | None = None  # rows after a step in the tag: when the estimate starts and stops moving
    cancelled: bool = False  # alone it would move the estimate further than the target ever goes


@dataclass(frozen=True)
class Surface:
    across: str
    up: str
    chart: Markup
    edges: list[float]


@dataclass(frozen=True)
class Response:
    drivers: list[Driver]  # the most influential first
    listed: list[Driver]  # the first of them, and any that is critical or has an expected sign
    reach: int  # rows of history
    curves: list[tuple[Driver, Markup]]
    surface: Surface | None


@dataclass(frozen=True)
class ResponseProbe:
    """Rows that the model learned from, and its answers when tags are moved from there."""

    fitted: TargetModel
    table: Floats  # (rows, features)
    results: Floats  # on those rows; in logs if the target is

    def columns(self, tag: str) -> list[int]:
        return [k for k, feature in enumerate(self.fitted.sensor.features) if feature.tag == tag]

    def level(self, tag: str) -> Floats:
        return np.asarray(self.table[:, self.columns(tag)].mean(axis=1))

    def answers(self, table: Floats, levels: dict[str, Floats]) -> Floats:
        """In engineering units. A tag's lags all move alike, so this is a move in steady state."""
        moved = table.copy()
        for tag, level in levels.items():
            columns = self.columns(tag)
            moved[:, columns] += (level - table[:, columns].mean(axis=1))[:, None]
        answers = np.asarray(self.fitted.sensor.estimator.predict(moved), np.float64)
        return np.exp(answers) if self.fitted.target.log else answers

    def acts(self, tag: str) -> tuple[int, int]:
        """Dead time and settling time of the response to a step in the tag, in rows."""
        sensor, columns = self.fitted.sensor, self.columns(tag)
        rows = self.table[thinned(len(self.table), TIMED_ROWS)]
        lags, windows = np.array([(sensor.features[k].lag, sensor.features[k].window) for k in columns]).T
        nudges = NUDGE * self.table[:, columns].std() * np.eye(rows.shape[1])[columns]
        slopes = np.array([sensor.estimator.predict(rows + d) - sensor.estimator.predict(rows - d) for d in nudges])
        steps = np.clip((np.arange((lags + windows).max())[:, None] - lags + 1) / windows, 0, 1) @ slopes
        moved, left = np.linalg.norm(steps, axis=1), np.linalg.norm(steps - steps[-1], axis=1)
        begins = int(np.argmax(moved >= RISE * moved.max()))
        return begins, int(np.flatnonzero(left > RISE * moved.max()).max(initial=begins - 1)) + 1

    def curve(self, tag: str) -> tuple[Floats, Floats]:
        """Accumulated local effects (Apley and Zhu 2020): rows move only a little, so they stay realistic."""
        level = self.level(tag)
        edges = np.unique(np.quantile(level, np.linspace(TAIL, 1 - TAIL, STEPS + 1), method="nearest"))
        step = np.clip(np.searchsorted(edges, level), 1, len(edges) - 1)
        rises = self.answers(self.table, {tag: edges[step]}) - self.answers(self.table, {tag: edges[step - 1]})
        curve = np.cumsum(np.bincount(step, rises, len(edges)) / np.maximum(np.bincount(step, None, len(edges)), 1))
        return edges, curve - np.interp(level, edges, curve).mean()

    def surface(self, across: str, up: str) -> tuple[Floats, Floats, Floats]:
        """Two tags moved over the region that they have visited together, with the others at their means."""
        x, y = self.level(across), self.level(up)
        xs, ys = (np.linspace(low, high, GRID) for low, high in (_usual(x), _usual(y)))
        grid = [values.ravel() for values in np.meshgrid(xs, ys)]
        z = self.answers(np.tile(self.table.mean(axis=0), (GRID**2, 1)), {across: grid[0], up: grid[1]})
        return xs, ys, np.where(visited(x, y, xs, ys), z.reshape(GRID, GRID), np.nan)


def visited(x: Floats, y: Floats, xs: Floats, ys: Floats) -> Bools:
    """(len(ys), len(xs)): the nodes of a grid that lie among or beside the points."""
    counts = np.histogram2d(y, x, (len(ys), len(xs)), (ys[[0, -1]], xs[[0, -1]]))[0]
    seen = np.pad(counts > 0, NEIGHBOURS + 1)
    near: Bools = binary_dilation(binary_closing(seen, np.ones((3, 3)), NEIGHBOURS), np.ones((3, 3)))
    return near[NEIGHBOURS + 1 : -NEIGHBOURS - 1, NEIGHBOURS + 1 : -NEIGHBOURS - 1]


def new_probe(inputs: Inputs, fitted: TargetModel) -> ResponseProbe:
    sensor = fitted.sensor
    rows = sensor.rows[thinned(len(sensor.rows), SAMPLE_ROWS)]
    results = np.log(fitted.results[rows]) if fitted.target.log else fitted.results[rows]
    return ResponseProbe(fitted, inputs.table(sensor.features, rows), results)


def response(manifest: Manifest, probe: ResponseProbe, signs: dict[str, str]) -> Response:
    drivers = _drivers(manifest, probe.fitted, signs)
    target = probe.fitted.target
    critical = {tag.name for tag in critical_tags(manifest.tags, target)[:MOST_DRIVERS]}
    least = LEAST_INFLUENCE * (target.deviation or 0.0)
    reach = max((lag + window for driver in drivers for lag, window in driver.windows), default=1)
    span = np.ptp(probe.fitted.results[probe.fitted.sensor.rows])

    def probed(driver: Driver) -> tuple[Driver, tuple[Floats, Floats] | None]:
        if driver.gain is None or not driver.influence:
            return driver, None
        driver = replace(driver, acts=probe.acts(driver.name) if reach > 1 else None)
        if driver.influence <= least or not np.ptp(_usual(probe.level(driver.name))):
            return driver, None
        x, y = probe.curve(driver.name)
        # Among tags that move as one, large effects cancel, and the curve of one alone is never seen.
        return (replace(driver, cancelled=True), None) if np.ptp(y) > BEYOND_TARGET * span else (driver, (x, y))

    wanted = [*drivers[:MOST_DRIVERS], *(d for d in drivers[MOST_DRIVERS:] if d.expected or d.name in critical)]
    found = in_threads(probed, wanted)
    listed, lines = [driver for driver, _ in found], dict([(d, line) for d, line in found if line][:MOST_CURVES])
    limits = padded(np.zeros(1), *(y for _, y in lines.values()), share=0.1)
    curves = [(d, curve_chart(x, y, limits, probe.level(d.name))) for d, (x, y) in lines.items()]
    return Response(drivers, listed, reach, curves, _surface(probe, list(lines)) if len(lines) > 1 else None)


def _usual(level: Floats) -> Floats:
    return np.quantile(level, [TAIL, 1 - TAIL], method="nearest")


def _drivers(manifest: Manifest, fitted: TargetModel, signs: dict[str, str]) -> list[Driver]:
    sensor, units = fitted.sensor, {tag.name: tag.engineering_unit for tag in manifest.tags}
    features: dict[str, list[Feature]] = defaultdict(list)
    for feature in sensor.features:
        features[feature.tag].append(feature)
    rounding = 1e-6 * sensor.error
    influences = {name: value for name, value in sensor.sensitivity.items() if value > rounding}
    drivers = [
        Driver(
            name,
            units.get(name, ""),
            influences.get(name, 0.0),
            sensor.gains.get(name, 0.0) * (name in influences) if own[0].level is None else None,
            signs.get(name),
            tuple(sorted({(feature.lag, feature.window) for feature in own})),
        )
        for name, own in features.items()
    ]
    return sorted(drivers, key=lambda driver: -driver.influence)


def _surface(probe: ResponseProbe, drivers: list[Driver]) -> Surface:
    """The strongest tag, and the one that adds most to it; a mere copy of it would span no area."""
    first, *others = drivers

    def adds(driver: Driver) -> float:
        return float(
            driver.influence**2 * (1 - np.corrcoef(probe.level(first.name), probe.level(driver.name))[0, 1] ** 2)
        )

    second = max(others, key=adds)
    return Surface(first.name, second.name, *surface_chart(*probe.surface(first.name, second.name)))
