"""Compound ops that the frameworks share. They keep dynamic sizes, and are differentiable.

Layouts are PyTorch's: x is [batch, channels, space...]. A `Size` is an int or an i64[] tensor. Arguments that make no
sense raise ValueError.
"""
