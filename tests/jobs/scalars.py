"""What TensorBoard finds in a folder."""

from tensorboard.backend.event_processing.plugin_event_accumulator import EventAccumulator
from tensorboard.util.tensor_util import make_ndarray


def read_scalars(folder):
    """(step, value) for each point, by tag."""
    run = EventAccumulator(str(folder)).Reload()
    return {
        tag: [(point.step, make_ndarray(point.tensor_proto).item()) for point in run.Tensors(tag)]
        for tag in run.Tags()["tensors"]
    }
