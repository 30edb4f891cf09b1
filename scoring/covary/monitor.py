"""The learned checks in the form that kernels read."""

from dataclasses import dataclass, fields
from typing import NamedTuple

import numpy as np

from covary.arrays import Floats
from covary.decoder import Decoder, Relation, relation
from covary.manifest import Manifest, Tag
from covary.memory import Records, floats

RULE = floats(
    *("mean", "scale", "low", "high", "margin", "instrument_low", "instrument_high", "max_age", "frozen_rows"),
    *("spike", "step", "held", "related", "redundant", "offset_limit", "rebuild_error", "persistence", "norm"),
    *("per_scale", "per_step", "per_offset_limit", "per_norm", "per_reach"),  # reciprocals: division is slow
    *("deciding", "rests_low", "rests_high"),
)
SETTINGS = floats(
    *("instant", "smoothed", "shifted", "dynamic", "distance", "hole", "memory", "baseline_rows", "bend"),
    *("on_delay", "off_delay", "deadband", "period", "depth"),
)


@dataclass(frozen=True)
class Learned:
    """A bundle's arrays: m tags, p factors, r = residual directions, k operating modes."""

    decoder: Decoder  # rows and columns of zeros for tags outside the relation
    weights: Floats  # (m, r) turns residuals into independent ones of unit variance
    factors: Floats  # (m, p) the same for the factors
    centre: Floats  # (r + p,) their means
    carry_over: Floats  # (r,) regression of each weighted residual on its previous value
    surprise_weights: Floats  # (r,) inverse variance of what that leaves
    shift_weights: Floats  # (r,) inverse variance of its running mean
    norms: Floats  # (m,) mean squared length of each tag's row of the Jacobian
    mode_centres: Floats  # (k, p) empty unless there are holes between modes
    mode_weights: Floats  # (k, p, p)

    def relation(self) -> Relation:
        rel = relation(self.decoder, self.weights, self.factors)
        return rel._replace(offset=rel.offset - self.centre)

    def check(self, tags: int) -> None:
        """Kernels check no bounds, so every shape is checked here."""
        m, (p, h), r, k = tags, self.decoder.hidden.shape, len(self.carry_over), len(self.mode_centres)
        expected = [(m, p), (m,), (m,), (p, h), (h,), (h, m), (p, m), (m,)]
        expected += [(m, r), (m, p), (r + p,), (r,), (r,), (r,), (m,), (k, p), (k, p, p)]
        arrays = [*self.decoder, *(getattr(self, field.name) for field in fields(self)[1:])]
        for array, shape in zip(arrays, expected, strict=True):
            if array.shape != shape or not np.isfinite(array).all():
                raise ValueError(f"expected finite numbers of shape {shape}, found shape {array.shape}")


class Dynamics(NamedTuple):
    carry_over: Floats
    surprise_weights: Floats
    shift_weights: Floats


class Monitor(NamedTuple):
    settings: Records  # (1,)
    rules: Records  # (m,)
    sentinels: Floats  # (m, codes) padded with NaN
    rel: Relation
    linear_t: Floats  # (q, m) transposes of the relation's matrices, for the gradient
    inner_t: Floats  # (h, m)
    restore: Floats  # (p + h + 1, m) x' from the weighted factors, the nodes and 1
    dynamics: Dynamics
    mode_centres: Floats
    mode_weights: Floats
    sensitivity: Floats  # (t, m)


def compile_monitor(manifest: Manifest, learned: Learned, deciding: list[int]) -> Monitor:
    """`deciding` are the tags that the running condition reads."""
    settings = np.zeros(1, SETTINGS)
    given = manifest.limits.model_dump() | manifest.alerting.model_dump(exclude={"false_alert_rate"})
    for name, value in (given | {"period": manifest.period or 0.0, "depth": depth(manifest)}).items():
        settings[name] = value
    tags = manifest.tags
    sentinels = np.full((len(tags), max(len(tag.sentinels) for tag in tags)), np.nan)
    for row, tag in zip(sentinels, tags, strict=True):
        row[: len(tag.sentinels)] = tag.sentinels
    rel, decoder = learned.relation(), learned.decoder
    bypass = np.linalg.lstsq(learned.factors, decoder.encoder @ decoder.bypass, rcond=None)[0]
    sensitivity = [[target.sensitivity.get(tag.name, 0.0) for tag in tags] for target in manifest.targets]
    return Monitor(
        settings,
        np.array([_rule(tag, learned.norms[j], j in deciding) for j, tag in enumerate(tags)], RULE),
        sentinels,
        rel,
        _packed(rel.linear.T),
        _packed(rel.inner.T),
        _packed(np.vstack([bypass, decoder.output, decoder.bias + learned.centre[len(learned.carry_over) :] @ bypass])),
        Dynamics(*map(_packed, (learned.carry_over, learned.surprise_weights, learned.shift_weights))),
        _packed(learned.mode_centres),
        _packed(learned.mode_weights),
        np.array(sensitivity, dtype=np.float64).reshape(-1, len(tags)),
    )


def depth(manifest: Manifest) -> int:
    """Rows of history that the features need, the current one included."""
    return max((feature.lag + feature.window for feature in manifest.features), default=1)


def _packed(array: Floats) -> Floats:
    return np.array(array, dtype=np.float64, order="C")


def _rule(tag: Tag, norm: float, deciding: bool) -> tuple[float, ...]:
    """In RULE's order. A check that a tag does not have gets a limit that nothing reaches."""
    return (
        tag.mean,
        tag.scale,
        tag.low,
        tag.high,
        tag.margin,
        -np.inf if tag.instrument_low is None else tag.instrument_low,
        np.inf if tag.instrument_high is None else tag.instrument_high,
        tag.max_age or np.inf,
        tag.frozen_rows or np.inf,
        (tag.spike or np.inf) / tag.scale,
        (tag.step or np.inf) / tag.scale,
        tag.role == "setpoint" or not tag.related,
        tag.related,
        tag.redundant and tag.role != "setpoint",
        tag.offset_limit or np.inf,
        tag.rebuild_error,
        tag.persistence,
        max(norm, 1e-12),
        1 / tag.scale,
        tag.scale / (tag.step or np.inf),
        1 / (tag.offset_limit or np.inf),
        1 / max(norm, 1e-12),
        1 / (0.5 * (tag.high - tag.low) + tag.margin),
        deciding,
        tag.low if "low" in tag.rests else tag.low - tag.margin,
        tag.high if "high" in tag.rests else tag.high + tag.margin,
    )
