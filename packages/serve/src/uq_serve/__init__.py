"""A run folder as an HTTP service."""
