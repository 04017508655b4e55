"""Tables of readings, as people really save them."""
