"""A backend's model, and the wrappers that each add one ability to it."""
