"""Reads the .pt2 files of torch.export.save, without the pickles and the formulas that PyTorch would run."""
