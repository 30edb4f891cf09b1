"""Faults that users have reported in other MARS programs."""

import numpy as np
import pytest

from covary_training.mars import MARS, PCMARS
from covary_training.vif import MAX_VIF, vif
from tests.training.mars import naive

MODELS = [MARS(2), MARS(3, smooth=True), PCMARS(2), PCMARS(2, projection="pls"), PCMARS(projection="iterated_pls")]
every_model = pytest.mark.parametrize("model", MODELS, ids=repr)


def assert_finite(model, x):
    statistics = [model.predict(x), model.gcv_, model.r2_, model.importance(), model.gains(x), model.trace()["gcv"]]
    for values in [*statistics, model.anova().to_numpy(float)]:
        assert np.isfinite(np.asarray(values)).all()


@every_model
def test_row_order_does_not_change_one_bit(model):
    x, y = naive.friedman()
    x, weights = x.round(1), np.random.default_rng(0).random(len(x))
    order = np.random.default_rng(1).permutation(len(x))
    for w, shuffled in ((None, None), (weights, weights[order])):
        assert (model.fit(x, y, w).predict(x) == model.fit(x[order], y[order], shuffled).predict(x)).all()


@pytest.mark.parametrize("kind", [MARS, PCMARS])
def test_thread_count_does_not_change_one_bit(kind):
    x, y = naive.friedman(4000, 21)
    one, *others = (kind(2, max_terms=15, n_jobs=n).fit(x, y) for n in (1, 2, 3))
    for other in others:
        assert other.terms_ == one.terms_ and (other.coef_ == one.coef_).all()


@every_model
def test_binary_and_mostly_zero_columns(model):
    rng = np.random.default_rng(0)
    x = np.column_stack([rng.integers(0, 2, 400), rng.random(400) * (np.arange(400) < 6), rng.random(400)])
    y = x @ [2, 5, 1] + rng.normal(0, 0.05, 400)
    assert_finite(model.fit(x, y), x)
    assert model.score(x, y) > 0.98


@every_model
def test_one_column_one_row_and_no_rows(model):
    x = np.linspace(-1, 1, 101)[:, None]
    assert model.fit(x, np.abs(x[:, 0])).score(x, np.abs(x[:, 0])) > 0.9
    assert_finite(model.fit([[1.0, 2.0]], [3.0]), [[5.0, 5.0]])
    assert model.predict([[5.0, 5.0]]) == 3
    with pytest.raises(ValueError, match="0 sample"):
        model.fit(np.empty((0, 2)), [])


@pytest.mark.parametrize("seed", range(12))
def test_two_corner_outliers_do_not_bend_the_model(seed):
    rng = np.random.default_rng(seed)
    x, probes = rng.random((200, 2)), np.array([[1, 0.5], [0.5, 1], [1, 1]])
    x[:2] = [[0.97, 0.99], [0.99, 0.97]]
    y = x.sum(axis=1) + rng.normal(0, 0.1, 200) + 5 * (np.arange(200) < 2)
    model = MARS(2).fit(x, y)
    assert model.n_outliers_ == 2
    assert model.predict(probes) == pytest.approx(probes.sum(axis=1), abs=0.35)
    assert abs(MARS(2, endspan=1).fit(x, y).predict(probes)[2] - 2) > 2


def test_the_steep_end_of_a_curve_is_no_outlier():
    x = np.random.default_rng(0).normal(size=(300, 2))
    x[0, 0] = 3.5
    assert MARS(2).fit(x, np.exp(x[:, 0])).n_outliers_ == 0


@every_model
def test_constant_and_duplicate_columns(model):
    x, y = naive.friedman()
    x = np.column_stack([x, np.full(len(x), 0.1), x[:, 0], 1.8 * x[:, 3] + 32])
    assert_finite(model.fit(x, y), x)
    assert model.score(x, y) > 0.7 and np.abs(model.gains(x).iloc[6, 0]) < 1e-9
    assert_finite(model.fit(np.ones((20, 3)), y[:20]), x[:, :3])


@every_model
def test_more_tags_than_rows(model):
    x, y = naive.friedman(15, 60)
    assert_finite(model.fit(x, y), x)


def test_vif_is_the_papers_formula_and_stays_finite():
    x, y = naive.friedman()
    x[:, 5] = y
    errors = [naive.rss(np.column_stack([np.ones(300), np.delete(x, i, 1)]), x[:, i]) for i in range(6)]
    expected = 300 * x.var(axis=0) / errors
    np.testing.assert_allclose(vif(x), expected)
    padded = vif(np.column_stack([x, x[:, 0], np.full(300, 0.1)]))
    np.testing.assert_allclose(padded, [MAX_VIF, *expected[1:], MAX_VIF, 1], rtol=1e-6)
    assert (vif(x[:4]) == MAX_VIF).all()
    for wrong in (y, x[:0], x[None]):
        with pytest.raises(ValueError, match="a column for each tag"):
            vif(wrong)
