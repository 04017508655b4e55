"""Truths that come in service, and what they say about later bands."""
