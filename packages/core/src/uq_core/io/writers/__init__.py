"""One writer for each output format. They take bands batch by batch."""
