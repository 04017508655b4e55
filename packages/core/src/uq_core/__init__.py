"""Whole physical fields from a few sensor histories, with calibrated error bands."""
