"""Filling the gaps of a record, a grid or a survey."""
