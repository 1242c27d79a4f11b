"""Turns Python's control flow into a program's. docs/architecture.md says how."""
