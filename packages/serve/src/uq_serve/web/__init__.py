"""The HTTP side: the socket, access, the endpoints and their schema."""
