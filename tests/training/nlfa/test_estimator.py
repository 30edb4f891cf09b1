import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn.decomposition import PCA
from sklearn.linear_model import Ridge
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator

from covary.monitor.decoder import complete, relation
from covary_training.nlfa import NLFA
from tests.training.nlfa.plants import curved, rms

X, Y = curved(300)
LATER, LATER_Y = curved(300, seed=1)
ASSOCIATIONS = ["plain", "bottleneck", "mixed", "implicit"]


@pytest.mark.parametrize("association", ASSOCIATIONS)
def test_scikit_learns_checks(association):
    results = check_estimator(NLFA(association=association, max_iter=4), on_fail=None, on_skip=None)
    # The array API check runs only in a process started with SCIPY_ARRAY_API set.
    assert {each["check_name"] for each in results if each["status"] != "passed"} <= {"check_array_api_input"}


@pytest.mark.parametrize("bypass", [True, False])
@pytest.mark.parametrize("association", ASSOCIATIONS)
def test_every_row_of_table_1_learns_a_curved_target(association, bypass):
    model = NLFA(2, association=association, bypass=bypass).fit(X, Y)
    linear = Ridge().fit(X, Y)
    assert rms(model.predict(LATER) - LATER_Y) < 0.35 * rms(linear.predict(LATER) - LATER_Y)
    assert model.network_.bypass.any() == bypass


@pytest.mark.parametrize("settings", [{"solver": "lm"}, {"solver": "lbfgs"}, {"n_encoder_hidden": 4}])
def test_two_factors_beat_three_principal_components(settings):
    assert NLFA(2, **settings).fit(X).score(LATER) > 0.998 > NLFA(3, 0).fit(X).score(LATER)


def test_kramers_encoder_is_nonlinear_and_the_usual_one_is_not():
    def departure(model):
        return rms(model.transform((X + LATER) / 2) - (model.transform(X) + model.transform(LATER)) / 2)

    assert departure(NLFA(2, max_iter=10).fit(X)) < 1e-12
    assert departure(NLFA(2, max_iter=10, n_encoder_hidden=4).fit(X)) > 1e-3


def test_without_nodes_it_is_pca():
    pca, model = make_pipeline(StandardScaler(), PCA(3)).fit(X), NLFA(3, 0, alpha=5.0).fit(X)
    np.testing.assert_allclose(model.reconstruct(LATER), pca.inverse_transform(pca.transform(LATER)), atol=1e-9)
    np.testing.assert_allclose(model.transform(LATER), pca.transform(LATER), atol=1e-9)
    np.testing.assert_allclose(model.inverse_transform(model.transform(LATER)), model.reconstruct(LATER), atol=1e-12)


@pytest.mark.parametrize("association", ["plain", "bottleneck"])
def test_without_nodes_it_is_ridge_regression(association):
    ridge = make_pipeline(StandardScaler(), Ridge(7.0)).fit(X, Y)
    model = NLFA(1, 0, association=association, alpha=7.0).fit(X, Y)
    np.testing.assert_allclose(model.predict(LATER), ridge.predict(LATER), atol=1e-9)


def test_total_least_squares_is_recovered_from_noisy_inputs():
    rng = np.random.default_rng(0)
    truth = rng.normal(size=4000)
    x, y = truth[:, None] + 0.5 * rng.normal(size=(4000, 1)), truth + 0.5 * rng.normal(size=4000)
    (low,), (high,) = (NLFA(1, association="implicit").fit(x, y).solve({"x0": at})["y"] for at in (-1, 1))
    assert (high - low) / 2 == pytest.approx(1.0, abs=0.04)
    assert np.polyfit(x[:, 0], y, 1)[0] == pytest.approx(0.8, abs=0.04)


@pytest.mark.parametrize("seed", range(3))
def test_the_nodes_vanish_on_linear_data(seed):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(300, 8))
    model = NLFA(association="bottleneck").fit(x, x @ rng.normal(size=8) + rng.normal(size=300))
    assert not model.network_.output.any()
    assert "linear" in model.stop_reason_


def test_noise_free_data_is_fitted_precisely():
    model = NLFA(2, 12, association="bottleneck").fit(*curved(600, noise=0))
    x, y = curved(300, noise=0, seed=1)
    assert np.median(np.abs(model.predict(x) - y)) < 1e-4


def test_a_tiny_curved_relation_is_captured():
    t = np.linspace(-1, 1, 200)
    x = np.column_stack([t, t + 1e-4 * t**2, t - 1e-4 * t**3])
    assert rms(NLFA(1).fit(x).reconstruct(x) - x) < 0.05 * rms(NLFA(1, 0).fit(x).reconstruct(x) - x)


@pytest.mark.parametrize("solver", ["lm", "lbfgs"])
def test_long_tables_end_with_the_output_layer_at_its_ridge_optimum(solver):
    x = curved(9000)[0]
    model = NLFA(2, alpha=0.1, solver=solver, max_iter=24).fit(x)
    decoder, z = model.decoder_, (x - model.mean_) / model.scale_
    factors = z @ decoder.encoder
    ridge = Ridge(0.1).fit(np.hstack([factors, np.tanh(factors @ decoder.hidden + decoder.hidden_bias)]), z)
    np.testing.assert_allclose(np.vstack([decoder.bypass, decoder.output]), ridge.coef_.T, atol=1e-6)
    assert model.score(LATER) > 0.998


def test_the_scoring_engine_rebuilds_a_tag_through_the_decoder():
    model = NLFA(2).fit(X, Y)
    z, lost = (LATER - model.mean_) / model.scale_, np.arange(6) == 3
    rebuilt, _ = complete(relation(model.decoder_), np.where(lost, 0.0, z), lost)
    assert rms(rebuilt[:, 3] - z[:, 3]) < 0.1


def test_a_linear_relation_holds_far_outside_the_data():
    model = NLFA(2, association="bottleneck", max_iter=10).fit(X, Y)
    steps = np.diff(model.predict(np.outer([100, 200, 300], np.ones(6))))
    assert steps[0] == pytest.approx(steps[1], rel=1e-9)
    assert steps[0] != 0


def test_lab_results_on_one_row_in_a_hundred():
    x, y = curved(4000)
    sparse = np.column_stack([np.where(np.arange(4000) % 100 == 0, y, np.nan), np.where(x[:, 0] < 0.9, -y, np.nan)])
    model = NLFA(2, max_iter=40).fit(x, sparse)
    assert rms(model.predict(LATER) - np.c_[LATER_Y, -LATER_Y]) < 0.06
    assert model.score(LATER) > 0.995
    assert model.score(x, sparse) > 0.99


def test_saliency_finds_the_inputs_that_matter_whatever_the_rotation():
    rng = np.random.default_rng(0)
    x = rng.uniform(-1, 1, (400, 6))
    model = NLFA(3, association="bottleneck").fit(x, x[:, 1] ** 2 + x[:, 4] + 0.02 * rng.normal(size=400))
    assert model.saliency_[[1, 4]].sum() > 0.95
    z, weights = (x - model.mean_) / model.scale_, np.ones(400)
    saliency = model.network_.mixed(rng.normal(size=(3, 3))).saliency(z, weights)
    np.testing.assert_allclose(saliency, model.saliency_, atol=1e-7)


def test_weights_act_as_repeats_and_zero_as_absence():
    counts = np.random.default_rng(0).integers(0, 3, len(X))
    weighted = NLFA(2, max_iter=12).fit(X, np.where(counts, Y, 1e6), sample_weight=counts)
    repeated = NLFA(2, max_iter=12).fit(X.repeat(counts, axis=0), Y.repeat(counts))
    np.testing.assert_array_equal(weighted.predict(LATER), repeated.predict(LATER))


@pytest.mark.parametrize("association", ASSOCIATIONS)
def test_a_warm_start_continues_on_rows_with_another_mean(association):
    model = NLFA(2, association=association, warm_start=True).fit(X, Y)
    part = LATER[:, 0] > -0.3
    cold = NLFA(2, association=association, max_iter=1).fit(LATER[part], LATER_Y[part])
    model.set_params(max_iter=1).fit(LATER[part], LATER_Y[part])
    warm_error, cold_error = (rms(each.predict(LATER[part]) - LATER_Y[part]) for each in (model, cold))
    assert warm_error < 0.7 * cold_error
    assert model.fit(X, np.c_[Y, -Y]).predict(X).shape == (len(X), 2)
    assert model.set_params(n_hidden=3).fit(X[:, :4], Y).predict(X[:, :4]).shape == Y.shape


def test_column_names_searches_and_pickling():
    frame = pd.DataFrame(X, columns=list("abcdef"))
    search = GridSearchCV(NLFA(max_iter=10), {"n_factors": [1, 2]}, cv=2).fit(frame)
    model = pickle.loads(pickle.dumps(search.best_estimator_))
    assert list(model.set_output(transform="pandas").transform(frame)) == ["nlfa0", "nlfa1"]
    assert model.variables_ == model.outputs_ == tuple("abcdef")
    with pytest.raises(ValueError, match="feature names"):
        model.reconstruct(frame[list("bacdef")])


@pytest.mark.parametrize(
    "call, message",
    [
        (lambda: NLFA(2, 0).fit(X).predict(X), "without y"),
        (lambda: NLFA(2, 0, association="plain").fit(X, Y).reconstruct(X), "only predicts y"),
        (lambda: NLFA(association="bottleneck").fit(X, np.r_[np.nan, Y[1:]]), "NaN"),
        (lambda: NLFA().fit(X, np.c_[Y, Y * np.nan]), "Column 1 of y"),
        (lambda: NLFA(2, 0, bypass=False).fit(X), "bypass=True"),
        (lambda: NLFA(n_encoder_hidden=2, solver="lm").fit(X), "lbfgs"),
        (lambda: NLFA(association="both").fit(X), "association"),
        (lambda: NLFA().fit(X * 1e200), "rescale"),
        (lambda: NLFA().fit(np.zeros((2, 10_001))), "10000"),
        (lambda: NLFA(300, 300, solver="lm").fit(np.random.default_rng(0).normal(size=(9, 300))), "lbfgs"),
    ],
)
def test_bad_requests_name_their_cause(call, message):
    with pytest.raises(ValueError, match=message):
        call()
