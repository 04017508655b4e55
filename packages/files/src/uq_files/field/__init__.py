"""The field to predict: the roles of its axes, its geometry and its values."""
