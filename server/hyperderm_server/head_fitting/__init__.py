"""Fitting a head from summed statistics, with no image."""
