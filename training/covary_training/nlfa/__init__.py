"""Non-Linear Factor Analysis and its relatives. KE is Karrila and Euliano (2002), IPST Technical Paper 957."""

from covary_training.nlfa import export as export  # registers the skl2onnx converter
from covary_training.nlfa.estimator import NLFA
from covary_training.nlfa.implicit import Solutions
from covary_training.nlfa.selection import Sweep, sweep

__all__ = ["NLFA", "Solutions", "Sweep", "sweep"]
