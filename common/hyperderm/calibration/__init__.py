"""How far to trust an answer: what is fitted on validation, and what is measured on test."""

from hyperderm.calibration.advice import Adviser
from hyperderm.calibration.parameters import Calibration
from hyperderm.calibration.trust import Trust

__all__ = ["Adviser", "Calibration", "Trust"]
