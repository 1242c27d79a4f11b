"""Packs what tests and times Eddy on a machine with a GPU. Run it with ./dev gpu-bundle."""
