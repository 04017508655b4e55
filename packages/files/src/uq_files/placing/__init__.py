"""Virtual sensors: where they go, what they read and how they err."""
