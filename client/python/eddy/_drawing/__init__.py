"""Draws programs and splits with Graphviz. Importing this imports `graphviz`."""

from eddy._drawing.pictures import draw_program, draw_split

__all__ = ["draw_program", "draw_split"]
