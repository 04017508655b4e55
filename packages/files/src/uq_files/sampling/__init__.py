"""Cutting each kind of data into samples, and splitting them."""
