"""Non-Linear Factor Analysis and its relatives. KE is Karrila and Euliano (2002), IPST Technical Paper 957."""

from typing import TYPE_CHECKING

from covary_training.on_demand import on_demand

if TYPE_CHECKING:
    from covary_training.nlfa.estimator import NLFA
    from covary_training.nlfa.implicit import Solutions
    from covary_training.nlfa.selection import Sweep, sweep

__all__ = ["NLFA", "Solutions", "Sweep", "sweep"]
__getattr__ = on_demand(
    __name__, {"NLFA": "estimator", "Solutions": "implicit", "Sweep": "selection", "sweep": "selection"}
)
