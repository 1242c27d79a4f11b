"""What the importers of ONNX, PyTorch and Paddle models share."""
