"""Which features to use: each tag as it is now, and its past where held-out blocks show that the past matters."""

from collections.abc import Callable
from functools import cache, reduce
from itertools import pairwise

import numpy as np

from covary.arrays import Floats, Ints
from covary.bundle.manifest import Feature
from covary_training.numerics.parallel import in_threads, side_by_side
from covary_training.numerics.rows import standardise
from covary_training.numerics.series import persists, rms, thinned
from covary_training.soft_sensor.folds import Fold, contiguous_folds, improvement_bound
from covary_training.soft_sensor.inputs import Inputs
from covary_training.soft_sensor.lags.stepwise import chance_gain, select_spans
from covary_training.soft_sensor.ridge import fit_base
from covary_training.soft_sensor.settings import ModelSettings
from covary_training.soft_sensor.stacking import stacking_weights
from covary_training.soft_sensor.uncertainty import independent_samples

DEEPEST = 96
SEARCH_ROWS = 3000
SEARCHES = 3  # that judge the first one
FEWEST_FOR_LAGS = 30  # results
TILES = (1, 3, 7, 15, 31)  # edges of the spans that trace out a whole impulse response
COARSE_TILES, MANY_TAGS, MOST_TILED = (1, 3, 9, 27), 20, 64
MOST_CURVED = 100  # features
EXACT = 1e-3  # of the target's spread: an error that nothing more is worth adding for
SPAN_GAIN, TILE_GAIN, TILE_HARM, SPARED = 0.05, 0.01, 0.05, 0.005  # shares of the held-out error
LUCK = 5.0  # over the number of results: what lags must gain on top, since a short file shows few of a plant's regimes

Errors = Callable[..., Floats]  # held-out, with the features given


def lookback(features: list[Feature]) -> int:
    """How many rows before the present one they read."""
    return max(feature.lag + feature.window for feature in features) - 1


def choose_features(inputs: Inputs, rows: Ints, y: Floats, settings: ModelSettings) -> list[Feature]:
    """`y` holds the results on `rows`."""
    given = _given(inputs, settings)
    free = [name for name in inputs.informative(rows) if name not in settings.lags]
    static = given + [feature for name in free for feature in inputs.present(name)]
    if not static:
        raise ValueError("every input is constant on the rows that have a result. Add tags that vary.")
    searched = [name for name in free if name not in inputs.levels]
    depth = min(DEEPEST, len(inputs.values) // 10) if settings.max_lag is None else settings.max_lag
    if not (inputs.regular and searched and depth and len(rows) >= FEWEST_FOR_LAGS):
        return static

    sample = thinned(len(rows), settings.selection_rows)
    rows, y = rows[sample], y[sample]
    folds = contiguous_folds(rows, settings.folds, depth if settings.gap is None else settings.gap)

    def found(part: Ints, rho: float | None = None) -> tuple[list[Feature], float]:
        part = part[thinned(len(part), SEARCH_ROWS)]
        spans, rho = select_spans(inputs, searched, rows[part], y[part], depth + 1, rho)
        return [span for span in spans if span not in static], rho

    @cache
    def errors(*features: Feature) -> Floats:
        return _curved_errors(inputs.table(features, rows), y, folds)

    tiles = _tiles(inputs, searched, rows, y, depth)

    def with_tiles(sparse: list[Feature]) -> list[Feature]:
        """The blend weighs the past by degrees, so where errors persist and can prove little, tiles get the doubt."""
        tiled, before = list(dict.fromkeys(sparse + tiles)), errors(*sparse)
        if rms(before) < EXACT:
            return sparse
        if persists(before):
            return sparse if improvement_bound(errors(*tiled), before) > TILE_HARM else tiled
        return tiled if improvement_bound(before, errors(*tiled), 0.5) > TILE_GAIN + LUCK / len(y) else sparse

    def pays(trial: Floats) -> bool:
        return improvement_bound(errors(*usual), trial) > SPAN_GAIN + LUCK / len(y)

    def discounted(spans: list[Feature]) -> Floats:
        """Their errors, had each span gained as much by chance as the best of so many can."""
        seen = errors(*static, *spans)
        samples = independent_samples(seen, seen) * min(SEARCH_ROWS / len(y), 1.0)
        return seen * float(np.exp(min(0.5 * len(spans) * chance_gain(len(searched), depth + 1) / samples, 10.0)))

    def unflattered() -> Floats:
        """A search among so many spans flatters itself, so each block is judged by a search that has not seen it."""
        judged = np.empty(len(y))

        def judge(group: list[Fold]) -> None:
            unseen = errors(*static, *found(reduce(np.intersect1d, (fold.learned(len(y)) for fold in group)), rho)[0])
            for fold in group:
                judged[fold.held] = unseen[fold.held]

        in_threads(judge, [folds[k::SEARCHES] for k in range(min(SEARCHES, len(folds)))])
        return judged

    usual, search = side_by_side(lambda: with_tiles(static), lambda: found(np.arange(len(y))))
    spans, rho = search
    if spans and pays(errors(*static, *spans)) and (pays(discounted(spans)) or pays(unflattered())):
        return with_tiles(_trimmed(static, spans, errors))
    return usual


def _trimmed(static: list[Feature], spans: list[Feature], errors: Errors) -> list[Feature]:
    """Without the deepest spans, as far as they can be spared: history costs memory and warm-up in every unit."""
    spans = sorted(spans, key=lambda span: lookback([span]))
    allowed = (1 + SPARED) * rms(errors(*static, *spans))
    while len(spans) > 1 and rms(errors(*static, *spans[:-1])) <= allowed:
        spans.pop()
    return static + spans


def _tiles(inputs: Inputs, names: list[str], rows: Ints, y: Floats, depth: int) -> list[Feature]:
    """Each tag's whole recent past, in widening spans; of very many tags, that of those most like the target."""
    if len(names) > MOST_TILED:
        likeness = np.abs((y - y.mean()) @ standardise(inputs.table([Feature(tag=name) for name in names], rows))[0])
        names = [names[j] for j in np.sort(np.argsort(-likeness, kind="stable")[:MOST_TILED])]
    edges = pairwise(TILES if len(names) < MANY_TAGS else COARSE_TILES)
    return [Feature(tag=name, lag=a, window=b - a) for a, b in edges if b <= depth + 1 for name in names]


def _curved_errors(x: Floats, y: Floats, folds: list[Fold]) -> Floats:
    """Held-out errors of a ridge regression that may also use squares, so that a curved effect counts too."""
    z, target = standardise(x)[0], standardise(y)[0]
    straight = fit_base(z, target, folds)[1]
    if z.shape[1] > MOST_CURVED:
        return straight
    curved = fit_base(np.hstack([z, 0.5 * np.minimum(z**2, 9.0)]), target, folds)[1]
    both = np.column_stack([straight, curved])
    return both @ stacking_weights(both)


def _given(inputs: Inputs, settings: ModelSettings) -> list[Feature]:
    if unknown := sorted(set(settings.lags) - set(inputs.names)):
        raise ValueError(f"model.lags names {unknown}, which are not inputs. Correct the names or remove them.")
    features = [
        present.model_copy(update={"lag": lag, "window": window})
        for name, spans in settings.lags.items()
        for lag, window in ((span, 1) if isinstance(span, int) else span for span in spans)
        for present in inputs.present(name)
    ]
    if features and lookback(features) and not inputs.regular:
        raise ValueError("model.lags needs evenly spaced rows, and these are not. Resample them, or remove the lags.")
    return list(dict.fromkeys(features))
