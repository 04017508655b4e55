"""Calibration with the design as the unit."""
