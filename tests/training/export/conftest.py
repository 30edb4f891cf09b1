from functools import cache

import pytest

from tests import plants
from tests.training.export.plants import CALCULATED, awkward, curved


@pytest.fixture(scope="session")
def of_kind(tmp_path_factory):
    """Small, since blark takes a second for every few lines."""

    @cache
    def model(kind):
        settings = {"kind": kind, "max_lag": 0, "lags": {"b": [2, [1, 3]]}, "folds": 2, "max_terms": 7, "n_hidden": 2}
        settings |= {"n_factors": 2} if kind in ("mixed", "bottleneck") else {}
        return plants.trained(curved(400, 0), tmp_path_factory.mktemp(kind), ["y"], model=settings).model

    return model


@pytest.fixture(scope="session")
def awkward_model(tmp_path_factory):
    return plants.trained(
        awkward(400, 0),
        tmp_path_factory.mktemp("awkward"),
        given={"impurity": {"log": True, "maximum": 2.0}, "=mass": {}},
        tags={"pumps": {"categorical": True}},
        calculated=CALCULATED,
        model={"kind": "linear", "max_lag": 0, "lags": {"flow": [0, 1], "grade": [0, [1, 2]], "ratio": [[0, 3]]}},
    ).model
