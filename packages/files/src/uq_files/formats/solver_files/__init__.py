"""Meshes with their values, as solvers write them."""
