"""Stress in a steel dog-bone from the history of its loading."""
