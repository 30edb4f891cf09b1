"""From clean inputs and one target to a predictor with an honest error. See docs/methods/predictions.md."""

from covary_training.soft_sensor.blend import Blend
from covary_training.soft_sensor.export import predict_graph
from covary_training.soft_sensor.fitting import SoftSensor, fit_soft_sensor, quick_error
from covary_training.soft_sensor.inputs import Inputs
from covary_training.soft_sensor.settings import ModelSettings

__all__ = ["Blend", "Inputs", "ModelSettings", "SoftSensor", "fit_soft_sensor", "predict_graph", "quick_error"]
