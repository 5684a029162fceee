"""The steps of a run that are not training rounds: warm start, refit and calibration."""
