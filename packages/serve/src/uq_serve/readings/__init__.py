"""The readings that the service holds, and the window that it shows from them."""
