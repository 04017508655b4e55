"""Draws of plants that differ from a run's training data, to which the run is adapted."""
