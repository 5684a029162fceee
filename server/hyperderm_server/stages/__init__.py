"""The steps of a run that are not training rounds: the warm start and the calibration."""
