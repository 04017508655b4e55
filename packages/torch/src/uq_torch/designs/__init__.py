"""Operators for design studies, in which every sample has its own mesh."""
