import numpy as np

from tests import plants


def test_the_interval_of_a_skewed_target_holds_in_its_peaks_and_near_its_floor(tmp_path):
    def plant(rows, seed):
        v = plants.factors(rows, seed)
        noise = 0.15 * np.random.default_rng(seed + 9).normal(size=rows)
        return plants.sensed(v @ plants.LOADINGS, seed).assign(y=np.exp(0.7 * v[:, 0] + noise))

    model = plants.trained(plant(2000, 0), tmp_path, ["y"], model={"kind": "mars", "max_lag": 0}).model
    out = model.score(later := plant(3000, 1))
    inside = later["y"].between(out["y.low"], out["y.high"])
    peaks, floor = out["y"] > out["y"].quantile(0.9), out["y"] < out["y"].quantile(0.3)
    assert 0.86 < inside.mean() < 0.97 and min(inside[peaks].mean(), inside[floor].mean()) > 0.8
    width = out["y.high"] - out["y.low"]
    assert width[peaks].median() > 2 * width[floor].median()
