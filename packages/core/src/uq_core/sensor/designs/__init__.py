"""A run of a design study in use."""
