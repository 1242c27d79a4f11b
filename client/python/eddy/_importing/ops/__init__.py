"""Compound ops that several frameworks have, in terms of Eddy's own."""
