"""Samples, what they describe, and how they are split and scaled."""
