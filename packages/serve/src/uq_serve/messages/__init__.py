"""The forms of requests and replies."""
