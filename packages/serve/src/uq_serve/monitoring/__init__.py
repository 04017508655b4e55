"""Whether all is well, for an operator and for Prometheus."""
