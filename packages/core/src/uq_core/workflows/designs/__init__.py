"""From a design study to its run, and from new designs to files."""
