"""Bands for the predictions of any model: `uq.calibrate` and what it returns."""
