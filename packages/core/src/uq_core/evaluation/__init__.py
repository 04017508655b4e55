"""Measuring bands against the truth."""
