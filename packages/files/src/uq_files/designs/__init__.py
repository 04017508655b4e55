"""Design studies, in which each sample has a shape of its own."""
