"""Functions that are called like Python's, and run on a server."""
