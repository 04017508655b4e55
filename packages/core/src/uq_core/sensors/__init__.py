"""Judging and completing inputs before a model sees them. No truth is needed."""
