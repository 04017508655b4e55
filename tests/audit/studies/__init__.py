"""The audit of design studies."""
