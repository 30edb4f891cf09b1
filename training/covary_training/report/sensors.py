"""One line of facts for each tag: its data, its ties to the others, and what its loss would do."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from covary.arrays import Floats
from covary.bundle.manifest import Manifest, Tag
from covary.prediction.bias import HARMLESS
from covary_training.evaluation.tag_trust import harm, is_checked

Loss = Literal["critical", "widens", "unbacked", "harmless"]
LOSSES: tuple[Loss, ...] = ("critical", "widens", "unbacked", "harmless")


@dataclass(frozen=True)
class SensorFacts:
    tag: Tag
    missing: float  # share of the rows learned from
    interval: float | None  # rows per stored point, if the historian interpolated
    vif: float | None
    saliency: float | None
    loss: Loss
    harm: float  # what its loss adds to the worst-hit estimate, over that estimate's own error
    hit: str  # that estimate

    @property
    def checked(self) -> bool:
        return is_checked(self.tag)

    @property
    def vif_share(self) -> float:
        """For a bar that is full at a VIF of 100,000."""
        return float(np.log10(self.vif or 1.0)) / 5

    @property
    def rebuilt(self) -> bool:
        return self.tag.related and self.tag.role != "setpoint"


def sensors(
    manifest: Manifest, missing: Floats, intervals: dict[str, float], vif: dict[str, float], saliency: dict[str, float]
) -> list[SensorFacts]:
    found = []
    for tag, share in zip(manifest.tags, missing.tolist(), strict=True):
        harms = ((harm(tag, target), target.name) for target in manifest.targets)
        worst, hit = max(harms, key=lambda pair: pair[0], default=(0.0, ""))
        loss: Loss = "critical" if worst > 1 else "widens" if worst > HARMLESS else "harmless"
        if not manifest.targets and not is_checked(tag):
            loss = "unbacked"
        facts = (intervals.get(tag.name), vif.get(tag.name), saliency.get(tag.name))
        found.append(SensorFacts(tag, share, *facts, loss, worst, hit))
    return found
