"""Cosmic-ray dose maps from neutron monitor counts."""
