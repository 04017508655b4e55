"""The `auto` backend: a blend of linear and kernel models, or a network where that does better."""
