"""Training jobs and their data sets."""
