"""Reading stations, and the places that are wanted, for `sensors=all`."""
