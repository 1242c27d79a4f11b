"""Optimisers for `Client.create_job`, and schedules for their learning rates. They run on the server.

eddy.optim.AdamW(3e-4, no_decay="*.bias", schedule=eddy.optim.cosine(1000, warmup_steps=50), max_gradient_norm=1.0)
"""

from eddy._client.jobs.custom_optimizer import Custom
from eddy._client.jobs.optimizers import SGD, Adagrad, Adam, AdamW, Optimizer
from eddy._client.jobs.schedules import Schedule, constant, cosine, exponential, linear, piecewise

__all__ = [
    "SGD",
    "Adagrad",
    "Adam",
    "AdamW",
    "Custom",
    "Optimizer",
    "Schedule",
    "constant",
    "cosine",
    "exponential",
    "linear",
    "piecewise",
]
