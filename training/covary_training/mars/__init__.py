"""Multivariate adaptive regression splines, alone and behind a linear projection.

Comments cite two papers. F91: Friedman, "Multivariate adaptive regression splines", 1991.
DU: De Veaux and Ungar, "Multicollinearity: a tale of two nonparametric regressions".

A fit runs sample → binning → forward (search) → pruning → smoothing, and leaves a `Spline`.
"""

from typing import TYPE_CHECKING

from covary_training.on_demand import on_demand

if TYPE_CHECKING:
    from covary_training.mars.estimators import MARS, PCMARS
    from covary_training.mars.forward import Stop
    from covary_training.mars.spline import Effect

__all__ = ["MARS", "PCMARS", "Effect", "Stop"]
__getattr__ = on_demand(__name__, {"MARS": "estimators", "PCMARS": "estimators", "Effect": "spline", "Stop": "forward"})
