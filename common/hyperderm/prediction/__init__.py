"""Using a trained model on new pictures."""

from hyperderm.prediction.answer import Prediction
from hyperderm.prediction.inputs import Case
from hyperderm.prediction.predictor import Predictor

__all__ = ["Case", "Prediction", "Predictor"]
