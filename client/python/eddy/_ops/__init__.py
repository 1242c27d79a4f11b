"""The functions that a traced function calls."""
