"""Finding the inputs that go with each field."""
