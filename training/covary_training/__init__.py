"""A table in, a bundle out: `train`, and the estimators `MARS`, `PCMARS` and `NLFA`."""

from typing import TYPE_CHECKING

from covary_training.on_demand import on_demand

if TYPE_CHECKING:
    from covary_training.mars import MARS, PCMARS
    from covary_training.nlfa import NLFA
    from covary_training.pipeline import NotFitToDeploy, train

__all__ = ["MARS", "NLFA", "PCMARS", "NotFitToDeploy", "train"]
__getattr__ = on_demand(
    __name__, {"MARS": "mars", "PCMARS": "mars", "NLFA": "nlfa", "NotFitToDeploy": "pipeline", "train": "pipeline"}
)
