"""Conformal rules. They take arrays, never a model."""
