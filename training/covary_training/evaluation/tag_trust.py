"""Which tags the others can check, and what the loss of each would do."""

from collections.abc import Iterable

from covary.bundle.manifest import Tag, Target
from covary.prediction.bias import Z90


def harm(tag: Tag, target: Target) -> float:
    """What the tag's loss adds to the estimate's error, over that error."""
    return tag.rebuild_error * target.sensitivity.get(tag.name, 0.0) * Z90 / target.half_width


def is_checked(tag: Tag) -> bool:
    """Whether the other tags can show that it reads wrong."""
    return tag.redundant and tag.role != "setpoint"


def critical_tags(tags: Iterable[Tag], target: Target) -> list[Tag]:
    """Those whose loss adds more than the model's own error, the worst first."""
    return sorted((tag for tag in tags if harm(tag, target) > 1), key=lambda tag: -harm(tag, target))
