"""Turns what torch.export captures into a program."""
