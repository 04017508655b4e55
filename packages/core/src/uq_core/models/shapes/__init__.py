"""What a model is told of a shape, and how shapes are compared."""
