"""The built-in server, as its clients see it."""
