"""Using a trained model on new pictures."""

from hyperderm.prediction.answer import Prediction
from hyperderm.prediction.predictor import Predictor

__all__ = ["Prediction", "Predictor"]
