"""Turbulent flow in a lid-driven cavity."""
