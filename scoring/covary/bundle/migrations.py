"""Bundles of earlier formats, brought up to date in memory. The files and the version stay as they are."""

from collections.abc import Callable
from typing import Any

import numpy as np

from covary.arrays import Floats
from covary.bundle.manifest import FORMAT
from covary.monitor.parameters import sudden_limit

Json = dict[str, Any]
Arrays = dict[str, Floats]


def migrated(manifest: Json, arrays: Arrays) -> tuple[Json, Arrays]:
    for stored in range(manifest["format"], FORMAT):
        manifest, arrays = _STEPS[stored](manifest, arrays)
        manifest["format"] = stored + 1
    return manifest, arrays


def _from_format_1(manifest: Json, arrays: Arrays) -> tuple[Json, Arrays]:
    """What the present monitor needs is worked out from what the first one had."""
    tags, limits = manifest["tags"], dict(manifest["limits"])
    wanders = limits.pop("baseline_rows") > 0
    # No tag's limit was under eight allowances, and no allowance over a tenth.
    limits["drift_allowance"] = drift = wanders * min(
        [0.1, *(t["offset_limit"] / 8 for t in tags if t["offset_limit"])]
    )
    steps = np.array([(tag["step"] or np.inf) / tag["scale"] for tag in tags])
    upgraded = [
        {key: value for key, value in tag.items() if key != "persistence"}
        | {
            "offset_limit": sudden_limit(tag["rebuild_error"], move, drift, tag["redundant"])
            if tag["related"]
            else None
        }
        for tag, move in zip(tags, 3.3 * steps, strict=True)
    ]
    manifest = _with_graph_answers(manifest | {"tags": upgraded, "limits": limits})
    return manifest, arrays | {"channels": _channels(arrays, steps, limits["memory"], wanders)}


def _channels(arrays: Arrays, steps: Floats, memory: float, wanders: bool) -> Floats:
    """It had the residuals' variances with the allowance added in; and for the factors, only the tags' steps."""
    innovation, mean = 1 / arrays["surprise_weights"], 1 / arrays["shift_weights"]
    allowance = 0.9 * np.minimum(innovation, mean) if wanders else np.zeros(len(mean))
    residuals = [
        arrays["carry_over"],
        innovation - allowance,
        mean - allowance,
        1 - np.minimum(allowance, 0.9),
        allowance,
    ]
    shares = np.linalg.pinv(arrays["factors"]) ** 2 * np.isfinite(steps) + 1e-12  # of each factor, by tag
    moves = shares @ np.minimum(steps**2, 2.0) / shares.sum(axis=1)
    rho, ones = np.clip(1 - moves / 2, 0.0, 0.995) * (memory > 0), np.ones(len(moves))
    running_mean = (1 - memory) * (1 + memory * rho) / ((1 + memory) * (1 - memory * rho))  # of an autoregression
    return np.hstack([residuals, [rho, 1 - rho**2, running_mean, ones, 0 * ones]])


def _with_graph_answers(manifest: Json) -> Json:
    """Its self-test held the engine's answers. Keep those that came straight from a graph."""
    if not manifest.get("self_test"):
        return manifest
    tags, targets, test = manifest["tags"], manifest["targets"], manifest["self_test"]
    related = np.array([tag["related"] for tag in tags])
    solved = np.array([tag["role"] != "setpoint" for tag in tags])[related]
    edges = np.cumsum([2, len(targets), len(tags)])
    _, estimates, by_engine, corrected = np.split(np.array(test["answers"], dtype=np.float64), edges, axis=1)
    predictions = np.full(estimates.shape, np.nan)
    # The first row had no past. If none of its tags was repaired, the graph saw it as it is.
    same_shape = corrected.shape[1] == related.sum()
    if (
        same_shape
        and None not in test["values"][0]
        and np.allclose(by_engine[0, related][solved], corrected[0, solved])
    ):
        for t, target in enumerate(targets):
            value = estimates[0, t] * (target["error"] or 1.0)
            if not np.isclose(value, np.array([target["minimum"], target["maximum"]], dtype=np.float64)).any():
                predictions[0, t] = np.log(value) if target["log"] else value
    listed = np.where(np.isnan(predictions), np.array(None), predictions).tolist()
    return manifest | {"self_test": {"values": test["values"], "corrected": corrected.tolist(), "predictions": listed}}


_STEPS: dict[int, Callable[[Json, Arrays], tuple[Json, Arrays]]] = {1: _from_format_1}
