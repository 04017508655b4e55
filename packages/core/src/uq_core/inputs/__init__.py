"""Checking and completing readings before a model sees them. No truth is needed."""
