"""Matching readings, truths and points to the layout of a trained run."""
