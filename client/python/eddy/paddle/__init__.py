"""Imports the models that PaddlePaddle 3 saves. Paddle itself is not needed.

program = eddy.paddle.load("inference/model")
"""

from eddy.paddle._load import load

__all__ = ["load"]
