"""Bringing readings to regular steps."""
